#include "oarlock/kernels/tuned/quantized/int8_weights.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "oarlock/kernels/common/post_ops.h"
#include "oarlock/platform/buffer.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::kernels::tuned {

namespace {

bool Saturates(const int8_t* pair) { return std::abs(pair[0] + pair[1]) > 128; }

bool HasExcess(const int8_t* vector, int64_t bytes) {
  int found = 0;
#pragma omp simd reduction(| : found)
  for (int64_t i = 0; i < bytes; i += 2) found |= Saturates(vector + i) ? 1 : 0;
  return found != 0;
}

}  // namespace

Int8Weights::Int8Weights(Int8Windows windows, const PrepareContext& p, Prepared& prepared)
    : windows_(std::move(windows)),
      format_("int8 panels " + windows_.Format()),
      lanes_(windows_.loops.lanes),
      flip_(static_cast<int8_t>(p.input(kWeights).dtype == DType::kU8 ? -128 : 0)),
      strips_(CeilDiv(windows_.columns, lanes_)) {
  for (const Int8Windows::Phase& phase : windows_.phases)
    vectors_before_.push_back(vectors_before_.back() + windows_.groups * strips_ * phase.quads());
  const int64_t all_strips = std::ssize(windows_.phases) * windows_.groups * strips_;
  const Tensor* weights = p.constant(kWeights);
  if (!windows_.loops.has_vnni && weights == nullptr) excess_ = vectors_before_.back();
  if (!windows_.loops.has_vnni && weights != nullptr) {
    const auto count = [&] {
      const Layout& layout = prepared.contract().inputs[kWeights];
      return CountExcess(
          (Equivalent(weights->desc(), layout) ? *weights : weights->CopyTo(layout)).raw());
    };
    excess_before_ = Derive(p.problem().derived, "excess of " + format_, *weights, count);
    prepared.contract().held.push_back(excess_before_);
    excess_ = excess_before_->raw<int64_t>()[all_strips];
  }
  vectors_at_ = AlignUp(vectors_before_.back() * 4 * lanes_);
  sums_at_ = vectors_at_ + AlignUp(excess_ * 4 * lanes_);
  ranges_at_ = sums_at_ + AlignUp(all_strips * lanes_ * sizeof(int32_t));
  quads_at_ = ranges_at_ + all_strips * 2 * sizeof(int64_t);
}

void Int8Weights::WantPacked(Prepared& prepared) const {
  const auto self = shared_from_this();
  prepared.contract().packings.at(kWeights) = Packing{
      format_, quads_at_ + excess_ * static_cast<int64_t>(sizeof(int32_t)),
      [self](const Tensor& weights, std::byte* packed) { self->Pack(weights.raw(), packed); },
      [self](const std::byte* packed, std::byte* weights) { self->Unpack(packed, weights); }};
}

double Int8Weights::excess_share() const {
  return excess_before_ ? static_cast<double>(excess_) / static_cast<double>(vectors_before_.back())
                        : 0;
}

Int8Weights::Place Int8Weights::PlaceOf(int64_t phase, int64_t group, int64_t column) const {
  const int64_t columns = std::min(2 * lanes_, windows_.columns - column);
  const int64_t quads = windows_.phases[phase].quads();
  const int64_t strip = group * strips_ + column / lanes_;
  return {group * windows_.weight_strides.group + column * windows_.weight_strides.column,
          columns,
          phase * windows_.groups * strips_ + strip,
          columns > lanes_ ? 2 : 1,
          quads,
          (vectors_before_[phase] + strip * quads) * 4 * lanes_};
}

Int8Args Int8Weights::PanelAt(const std::byte* packed, int64_t phase, int64_t group,
                              int64_t column) const {
  const Place place = PlaceOf(phase, group, column);
  const auto* bytes = reinterpret_cast<const int8_t*>(packed);
  Int8Args args{.quads = place.quads, .panel = bytes + place.offset, .strips = place.strips};
  const int64_t* range =
      reinterpret_cast<const int64_t*>(packed + ranges_at_) + 2 * place.first_strip;
  const auto* quads = reinterpret_cast<const int32_t*>(packed + quads_at_);
  for (int64_t s = 0; excess_ > 0 && s < place.strips; ++s, range += 2)
    args.excess[s] = {{quads + range[0], quads + range[1]},
                      bytes + vectors_at_ + range[0] * 4 * lanes_};
  return args;
}

const int32_t* Int8Weights::ColumnSums(const std::byte* packed, int64_t phase,
                                       int64_t group) const {
  return reinterpret_cast<const int32_t*>(packed + sums_at_) +
         (phase * windows_.groups + group) * strips_ * lanes_;
}

void Int8Weights::ForEachPanel(
    FunctionRef<void(const Place&, std::span<const int64_t>, int8_t*)> body) const {
  const int64_t panels = CeilDiv(strips_, 2);
  for (int64_t phase = 0; phase < std::ssize(windows_.phases); ++phase) {
    const std::vector<int64_t> offsets = windows_.DepthOffsets(windows_.phases[phase]);
    const int64_t bytes = windows_.phases[phase].quads() * 8 * lanes_;
    ParallelFor(windows_.groups * panels, GrainFor(bytes), [&](int64_t i, int64_t end) {
      std::vector<int8_t> spare(bytes);
      for (; i < end; ++i)
        body(PlaceOf(phase, i / panels, i % panels * 2 * lanes_), offsets, spare.data());
    });
  }
}

