#include "oarlock/kernels/tuned/quantized/int8_weights.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "oarlock/kernels/common/post_ops.h"
#include "oarlock/kernels/tuned/quantized/integer.h"
#include "oarlock/platform/buffer.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::kernels::tuned {

namespace {

// Calls `body(quad, vector)` for each vector of excess of one strip, and takes it out of the strip,
// whose vectors lie `stride` apart. The strip must be aligned, as the bytes are read in pairs.
void TakeExcess(Int8Method method, int8_t* strip, int64_t quads, int64_t stride, int64_t lanes,
                FunctionRef<void(int64_t, const int8_t*)> body) {
  const auto first = [](int16_t pair) {
    return static_cast<int16_t>(static_cast<int16_t>(pair << 8) >> 8);
  };
  const auto second = [](int16_t pair) { return static_cast<int16_t>(pair >> 8); };
  const auto positive = [](int16_t weight) { return std::max<int16_t>(weight, 0); };
  std::array<int16_t, kAlignment / 2> excess{};
  // Moves to the excess those bits of each pair which `bits_of(index)` gives.
  const auto move = [&](int64_t quad, int16_t* pairs, const auto& bits_of) {
    int16_t any = 0;
#pragma omp simd reduction(| : any)
    for (int64_t i = 0; i < 2 * lanes; ++i) {
      excess[i] = static_cast<int16_t>(pairs[i] & bits_of(i));
      pairs[i] = static_cast<int16_t>(pairs[i] ^ excess[i]);
      any = static_cast<int16_t>(any | excess[i]);
    }
    if (any != 0) body(quad, reinterpret_cast<const int8_t*>(excess.data()));
  };
  for (int64_t quad = 0; quad < quads; ++quad) {
    auto* pairs = reinterpret_cast<int16_t*>(strip + quad * stride);
    move(quad, pairs, [&](int64_t i) -> int16_t {
      const auto sum = static_cast<int16_t>(first(pairs[i]) + second(pairs[i]));
      return static_cast<int16_t>(-256 *
                                  (static_cast<int>(sum > 128) | static_cast<int>(sum < -128)));
    });
    if (method != Int8Method::kFours || quad % 2 == 0) continue;
    const int16_t* before = pairs - stride / 2;
    move(quad, pairs, [&](int64_t i) -> int16_t {
      const std::array four = {first(before[i]), second(before[i]), first(pairs[i]),
                               second(pairs[i])};
      const auto up = static_cast<int16_t>(positive(four[0]) + positive(four[1]) +
                                           positive(four[2]) + positive(four[3]));
      const auto down = static_cast<int16_t>(up - four[0] - four[1] - four[2] - four[3]);
      return static_cast<int16_t>(std::max(up, down) > 128 ? -1 : 0);
    });
  }
}

}  // namespace

Int8Weights::Int8Weights(Int8Windows windows, const PrepareContext& p, Prepared& prepared)
    : windows_(std::move(windows)),
      format_("int8 panels " + windows_.Format()),
      lanes_(windows_.loops.lanes),
      flip_(static_cast<int8_t>(FlipToSigned(p.input(kWeights).dtype))),
      strips_(CeilDiv(windows_.columns, lanes_)) {
  for (const Int8Windows::Phase& phase : windows_.phases)
    vectors_before_.push_back(vectors_before_.back() + windows_.groups * strips_ * phase.quads());
  const int64_t all_strips = std::ssize(windows_.phases) * windows_.groups * strips_;
  const Tensor* weights = p.constant(kWeights);
  method_ = windows_.loops.has_vnni ? Int8Method::kVnni : Int8Method::kWide;
  if (!windows_.loops.has_vnni && weights != nullptr) {
    const auto count = [&] {
      const Layout& layout = prepared.contract().inputs[kWeights];
      return CountExcess(
          (Equivalent(weights->desc(), layout) ? *weights : weights->CopyTo(layout)).raw());
    };
    counts_ = Derive(p.problem().derived, "excess of " + format_, *weights, count);
    prepared.contract().held.push_back(counts_);
    const auto* pairs = counts_->raw<int64_t>();
    const int64_t* fours = pairs + all_strips + 1;
    // Summing fours is a fifth faster than pairs, and widening a third slower.
    const int64_t vectors = vectors_before_.back();
    if (pairs[all_strips] < vectors / 3) {
      const bool by_fours = fours[all_strips] - pairs[all_strips] <= vectors / 12;
      method_ = by_fours ? Int8Method::kFours : Int8Method::kPairs;
      excess_before_ = by_fours ? fours : pairs;
      excess_ = excess_before_[all_strips];
    }
  }
  vectors_at_ = AlignUp(vectors_before_.back() * 4 * lanes_);
  sums_at_ = vectors_at_ + AlignUp(excess_ * 4 * lanes_);
  quads_at_ = sums_at_ + AlignUp(all_strips * lanes_ * sizeof(int32_t));
}

