#include "oarlock/kernels/tuned/quantized/int8_windows.h"

#include <algorithm>
#include <cstring>

#include "oarlock/platform/buffer.h"

namespace oarlock::internal::kernels::tuned {

namespace {

// Returns the weights' stride along one of the three axes of To3d.
int64_t TapStride(const TensorDesc& weights, int axis) {
  const int own = weights.rank() - 3 + axis;
  return own < 2 ? 0 : weights.layout.strides()[own];
}

}  // namespace

Int8Windows::Int8Windows(const Conv& op, const Dims& x, const TensorDesc& weights)
    : batch(x[0]), groups(op.groups), channels(weights.dims[1]), columns(weights.dims[0] / groups) {
  const Dims& strides = weights.layout.strides();
  weight_strides = {columns * strides[0], strides[1], strides[0]};
  const Axes window = To3d(WindowOf(op, x, weights.dims));
  std::array<Axis, 3> axes = DescribeImages(window);
  for (int i = 0; i < 3; ++i) {
    axes[i].step = window[i].stride;
    for (int64_t tap = 0; tap < window[i].kernel; ++tap)
      axes[i].taps.push_back({window[i].Source(0, tap), tap * TapStride(weights, i)});
  }
  AddPhase(std::move(axes));
}

Int8Windows::Int8Windows(const ConvTranspose& op, const Dims& x, const TensorDesc& weights)
    : batch(x[0]), groups(op.groups), channels(weights.dims[0] / groups), columns(weights.dims[1]) {
  const Dims& strides = weights.layout.strides();
  weight_strides = {channels * strides[0], strides[0], strides[1]};
  const Axes window = To3d(WindowOf(op, x, weights.dims));
  const std::array<Axis, 3> whole = DescribeImages(window);
  for (int64_t phase = 0; phase < window[0].stride * window[1].stride * window[2].stride; ++phase) {
    std::array<Axis, 3> axes = whole;
    for (int64_t i = 2, rest = phase; i >= 0; rest /= window[i--].stride) {
      const WindowAxis& w = window[i];
      const int64_t first = rest % w.stride;
      Axis& axis = axes[i];
      axis.outputs = CeilDiv(w.output - first, w.stride);
      axis.y_start = first * axis.y_stride;
      axis.y_stride *= w.stride;
      for (int64_t tap = w.kernel - 1; tap >= 0; --tap) {
        const int64_t distance = first - w.Source(0, tap);
        if (distance % w.stride == 0)
          axis.taps.push_back({distance / w.stride, tap * TapStride(weights, static_cast<int>(i))});
      }
    }
    AddPhase(std::move(axes));
  }
}

Int8Windows::Int8Windows(const Matmul&, const Dims& x, const TensorDesc& weights)
    : channels(x.back()), columns(weights.dims.back()) {
  const Dims& strides = weights.layout.strides();
  groups = NumElements(weights.dims) / (channels * columns);
  weight_strides = {channels * columns, strides[x.size() - 2], strides.back()};
  const int64_t rows = NumElements(x) / channels / groups;
  x_group_stride = rows * channels;
  y_group_stride = rows * columns;
  AddPhase({Axis(),
            Axis(),
            {.outputs = rows, .inputs = rows, .x_stride = channels, .y_stride = columns}});
}

std::array<Int8Windows::Axis, 3> Int8Windows::DescribeImages(const Axes& window) {
  x_group_stride = channels;
  y_group_stride = channel_group_stride = columns;
  x_batch_stride = groups * channels;
  y_batch_stride = groups * columns;
  std::array<Axis, 3> axes;
  for (int i = 2; i >= 0; --i) {
    axes[i] = {.taps = {},
               .outputs = window[i].output,
               .inputs = window[i].input,
               .x_stride = x_batch_stride,
               .y_stride = y_batch_stride};
    x_batch_stride *= window[i].input;
    y_batch_stride *= window[i].output;
  }
  return axes;
}

void Int8Windows::AddPhase(std::array<Axis, 3> axes) {
  Phase& phase = phases.emplace_back(Phase{std::move(axes), batch, channels});
  for (Axis& axis : phase.axes) {
    phase.rows *= axis.outputs;
    phase.depth *= std::ssize(axis.taps);
    if (axis.taps.empty()) continue;
    // The taps' positions rise.
    axis.inner_begin =
        StepsWithin(axis.taps.front().position, axis.step, axis.outputs, axis.inputs).first;
    axis.inner_end =
        StepsWithin(axis.taps.back().position, axis.step, axis.outputs, axis.inputs).second;
  }
  const auto& [d, h, w] = phase.axes;
  if (std::ranges::any_of(phase.axes, [](const Axis& a) { return a.inner_begin >= a.inner_end; }))
    return;
  for (const Axis::Tap& i : d.taps) {
    for (const Axis::Tap& j : h.taps) {
      for (const Axis::Tap& k : w.taps) {
        const int64_t offset =
            i.position * d.x_stride + j.position * h.x_stride + k.position * w.x_stride;
        if (phase.runs.empty() || phase.runs.back().offset + phase.runs.back().count != offset)
          phase.runs.push_back({offset, 0});
        phase.runs.back().count += channels;
      }
    }
  }
}

std::vector<int64_t> Int8Windows::DepthOffsets(const Phase& phase) const {
  std::vector<int64_t> offsets;
  offsets.reserve(phase.depth);
  for (const Axis::Tap& i : phase.axes[0].taps) {
    for (const Axis::Tap& j : phase.axes[1].taps) {
      for (const Axis::Tap& k : phase.axes[2].taps) {
        const int64_t tap = i.weights_offset + j.weights_offset + k.weights_offset;
        for (int64_t c = 0; c < channels; ++c) offsets.push_back(tap + c * weight_strides.channel);
      }
    }
  }
  return offsets;
}

std::string Int8Windows::Format() const {
  std::vector<int64_t> numbers = {groups, channels, columns, weight_strides.channel,
                                  weight_strides.column};
  for (const Phase& phase : phases) {
    for (const Axis& axis : phase.axes) {
      numbers.push_back(std::ssize(axis.taps));
      for (const Axis::Tap& tap : axis.taps) numbers.push_back(tap.weights_offset);
    }
  }
  return {reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(int64_t)};
}

void Int8Windows::CopyPadded(const Source& source, const Phase& phase, int64_t start,
                             const std::array<int64_t, 3>& at, uint8_t* row) const {
  const auto& [d, h, w] = phase.axes;
  const auto is_inside = [&](int axis, const Axis::Tap& tap) {
    const int64_t position = at[axis] * phase.axes[axis].step + tap.position;
    return position >= 0 && position < phase.axes[axis].inputs;
  };
  // Taps that follow each other in x, or in the padding, are copied together.
  ByteRun run{0, 0};
  bool is_padding = false;
  const auto flush = [&] {
    if (is_padding) std::memset(row, source.zero, run.count);
    if (!is_padding)
      loops.copy_windows(
          {source.x, source.x + source.size, start, 0, 1, {&run, 1}, source.flip, row, 0});
    row += std::exchange(run.count, 0);
  };
  for (const Axis::Tap& i : d.taps) {
    for (const Axis::Tap& j : h.taps) {
      for (const Axis::Tap& k : w.taps) {
        const bool pads = !is_inside(0, i) || !is_inside(1, j) || !is_inside(2, k);
        const int64_t offset =
            pads ? 0 : i.position * d.x_stride + j.position * h.x_stride + k.position * w.x_stride;
        if (run.count > 0 && (pads != is_padding || (!pads && offset != run.offset + run.count)))
          flush();
        if (run.count == 0) run.offset = offset;
        is_padding = pads;
        run.count += channels;
      }
    }
  }
  flush();
}

void Int8Windows::Copy(const Source& source, const Phase& phase, int64_t group, int64_t begin,
                       int64_t end, uint8_t* rows, int64_t* y_offsets) const {
  const auto& [d, h, w] = phase.axes;
  const int64_t row_stride = 4 * phase.quads();
  while (begin < end) {
    const int64_t line = begin / w.outputs;
    const int64_t image = line / h.outputs / d.outputs;
    std::array<int64_t, 3> at = {line / h.outputs % d.outputs, line % h.outputs, begin % w.outputs};
    const int64_t stop = std::min(w.outputs, at[2] + end - begin);
    begin += stop - at[2];
    const int64_t x_line = image * x_batch_stride + group * x_group_stride +
                           at[0] * d.step * d.x_stride + at[1] * h.step * h.x_stride;
    const int64_t y_line = image * y_batch_stride + group * y_group_stride + d.y_start + h.y_start +
                           w.y_start + at[0] * d.y_stride + at[1] * h.y_stride;
    for (int64_t i = at[2]; i < stop; ++i) *y_offsets++ = y_line + i * w.y_stride;
    const auto is_inner = [&](int axis) {
      return at[axis] >= phase.axes[axis].inner_begin && at[axis] < phase.axes[axis].inner_end;
    };
    for (int64_t count = 0; at[2] < stop; at[2] += count, rows += count * row_stride) {
      const int64_t step = w.step * w.x_stride;
      const int64_t start = x_line + at[2] * step;
      if (is_inner(0) && is_inner(1) && is_inner(2)) {
        count = std::min(stop, w.inner_end) - at[2];
        loops.copy_windows({source.x, source.x + source.size, start, step, count, phase.runs,
                            source.flip, rows, row_stride});
      } else {
        count = 1;
        CopyPadded(source, phase, start, at, rows);
      }
    }
  }
}

}  // namespace oarlock::internal::kernels::tuned
