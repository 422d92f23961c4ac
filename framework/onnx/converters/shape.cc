// Converts the ops that create, read or change shapes.

#include <algorithm>
#include <cmath>

#include "oarlock/framework/onnx/converters/converters.h"
#include "oarlock/framework/ops/ops.h"
#include "oarlock/platform/buffer.h"

namespace oarlock::internal {
namespace {

Value ConvertShape(ImportedNode& n) {
  const int64_t rank = n.rank();
  const auto clamp_axis = [&](int64_t axis) {
    return static_cast<int>(std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank));
  };
  const int start = clamp_axis(n.Get<int64_t>("start"));
  const Dims dims = n.dims().Slice(start, std::max(start, clamp_axis(n.Get("end", rank))));
  return n.builder().Constant(
      Tensor::FromVector<int64_t>({dims.size()}, {dims.begin(), dims.end()}));
}

Value ConvertConstantOfShape(ImportedNode& n) {
  const Tensor& value = n.def().tensor;
  return n(Expand{n.List("", 0)}, value.defined() ? n.Reshaped(n.builder().Constant(value), {})
                                                  : n.Scalar(DType::kF32, 0));
}

Value ConvertRange(ImportedNode& n) {
  // A long double holds every i64 exactly.
  const auto read = [&](size_t i) {
    return IsFloat(n.dtype(i)) ? static_cast<long double>(n.Float(i))
                               : static_cast<long double>(n.Int(i));
  };
  const long double start = read(0);
  const long double limit = read(1);
  const long double delta = read(2);
  OARLOCK_ENFORCE(delta != 0, "the step is zero");
  // For floats, the quotient is rounded to their own precision, or else 0.3 / 0.1 would be more
  // than 3 and give an extra element.
  long double steps = (limit - start) / delta;
  if (n.dtype() == DType::kF64 || (n.dtype() == DType::kF32 && steps < 0x1p24)) {
    steps = n.dtype() == DType::kF64 ? static_cast<double>(steps) : static_cast<float>(steps);
  }
  const Value indices =
      n.As(n.dtype(), n.Iota(std::max<int64_t>(Saturated<int64_t>(std::ceil(steps)), 0)));
  return n(Add{}, n(Mul{}, indices, n.Reshaped(n.in(2), {})), n.Reshaped(n.in(0), {}));
}

Value ConvertSlice(ImportedNode& n) {
  return n(Slice{n.List("starts", 1), n.List("ends", 2), n.List("axes", 3), n.List("", 4)},
           n.in(0));
}

Value ConvertSplit(ImportedNode& n) {
  const int axis = n.Axis(0);
  const int64_t length = n.dims()[axis];
  const auto count = std::ssize(n.def().outputs);
  std::vector<int64_t> sizes = n.has(1) ? n.Ints(1) : n.Get<std::vector<int64_t>>("split");
  if (sizes.empty()) {
    OARLOCK_ENFORCE(n.opset() >= 18 || length % count == 0, count, " parts do not divide ", length);
    sizes.assign(count, CeilDiv(length, count));
    sizes.back() = length - (count - 1) * sizes[0];
  }
  return SetParts(n, axis, sizes);
}

Value ConvertPad(ImportedNode& n) {
  Pad pad = WithAttributes(n, Pad{}).As<Pad>();
  if (n.has(1)) pad.pads = n.Ints(1);
  if (n.has(2) && NumElements(n.dims(2)) > 0) pad.value = n.Float(2);
  if (!IsFloat(n.dtype()) && std::abs(pad.value) >= 0x1p53)
    Fail(ErrorCode::kUnsupported, "an integer value of 2^53 or more");
  if (n.has(3)) {
    const Dims axes = NormalizeAxes(n.List("", 3), n.rank());
    const std::vector<int64_t> given = std::exchange(pad.pads, std::vector<int64_t>(2 * n.rank()));
    OARLOCK_ENFORCE(std::ssize(given) == 2 * axes.size(),
                    "pads must have two values for each of the axes");
    for (int i = 0; i < axes.size(); ++i) {
      pad.pads[axes[i]] = given[i];
      pad.pads[n.rank() + axes[i]] = given[axes.size() + i];
    }
  }
  return n(pad, n.in(0));
}

Value ConvertCenterCropPad(ImportedNode& n) {
  const Dims axes = NormalizeAxes(n.Get("axes", Dims::Iota(n.rank())), n.rank());
  const Dims sizes = n.List("", 1);
  OARLOCK_ENFORCE(sizes.size() == axes.size(), "it needs a size for each of the axes");
  Pad pad{std::vector<int64_t>(2 * n.rank())};
  for (int i = 0; i < axes.size(); ++i) {
    OARLOCK_ENFORCE(sizes[i] >= 0, "a size is negative");
    const int64_t growth = sizes[i] - n.dims()[axes[i]];
    pad.pads[axes[i]] = growth / 2;
    pad.pads[n.rank() + axes[i]] = growth - growth / 2;
  }
  return n(pad, n.in(0));
}

int64_t BlockSize(const ImportedNode& n) {
  const auto block = n.Get<int64_t>("blocksize");
  OARLOCK_ENFORCE(n.rank() == 4 && block > 0 && block <= 1024,
                  "it needs rank 4, and a block size from 1 to 1024");
  return block;
}

Value ConvertDepthToSpace(ImportedNode& n) {
  const int64_t b = BlockSize(n);
  const Dims& x = n.dims();
  const int64_t c = x[1] / (b * b);
  const auto mode = n.Choice("mode", {"DCR", "CRD"});
  const Value y =
      mode == "DCR"
          ? n(Transpose{{0, 3, 4, 1, 5, 2}}, n.Reshaped(n.in(0), {x[0], b, b, c, x[2], x[3]}))
          : n(Transpose{{0, 1, 4, 2, 5, 3}}, n.Reshaped(n.in(0), {x[0], c, b, b, x[2], x[3]}));
  return n.Reshaped(y, {x[0], c, x[2] * b, x[3] * b});
}

Value ConvertSpaceToDepth(ImportedNode& n) {
  const int64_t b = BlockSize(n);
  const Dims& x = n.dims();
  const Value y = n(n.Choice("mode", {"DCR", "CRD"}) == "DCR" ? Transpose{{0, 3, 5, 1, 2, 4}}
                                                              : Transpose{{0, 1, 3, 5, 2, 4}},
                    n.Reshaped(n.in(0), {x[0], x[1], x[2] / b, b, x[3] / b, b}));
  return n.Reshaped(y, {x[0], NumElements({x[1], b, b}), x[2] / b, x[3] / b});
}

// As in ONNX Runtime, an empty operand need not have the other dims of those that hold elements.
Value ConvertJoin(ImportedNode& n) {
  const int axis = n.Axis(0);
  std::vector<Value> parts = n.given();
  const auto is_empty = [&](Value part) { return n.type(part).dims.Contains(0); };
  if (!std::ranges::all_of(parts, is_empty)) {
    std::erase_if(parts, [&](Value part) {
      return n.type(part).rank() == n.rank() && n.type(part).dims[axis] == 0;
    });
  }
  return n(Concat{axis}, parts);
}

}  // namespace