void Int8Weights::WantPacked(Prepared& prepared) const {
  const auto self = shared_from_this();
  prepared.Pack(
      kWeights, format_, quads_at_ + excess_ * static_cast<int64_t>(sizeof(int32_t)),
      [self](const Tensor& weights, std::byte* packed) { self->Pack(weights.raw(), packed); },
      [self](const std::byte* packed, std::byte* weights) { self->Unpack(packed, weights); });
}

std::string Int8Weights::Description() const {
  constexpr std::array kNames = {"VNNI", "in pairs", "in fours", "widened"};
  const std::string name = kNames.at(static_cast<size_t>(method_));
  return excess_ == 0
             ? name
             : StrCat(name, ", ", CeilDiv(100 * excess_, vectors_before_.back()), "% excess");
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
  Int8Args args{.method = method_,
                .quads = place.quads,
                .panel = bytes + place.offset,
                .strips = place.strips};
  const auto* quads = reinterpret_cast<const int32_t*>(packed + quads_at_);
  for (int64_t s = 0; excess_ > 0 && s < place.strips; ++s) {
    const int64_t* range = excess_before_ + place.first_strip + s;
    args.excess[s] = {{quads + range[0], quads + range[1]},
                      bytes + vectors_at_ + range[0] * 4 * lanes_};
  }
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
    // A phase of a conv-transpose may have no taps, and its strips still need an address.
    const int64_t bytes = std::max<int64_t>(windows_.phases[phase].quads(), 1) * 8 * lanes_;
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
  std::vector<int64_t> counts(2 * (all_strips + 1));
  int64_t* pairs = counts.data();
  int64_t* fours = pairs + all_strips + 1;
  ForEachPanel([&](const Place& place, std::span<const int64_t> offsets, int8_t* panel) {
    Gather(source, place, offsets, panel);
    for (int64_t s = 0, next = place.first_strip + 1; s < place.strips; ++s, ++next) {
      const auto count = [&](Int8Method method) {
        int64_t vectors = 0;
        TakeExcess(method, panel + s * 4 * lanes_, place.quads, place.strips * 4 * lanes_, lanes_,
                   [&](int64_t, const int8_t*) { ++vectors; });
        return vectors;
      };
      pairs[next] = count(Int8Method::kPairs);
      fours[next] = pairs[next] + count(Int8Method::kFours);
    }
  });
  for (int64_t* row : {pairs, fours}) std::partial_sum(row, row + all_strips + 1, row);
  return Tensor::FromVector<int64_t>({2, all_strips + 1}, counts);
}

void Int8Weights::Pack(const std::byte* source, std::byte* packed) const {
  const int64_t vector_bytes = 4 * lanes_;
  auto* bytes = reinterpret_cast<int8_t*>(packed);
  ForEachPanel([&](const Place& place, std::span<const int64_t> offsets, int8_t*) {
    Gather(source, place, offsets, bytes + place.offset);
    const int64_t stride = place.strips * vector_bytes;
    for (int64_t s = 0, number = place.first_strip; s < place.strips; ++s, ++number) {
      int8_t* strip = bytes + place.offset + s * vector_bytes;
      std::array<uint32_t, kAlignment> sums{};  // There is one for each byte of a vector.
      for (const int8_t* vector = strip; vector < strip + place.quads * stride; vector += stride) {
#pragma omp simd
        for (int64_t i = 0; i < vector_bytes; ++i) sums[i] += vector[i];
      }
      uint32_t* column_sums = reinterpret_cast<uint32_t*>(packed + sums_at_) + number * lanes_;
      for (int64_t c = 0; c < lanes_; ++c)
        column_sums[c] = std::reduce(&sums[4 * c], &sums[4 * c] + 4);

      if (excess_ == 0 || excess_before_[number] == excess_before_[number + 1]) continue;
      int64_t next = excess_before_[number];
      TakeExcess(
          method_, strip, place.quads, stride, lanes_, [&](int64_t quad, const int8_t* vector) {
            std::copy_n(vector, vector_bytes, bytes + vectors_at_ + next * vector_bytes);
            reinterpret_cast<int32_t*>(packed + quads_at_)[next++] = static_cast<int32_t>(quad);
          });
    }
  });
}

void Int8Weights::Unpack(const std::byte* packed, std::byte* source) const {
  const int64_t vector_bytes = 4 * lanes_;
  const auto* bytes = reinterpret_cast<const int8_t*>(packed);
  const auto* quads = reinterpret_cast<const int32_t*>(packed + quads_at_);
  ForEachPanel([&](const Place& place, std::span<const int64_t> offsets, int8_t* panel) {
    const int64_t quad_bytes = place.strips * vector_bytes;
    std::copy_n(bytes + place.offset, place.quads * quad_bytes, panel);
    for (int64_t s = 0; excess_ > 0 && s < place.strips; ++s) {
      const int64_t* range = excess_before_ + place.first_strip + s;
      for (int64_t e = range[0]; e < range[1]; ++e) {
        int8_t* vector = panel + quads[e] * quad_bytes + s * vector_bytes;
        std::transform(vector, vector + vector_bytes, bytes + vectors_at_ + e * vector_bytes,
                       vector, std::bit_or<int8_t>());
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
