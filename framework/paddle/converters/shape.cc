// Converts the ops that create, read or change shapes.

#include <algorithm>
#include <limits>

#include "oarlock/framework/ops/ops.h"
#include "oarlock/framework/paddle/converters/converters.h"

namespace oarlock::internal::paddle {
namespace {

// Returns a tensor of these dims in the node's dtype, with the number in `input` everywhere.
Value FilledWith(ImportedNode& n, size_t input, const Dims& dims, DType fallback) {
  const Value number = n.As(ResultDType(n, fallback), n.Reshaped(n.in(input), {}));
  return dims.empty() ? number : n(Expand{dims}, number);
}

Value ConvertFullBatch(ImportedNode& n) {
  Dims dims = n.Get<Dims>("shape");
  dims[NormalizeAxis(n.Get("output_dim_idx", 0), dims.size())] =
      n.dim(0, n.Get("input_dim_idx", 0));
  return FilledWith(n, 1, dims, DType::kF32);
}

Value ConvertLiteral(ImportedNode& n) {
  const Value values = n.As(ResultDType(n, n.dtype()), n.in(0));
  return n.HasAttribute("shape") ? n.Reshaped(values, n.Get<Dims>("shape")) : values;
}

Value ConvertArange(ImportedNode& n) {
  const Value range =
      ConvertAs(n, "Range", {n.in(0), n.As(n.dtype(), n.in(1)), n.As(n.dtype(), n.in(2))});
  return n.As(ResultDType(n, n.dtype()), range);
}

Value ConvertLinspace(ImportedNode& n) {
  const DType dtype = ResultDType(n, DType::kF32);
  const auto end = [&](size_t i) {
    return n.As(DType::kF64, n.As(dtype, n.Reshaped(n.in(i), {})));
  };
  const int64_t count = n.Int(2);
  const Value steps = n(Mul{}, n.As(DType::kF64, n.Iota(count)), n(Sub{}, end(1), end(0)));
  return n.As(dtype,
              n(Add{}, end(0),
                n(Div{}, steps, n.Like(steps, std::max(static_cast<double>(count) - 1, 1.0)))));
}

Value ConvertEye(ImportedNode& n) {
  const auto size = [&](size_t input) { return Saturated<int64_t>(n.Float(input)); };
  const int64_t columns = n.has(1) && size(1) >= 0 ? size(1) : size(0);
  return n.As(ResultDType(n, DType::kF32), n(Equal{}, n.Iota(size(0), 1), n.Iota(columns)));
}

// Axes that are listed but longer than 1 stay.
Value ConvertSqueeze(ImportedNode& n) {
  Dims axes = n.List("", 1);
  if (n.rank() == 0) return n.in(0);
  for (int64_t& axis : axes) axis = NormalizeAxis(axis, n.rank());
  Dims dims;
  for (int axis = 0; axis < n.rank(); ++axis) {
    if (n.dims()[axis] != 1 || !(axes.empty() || axes.Contains(axis)))
      dims.push_back(n.dims()[axis]);
  }
  return n.Reshaped(n.in(0), dims);
}

// Each axis counts in the result of the one before.
Value ConvertUnsqueeze(ImportedNode& n) {
  Value y = n.in(0);
  for (const int64_t axis : n.List("", 1)) y = n(Unsqueeze{{axis}}, y);
  return y;
}

Value ConvertFlatten(ImportedNode& n) {
  if (n.rank() == 0) return n.Reshaped(n.in(0), {1});
  const Dims& x = n.dims();
  const int first = NormalizeAxis(n.Get("start_axis", 1), n.rank());
  const int end = NormalizeAxis(n.Get("stop_axis", -1), n.rank()) + 1;
  OARLOCK_ENFORCE(first < end, "start_axis comes after stop_axis");
  return n.Reshaped(n.in(0),
                    Concatenate(Concatenate(x.Slice(0, first), {NumElements(x.Slice(first, end))}),
                                x.Slice(end, n.rank())));
}

// Before Paddle 2.5, one element of a shape was a vector, so old models join it to other vectors.
Value ConvertConcat(ImportedNode& n) {
  std::vector<Value> parts = InputsFrom(n, 1);
  for (Value& part : parts) {
    if (n.type(part).rank() == 0) part = n.Reshaped(part, {1});
  }
  return n(Concat{NormalizeAxis(n.Int(0), n.type(parts[0]).rank())}, parts);
}

// The inputs are x, the axis and the lengths of the parts, which are equal if there are none.
Value SplitAt(ImportedNode& n, size_t axis_input, size_t lengths_input) {
  const int axis = NormalizeAxis(n.Int(axis_input), n.rank());
  std::vector<int64_t> lengths =
      n.has(lengths_input) ? n.Ints(lengths_input) : std::vector<int64_t>();
  const auto count = std::ssize(n.def().outputs);
  const int64_t whole = n.dims()[axis];
  if (lengths.empty()) lengths.assign(count, whole / count);
  int64_t rest = whole;
  for (const int64_t length : lengths) rest -= std::clamp<int64_t>(length, 0, rest);
  std::ranges::replace(lengths, -1, rest);
  return SetParts(n, axis, lengths);
}

Value ConvertUnbind(ImportedNode& n) {
  const int axis = n.Axis(0);
  OARLOCK_ENFORCE(n.dims()[axis] == std::ssize(n.def().outputs), "it needs an output for each of ",
                  n.dims()[axis], " slices");
  std::vector<Value> parts(n.dims()[axis]);
  for (int64_t i = 0; i < std::ssize(parts); ++i)
    parts[i] = n(Squeeze{{axis}}, n.Sliced(n.in(0), axis, i, i + 1));
  return n.SetAll(parts);
}

// A size of -1 keeps the dim of x.
Value ExpandedTo(ImportedNode& n, Dims dims) {
  std::ranges::replace(dims, -1, 1);
  return n(Expand{dims}, n.in(0));
}

Value ConvertTile(ImportedNode& n) {
  const Dims repeats = n.List("", 1);
  const auto padded = [rank = std::max(repeats.size(), n.rank())](const Dims& dims) {
    return Concatenate(Dims::Filled(rank - dims.size(), 1), dims);
  };
  return n(Tile{padded(repeats)}, n.Reshaped(n.in(0), padded(n.dims())));
}

Value ConvertMeshgrid(ImportedNode& n) {
  Dims dims;
  for (size_t i = 0; i < n.num_inputs(); ++i) dims.push_back(NumElements(n.dims(i)));
  std::vector<Value> grids(dims.size());
  for (int i = 0; i < dims.size(); ++i)
    grids[i] = n(Expand{dims},
                 n.Reshaped(n.in(i), Concatenate({dims[i]}, Dims::Filled(dims.size() - 1 - i, 1))));
  return n.SetAll(grids);
}

// The amounts are the start and the end of each axis in turn.
Value ConvertPad(ImportedNode& n) {
  const auto given = n.Get<std::vector<int64_t>>("paddings");
  OARLOCK_ENFORCE(std::ssize(given) == 2 * n.rank(), "it needs two pads for each axis");
  Pad pad{.pads = given, .value = n.Float(1)};
  for (size_t i = 0; i < given.size(); ++i) pad.pads[i % 2 * n.rank() + i / 2] = given[i];
  return n(pad, n.in(0));
}

// The amounts start with those of the last axis.
Value ConvertPad3d(ImportedNode& n) {
  const std::vector<int64_t> given = n.Ints(1);
  OARLOCK_ENFORCE(n.rank() == 5 && given.size() == 6, "it needs rank 5, and 6 pads");
  const std::string mode = n.Choice("mode", {"constant", "reflect", "replicate", "circular"});
  using enum PadMode;
  return n(Pad{{0, 0, given[4], given[2], given[0], 0, 0, given[5], given[3], given[1]},
               mode == "constant"    ? kConstant
               : mode == "reflect"   ? kReflect
               : mode == "replicate" ? kEdge
                                     : kWrap,
               n.Get("pad_value", 0.0)},
           n.in(0));
}

}  // namespace

Signatures ShapeSignatures() {
  using N = ImportedNode&;
  return {
      {"arange", "range", ConvertArange, "Start End Step"},
      {"assign assign_out share_data", "assign share_data", [](N n) { return n.in(0); }},
      {"assign_value", "assign_value", ConvertLiteral, "- values="},
      {"concat", "concat", ConvertConcat, "*X axis=AxisTensor"},
      {"expand", "expand_v2", [](N n) { return ExpandedTo(n, n.List("", 1)); },
       "X shape=Shape|expand_shapes_tensor"},
      {"expand_as", "expand_as_v2",
       [](N n) { return ExpandedTo(n, n.has(1) ? n.dims(1) : n.Get<Dims>("target_shape")); },
       "X Y"},
      {"eye", "eye", ConvertEye, "num_rows= num_columns="},
      {"flatten", "flatten_contiguous_range", ConvertFlatten},
      {"", "flatten2", FindConverter("Flatten")},
      {"full full_with_tensor", "fill_constant",
       [](N n) { return FilledWith(n, 0, n.List("", 1), DType::kF32); },
       "value=ValueTensor shape=ShapeTensor|ShapeTensorList"},
      {"full_batch_size_like", "fill_constant_batch_size_like", ConvertFullBatch, "Input value="},
      {"full_int_array", "", ConvertLiteral, "value="},
      {"full_like", "fill_any_like", [](N n) { return FilledWith(n, 1, n.dims(), n.dtype()); },
       "X value="},
      {"linspace", "linspace", ConvertLinspace, "Start Stop Num"},
      {"meshgrid", "meshgrid", ConvertMeshgrid, "*X"},
      {"numel", "size", FindConverter("Size"), "Input"},
      {"pad", "pad", ConvertPad, "X pad_value="},
      {"pad3d", "pad3d", ChannelsFirst<ConvertPad3d>, "X paddings=Paddings", "Out",
       "value=pad_value"},
      {"reshape", "reshape2", FindConverter("Reshape"), "X shape=ShapeTensor|Shape"},
      {"shape", "shape", [](N n) { return n.As(DType::kI32, ConvertAs(n, "Shape", {n.in(0)})); },
       "Input"},
      {"shape64", "", FindConverter("Shape")},
      {"split", "split", [](N n) { return SplitAt(n, 2, 1); },
       "X sections=SectionsTensorList axis=AxisTensor"},
      {"split_with_num", "", [](N n) { return SplitAt(n, 1, 2); }, "X axis="},
      {"squeeze", "squeeze2", ConvertSqueeze, "X axes="},
      {"stack", "stack", [](N n) { return n(Stack{n.Get("axis", 0)}, n.given()); }, "*X", "Y"},
      {"tile", "tile", ConvertTile, "X repeat_times=RepeatTimes|repeat_times_tensor"},
      {"transpose", "transpose2", FindConverter("Transpose"), "X", "Out", "axis=perm"},
      {"unbind unstack", "unbind unstack", ConvertUnbind, "X", "Out|Y"},
      {"unsqueeze", "unsqueeze2", ConvertUnsqueeze, "X axes=AxesTensor|AxesTensorList"},
  };
}

}  // namespace oarlock::internal::paddle
