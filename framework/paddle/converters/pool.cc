// Converts the pools, and the other ops that move a window without weights over an image.

#include <algorithm>
#include <cmath>
#include <limits>

#include "oarlock/framework/ops/nn/col2im.h"
#include "oarlock/framework/ops/ops.h"
#include "oarlock/framework/paddle/converters/converters.h"
#include "oarlock/framework/paddle/converters/window.h"

namespace oarlock::internal::paddle {
namespace {

template <class T>
T PoolOp(ImportedNode& n) {
  T op = Windowed<T>(n);
  op.kernel = n.List("", 1);
  op.ceil_mode = n.Get("ceil_mode", false);
  return op;
}

// In ceil mode, Paddle keeps a last window that lies wholly in the padding, which ONNX drops. This
// adds such windows to `y`, with the value that Paddle gives them.
Value WithEmptyWindows(ImportedNode& n, Value y, const Window& w, double value) {
  if (!n.Get("ceil_mode", false)) return y;
  Pad pad{.pads = std::vector<int64_t>(2 * static_cast<size_t>(n.rank())), .value = value};
  for (int i = 0; i < w.rank(); ++i) {
    const int64_t room = w.input[i] + w.pads_begin[i] + w.pads_end[i] - w.Span(i);
    const bool drops = room > 0 && room > (w.output[i] - 1) * w.strides[i];
    pad.pads[n.rank() + 2 + i] = drops ? 1 : 0;
  }
  return std::ranges::count(pad.pads, 1) > 0 ? n(pad, y) : y;
}

// Says whether a window along this axis lies wholly in the padding.
bool HasEmptyWindows(const Window& w, int axis, int64_t windows) {
  return w.pads_begin[axis] >= w.Span(axis) ||
         (windows - 1) * w.strides[axis] >= w.pads_begin[axis] + w.input[axis];
}

// Paddle's maximum starts from the lowest float, which is what a window in the padding gives.
Value MaxPooled(ImportedNode& n) {
  constexpr double kLowest = std::numeric_limits<float>::lowest();
  const auto op = PoolOp<MaxPool>(n);
  const Window w = PoolingOf(op, n.dims()).window;
  if (n.wants(1))
    n.Set(1, WithEmptyWindows(n, n.As(DType::kI32, n(MaxPoolIndices{op}, n.in(0))), w, -1));
  const Value y = WithEmptyWindows(n, n(op, n.in(0)), w, kLowest);
  const auto has_empty = [&](int64_t i) {
    return HasEmptyWindows(w, static_cast<int>(i), w.output[i]);
  };
  return std::ranges::any_of(Dims::Iota(w.rank()), has_empty) ? n(Clip{kLowest}, y) : y;
}

// Paddle divides by the distance between a window's ends, once it has cut them to the input or, if
// the padding counts, to an input whose end is padded as its start is. For a window in the padding
// that distance may be 0, which gives NaN. This corrects the divisor on each axis where it differs.
Value Averaged(ImportedNode& n) {
  auto op = PoolOp<AvgPool>(n);
  op.count_include_pad = !n.Get("exclusive", true);
  const Window w = PoolingOf(op, n.dims()).window;
  Value y = WithEmptyWindows(n, n(op, n.in(0)), w, 0);
  for (int i = 0; i < w.rank(); ++i) {
    const int64_t windows = n.type(y).dims[2 + i];
    const int64_t before = op.count_include_pad ? w.pads_begin[i] : 0;
    const int64_t after = op.count_include_pad ? w.pads_end[i] : 0;
    if (before == after && !HasEmptyWindows(w, i, windows)) continue;
    const Value starts =
        n(Scale{static_cast<double>(w.strides[i]), static_cast<double>(-w.pads_begin[i])},
          n.As(n.WorkingDType(), n.Iota(windows, w.rank() - 1 - i)));
    const auto divisors = [&](int64_t end_pad) {
      const Value ends = n(Scale{1, static_cast<double>(w.kernel[i])}, starts);
      return n(Sub{}, n(Clip{.max = static_cast<double>(w.input[i] + end_pad)}, ends),
               n(Clip{.min = static_cast<double>(-before)}, starts));
    };
    y = n(Mul{}, y, n.As(n.dtype(), n(Div{}, divisors(after), divisors(before))));
  }
  return y;
}

Value ConvertPool(ImportedNode& n) {
  const bool is_max = n.Choice("pooling_type", {"max", "avg"}) == "max";
  const bool is_global = n.Get("global_pooling", false);
  if (!is_global && !n.Get("adaptive", false)) return is_max ? MaxPooled(n) : Averaged(n);
  if (n.wants(1)) Fail(ErrorCode::kUnsupported, "the mask of an adaptive or a global pool");
  const Dims sizes = n.List("", 1);
  if (is_global || AllOnes(sizes))
    return n(is_max ? Op(GlobalMaxPool{}) : Op(GlobalAvgPool{}), n.in(0));
  return n(is_max ? Op(AdaptiveMaxPool{sizes}) : Op(AdaptiveAvgPool{sizes}), n.in(0));
}

// Unlike ONNX's op, it does not take the magnitudes first.
Value ConvertPowerPool(ImportedNode& n) {
  const double p = n.Get("norm_type", 2.0);
  if (std::isinf(p)) return MaxPooled(n);
  const Window w = PoolingOf(PoolOp<AvgPool>(n), n.dims()).window;
  const Value sums = WindowSums(n, w, n(Pow{}, n.in(0), n.Like(n.in(0), p)));
  return WithEmptyWindows(n, n(Pow{}, sums, n.Like(sums, 1 / p)), w, 0);
}

// The inputs are x, the place of each of its elements within its channel, and the result's size.
Value ConvertUnpool(ImportedNode& n) {
  const Dims size = n.List("", 2);
  const int axes = n.rank() - 2;
  OARLOCK_ENFORCE(axes > 0 && size.size() >= axes, "it needs a size for each spatial axis");
  const Dims image = size.Slice(size.size() - axes, size.size());
  const Value zeros = n.Full(n.dtype(), {NumElements(n.dims().Slice(0, 2)), NumElements(image)}, 0);
  return n.Reshaped(n(ScatterElements{1}, zeros, n(Flatten{2}, n.in(1)), n(Flatten{2}, n.in(0))),
                    Concatenate(n.dims().Slice(0, 2), image));
}

// In this op and the next, the pads are the starts and then the ends.
Value ConvertFold(ImportedNode& n) {
  return n(Col2Im{n.Get<Dims>("output_sizes"), n.Get<Dims>("kernel_sizes"), n.Get<Dims>("strides"),
                  n.Get<Dims>("paddings"), n.Get<Dims>("dilations")},
           n.in(0));
}

Value ConvertUnfold(ImportedNode& n) {
  OARLOCK_ENFORCE(n.rank() == 4, "x must have rank 4");
  const AvgPool window{n.Get<Dims>("kernel_sizes"), n.Get<Dims>("strides"), n.Get<Dims>("paddings"),
                       n.Get<Dims>("dilations")};
  const Window w = PoolingOf(window, n.dims()).window;
  Value y =
      n(Pad{{0, 0, w.pads_begin[0], w.pads_begin[1], 0, 0, w.pads_end[0], w.pads_end[1]}}, n.in(0));
  for (const int i : {1, 0}) {
    const Value taps = Times(n, n.Iota(w.kernel[i], 1), static_cast<double>(w.dilations[i]));
    const Value starts = Times(n, n.Iota(w.output[i]), static_cast<double>(w.strides[i]));
    y = n(Gather{2 + i}, y, n(Add{}, taps, starts));
  }
  return n.Reshaped(
      n(Transpose{{0, 1, 2, 4, 3, 5}}, y),
      {n.dim(0, 0), NumElements({n.dim(0, 1), NumElements(w.kernel)}), NumElements(w.output)});
}

Value ConvertMaxout(ImportedNode& n) {
  const int axis = n.Axis(1);
  const auto groups = n.Get<int64_t>("groups", 1);
  OARLOCK_ENFORCE(groups > 0, "groups must be positive");
  const Dims outer = Concatenate(n.dims().Slice(0, axis), {n.dims()[axis] / groups, groups});
  return n(ReduceMax{{axis + 1}, false},
           n.Reshaped(n.in(0), Concatenate(outer, n.dims().Slice(axis + 1, n.rank()))));
}

}  // namespace

Signatures PoolSignatures() {
  constexpr std::string_view kIndexed = "max_pool2d_with_index max_pool3d_with_index";
  constexpr std::string_view kInputs = "X kernel_size=ksize";
  constexpr std::string_view kRenamed = "ksize=kernel_size";
  return {
      {"fold", "fold", ConvertFold, "X", "Y"},
      {"lp_pool2d", "", ChannelsFirst<ConvertPowerPool>, kInputs},
      {"maxout", "maxout", ConvertMaxout},
      {kIndexed, kIndexed, ConvertPool, kInputs, "Out Mask", kRenamed},
      {"pool2d pool3d", "pool2d pool3d", ChannelsFirst<ConvertPool>, kInputs, "Out", kRenamed},
      {"unfold", "unfold", ConvertUnfold, "X", "Y"},
      {"unpool unpool3d", "unpool unpool3d", ConvertUnpool, "X Indices output_size="},
  };
}

}  // namespace oarlock::internal::paddle