void Int8Weights::Gather(const std::byte* source, const Place& place,
                         std::span<const int64_t> offsets, int8_t* panel) const {
  const int64_t quad_bytes = place.strips * 4 * lanes_;
  const int64_t stride = windows_.weight_strides.column;
  const int64_t columns = place.columns;
  const int8_t flip = flip_;
  const int8_t* first = reinterpret_cast<const int8_t*>(source) + place.source;
  std::fill_n(panel, place.quads * quad_bytes, 0);
  int64_t k = 0;
  // This is the usual matrix, whose rows are contiguous.
  for (; stride == 1 && k + 4 <= std::ssize(offsets); k += 4) {
    const std::array rows = {first + offsets[k], first + offsets[k + 1], first + offsets[k + 2],
                             first + offsets[k + 3]};
    int8_t* to = panel + k / 4 * quad_bytes;
#pragma omp simd
    for (int64_t c = 0; c < columns; ++c) {
      to[4 * c] = static_cast<int8_t>(rows[0][c] ^ flip);
      to[4 * c + 1] = static_cast<int8_t>(rows[1][c] ^ flip);
      to[4 * c + 2] = static_cast<int8_t>(rows[2][c] ^ flip);
      to[4 * c + 3] = static_cast<int8_t>(rows[3][c] ^ flip);
    }
  }
  for (; k < std::ssize(offsets); ++k) {
    const int8_t* row = first + offsets[k];
    int8_t* to = panel + k / 4 * quad_bytes + k % 4;
    for (int64_t c = 0; c < columns; ++c) to[4 * c] = static_cast<int8_t>(row[c * stride] ^ flip);
  }
}

Tensor Int8Weights::CountExcess(const std::byte* source) const {
  const int64_t all_strips = std::ssize(windows_.phases) * windows_.groups * strips_;
  std::vector<int64_t> counts(all_strips + 1);
  ForEachPanel([&](const Place& place, std::span<const int64_t> offsets, int8_t* panel) {
    Gather(source, place, offsets, panel);
    for (int64_t i = 0; i < place.quads * place.strips; ++i) {
      if (HasExcess(panel + i * 4 * lanes_, 4 * lanes_))
        ++counts[1 + place.first_strip + i % place.strips];
    }
  });
  std::partial_sum(counts.begin(), counts.end(), counts.begin());
  return Tensor::FromVector<int64_t>({all_strips + 1}, counts);
}

void Int8Weights::Pack(const std::byte* source, std::byte* packed) const {
  const int64_t vector_bytes = 4 * lanes_;
  auto* bytes = reinterpret_cast<int8_t*>(packed);
  ForEachPanel([&](const Place& place, std::span<const int64_t> offsets, int8_t*) {
    Gather(source, place, offsets, bytes + place.offset);
    for (int64_t s = 0; s < place.strips; ++s) {
      const int64_t strip = place.first_strip + s;
      int64_t* range = reinterpret_cast<int64_t*>(packed + ranges_at_) + 2 * strip;
      range[0] = range[1] = excess_before_ ? excess_before_->raw<int64_t>()[strip]
                                           : place.offset / vector_bytes + s * place.quads;
      const bool may_have_excess =
          excess_before_ ? excess_before_->raw<int64_t>()[strip + 1] > range[0] : excess_ > 0;
      std::array<uint32_t, kAlignment> sums{};  // There is one for each byte of a vector.
      for (int64_t quad = 0; quad < place.quads; ++quad) {
        int8_t* vector = bytes + place.offset + (quad * place.strips + s) * vector_bytes;
#pragma omp simd
        for (int64_t i = 0; i < vector_bytes; ++i) sums[i] += vector[i];
        if (!may_have_excess || !HasExcess(vector, vector_bytes)) continue;
        int8_t* excess = bytes + vectors_at_ + range[1] * vector_bytes;
        reinterpret_cast<int32_t*>(packed + quads_at_)[range[1]++] = static_cast<int32_t>(quad);
        std::fill_n(excess, vector_bytes, 0);
        for (int64_t i = 0; i < vector_bytes; i += 2) {
          if (Saturates(vector + i)) std::swap(vector[i + 1], excess[i + 1]);
        }
      }
      uint32_t* column_sums = reinterpret_cast<uint32_t*>(packed + sums_at_) + strip * lanes_;
      for (int64_t c = 0; c < lanes_; ++c)
        column_sums[c] = std::reduce(&sums[4 * c], &sums[4 * c] + 4);
    }
  });
}

void Int8Weights::Unpack(const std::byte* packed, std::byte* source) const {
  const int64_t vector_bytes = 4 * lanes_;
  const auto* bytes = reinterpret_cast<const int8_t*>(packed);
  ForEachPanel([&](const Place& place, std::span<const int64_t> offsets, int8_t* panel) {
    const int64_t quad_bytes = place.strips * vector_bytes;
    std::copy_n(bytes + place.offset, place.quads * quad_bytes, panel);
    const int64_t* range =
        reinterpret_cast<const int64_t*>(packed + ranges_at_) + 2 * place.first_strip;
    for (int64_t s = 0; s < place.strips; ++s, range += 2) {
      for (int64_t e = range[0]; e < range[1]; ++e) {
        int8_t* vector = panel +
                         reinterpret_cast<const int32_t*>(packed + quads_at_)[e] * quad_bytes +
                         s * vector_bytes;
        std::transform(vector, vector + vector_bytes, bytes + vectors_at_ + e * vector_bytes,
                       vector, std::plus<int8_t>());
      }
    }
    int8_t* first = reinterpret_cast<int8_t*>(source) + place.source;
    for (int64_t k = 0; k < std::ssize(offsets); ++k) {
      for (int64_t c = 0; c < place.columns; ++c) {
        first[offsets[k] + c * windows_.weight_strides.column] =
            static_cast<int8_t>(panel[k / 4 * quad_bytes + 4 * c + k % 4] ^ flip_);
      }
    }
  });
}

}  // namespace oarlock::internal::kernels::tuned