Value SetParts(ImportedNode& n, int axis, const std::vector<int64_t>& sizes) {
  const int64_t length = n.dims()[axis];
  std::vector<Value> parts;
  int64_t start = 0;
  for (const int64_t size : sizes) {
    OARLOCK_ENFORCE(size >= 0 && size <= length - start, "the parts do not fit ", length,
                    " elements");
    parts.push_back(n.Sliced(n.in(0), axis, start, start + size));
    start += size;
  }
  OARLOCK_ENFORCE(start == length, "the parts have ", start, " elements, not ", length);
  return n.SetAll(parts);
}

Converters ShapeConverters() {
  return {
      {"CenterCropPad", ConvertCenterCropPad},
      {"Concat", ConvertJoin},
      {"ConstantOfShape", ConvertConstantOfShape},
      {"DepthToSpace", ConvertDepthToSpace},
      {"Expand", [](ImportedNode& n) { return n(Expand{n.List("", 1)}, n.in(0)); }},
      {"Flatten", [](ImportedNode& n) { return n(Flatten{n.Get("axis", 1)}, n.in(0)); }},

      {"Pad", ConvertPad},
      {"Range", InF32<ConvertRange>},
      {"Reshape",
       [](ImportedNode& n) {
         return n(Reshape{n.List("", 1), n.Get("allowzero", false)}, n.in(0));
       }},
      {"Shape", ConvertShape},
      {"Size",
       [](ImportedNode& n) {
         return n.Scalar(DType::kI64, static_cast<double>(NumElements(n.dims())));
       }},
      {"Slice", ConvertSlice},
      {"SpaceToDepth", ConvertSpaceToDepth},
      {"Split", ConvertSplit},
      {"Squeeze", [](ImportedNode& n) { return n(Squeeze{n.List("axes", 1)}, n.in(0)); }},
      {"Tile", [](ImportedNode& n) { return n(Tile{n.List("", 1)}, n.in(0)); }},
      {"Transpose", [](ImportedNode& n) { return n(Transpose{n.Get<Dims>("perm")}, n.in(0)); }},
      {"Unsqueeze", [](ImportedNode& n) { return n(Unsqueeze{n.List("axes", 1)}, n.in(0)); }},
  };
}

}  // namespace oarlock::internal
