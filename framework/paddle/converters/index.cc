// Converts slices, gathers and the other ops that select elements by their position.

#include <algorithm>
#include <limits>

#include "oarlock/framework/ops/ops.h"
#include "oarlock/framework/paddle/converters/converters.h"

namespace oarlock::internal::paddle {
namespace {

// The starts, the ends and the steps are the inputs from `first` on.
Slice SliceFrom(ImportedNode& n, size_t first) {
  return {n.List("", first), n.List("", first + 1), n.Get<Dims>("axes"), n.List("", first + 2)};
}

// Drops the axes that were indexed by a number.
Value Decreased(ImportedNode& n, Value x) {
  const Dims axes = n.Get<Dims>("decrease_axis");
  return axes.empty() ? x : n(Squeeze{axes}, x);
}

template <bool is_legacy>
Value ConvertSlice(ImportedNode& n) {
  Slice slice = SliceFrom(n, 1);
  // The older format writes x[::-1] as the range from -1 to -1. With any other end, a range that
  // goes backwards stops short of the first element.
  const int count = std::min({slice.axes.size(), slice.steps.size(), slice.ends.size()});
  for (int i = 0; is_legacy && i < count; ++i) {
    if (slice.steps[i] >= 0) continue;
    slice.ends[i] = slice.ends[i] == -1 ? std::numeric_limits<int64_t>::min()
                                        : std::max(slice.ends[i], -n.dim(0, slice.axes[i]));
  }
  // Paddle writes x[-1] as the range from -1 to 0.
  const Dims single = n.Get<Dims>("decrease_axis");
  for (int i = 0; i < std::min({slice.axes.size(), slice.starts.size(), slice.ends.size()}); ++i) {
    if (single.Contains(slice.axes[i]) && slice.starts[i] == -1)
      slice.ends[i] = std::numeric_limits<int64_t>::max();
  }
  return Decreased(n, n(slice, n.in(0)));
}

// Gives x with `value` in place of a slice.
Value Assigned(ImportedNode& n, const Slice& slice, Value value) {
  const Dims flat = {NumElements(n.dims())};
  const Value places = Decreased(n, n(slice, n.Reshaped(n.Iota(flat[0]), n.dims())));
  const Dims dims = n.type(places).dims;
  const Dims count = {NumElements(dims)};
  if (NumElements(n.type(value).dims) != count[0]) value = n(Expand{dims}, value);
  return n.Reshaped(n(ScatterElements{}, n.Reshaped(n.in(0), flat), n.Reshaped(places, count),
                      n.Reshaped(n.As(n.dtype(), value), count)),
                    n.dims());
}

// The inputs are x, the slice, a tensor to assign, and the numbers to assign if there is none.
Value ConvertSetValue(ImportedNode& n) {
  return Assigned(n, SliceFrom(n, 1),
                  n.has(4) ? n.in(4) : n.Reshaped(n.in(5), n.Get<Dims>("shape")));
}

Value ConvertFlip(ImportedNode& n) {
  const Dims axes = n.Get<Dims>("axis");
  const Dims back = Dims::Filled(axes.size(), -1);
  return n(Slice{back, Dims::Filled(axes.size(), std::numeric_limits<int64_t>::min()), axes, back},
           n.in(0));
}

// Without axes, it rolls the flattened x.
Value ConvertRoll(ImportedNode& n) {
  const Dims given = n.Get<Dims>("axis");
  const Dims axes = given.empty() ? Dims{0} : given;
  const Dims shifts = n.List("", 1);
  OARLOCK_ENFORCE(shifts.size() == axes.size(), "it needs a shift for each axis");
  if (n.dims().Contains(0)) return n.in(0);
  Value y = given.empty() ? n(Reshape{{-1}}, n.in(0)) : n.in(0);
  for (int i = 0; i < axes.size(); ++i) {
    const int axis = NormalizeAxis(axes[i], n.type(y).rank());
    const int64_t size = n.type(y).dims[axis];
    const int64_t cut = (size - shifts[i] % size) % size;
    y = n(Concat{axis}, {n.Sliced(y, axis, cut, size), n.Sliced(y, axis, 0, cut)});
  }
  return n.Reshaped(y, n.dims());
}

// The indices may be a column.
Value ConvertGather(ImportedNode& n) {
  const Value indices = n.rank(1) == 2 ? n(Squeeze{{1}}, n.in(1)) : n.in(1);
  return n(Gather{NormalizeAxis(n.has(2) ? n.Int(2) : 0, n.rank())}, n.in(0), indices);
}

Value ConvertEmbedding(ImportedNode& n) {
  const Value rows = n(Gather{}, n.in(1), n.in(0));
  const double padding = n.Get("padding_idx", -1.0);
  if (padding < 0) return rows;
  const Value is_padding = n(Equal{}, n.As(DType::kI64, n.in(0)), n.Scalar(DType::kI64, padding));
  return ZeroMasked(n, n(Unsqueeze{{-1}}, is_padding), rows);
}

Value ConvertOneHot(ImportedNode& n) {
  const Value indices = n(Unsqueeze{{-1}}, n.As(DType::kI64, n.in(0)));
  return n.As(ResultDType(n, DType::kF32), n(Equal{}, indices, n.Iota(n.Int(1))));
}

// Returns a row for each element of `mask` that is true, with its index along each axis.
Value PlacesOf(ImportedNode& n, Value mask) { return n(Transpose{}, n(NonZero{}, mask)); }

Value ConvertMaskedSelect(ImportedNode& n) {
  const Value x = n(Expand{n.dims(1)}, n.in(0));
  return n(GatherNd{}, x, PlacesOf(n, n(Expand{n.type(x).dims}, n.in(1))));
}

// The inputs are x, the values, and then indices or masks for the first axes of x.
Value ConvertIndexPut(ImportedNode& n) {
  const bool adds = n.Get("accumulate", false);
  const Value values = n.As(n.dtype(), n.in(1));
  if (!adds && n.num_inputs() == 3 && n.dtype(2) == DType::kBool && n.dims(2) == n.dims() &&
      NumElements(n.dims(1)) == 1)
    return n(Where{}, n.in(2), n.Reshaped(values, {}), n.in(0));
  std::vector<Value> indices;
  for (const Value given : InputsFrom(n, 2)) {
    if (n.type(given).dtype != DType::kBool) {
      indices.push_back(n.As(DType::kI64, given));
      continue;
    }
    const Value places = n(NonZero{}, given);
    for (int axis = 0; axis < n.type(given).rank(); ++axis)
      indices.push_back(n(Squeeze{{0}}, n.Sliced(places, 0, axis, axis + 1)));
  }
  const auto count = static_cast<int>(indices.size());
  OARLOCK_ENFORCE(count > 0 && count <= n.rank(), "it has ", count, " indices for rank ", n.rank());
  Dims common;
  for (const Value index : indices) common = n.type(n(Expand{common}, index)).dims;
  for (Value& index : indices) index = n(Expand{common}, index);
  return n(ScatterNd{adds ? ScatterReduction::kAdd : ScatterReduction::kNone}, n.in(0),
           n(Stack{-1}, indices),
           n(Expand{Concatenate(common, n.dims().Slice(count, n.rank()))}, values));
}

Value ConvertPutAlongAxis(ImportedNode& n) {
  const std::string how = n.Choice("reduce", {"assign", "add", "mul", "multiply", "amax", "amin"});
  if (how != "assign" && !n.Get("include_self", true))
    Fail(ErrorCode::kUnsupported, "a reduction without include_self");
  const std::string reduction = how == "assign"         ? "none"
                                : how.starts_with("am") ? how.substr(1)
                                                        : how.substr(0, 3);
  return ConvertAs(n, "ScatterElements", n.given(),
                   {{"axis", n.Axis(0)}, {"reduction", reduction}});
}

Value ConvertRepeatInterleave(ImportedNode& n) {
  const int axis = n.Axis(0);
  const int64_t times = n.Int(1);
  OARLOCK_ENFORCE(times >= 0, "the number of repeats is negative");
  const Value places = n(Expand{{1, times}}, n.Iota(n.dims()[axis], 1));
  return n(Gather{axis}, n.in(0), n.Reshaped(places, {NumElements(n.type(places).dims)}));
}

// A width that is negative stands for the greatest length.
Value ConvertSequenceMask(ImportedNode& n) {
  const Value lengths = n.As(DType::kI64, n.in(0));
  if (n.Int(1) < 0) n.Replace(1, ConvertAs(n, "ReduceMax", {lengths}));
  return n.As(ResultDType(n, DType::kI64),
              n(Less{}, n.Iota(n.Int(1)), n(Unsqueeze{{-1}}, lengths)));
}

Value Triangle(ImportedNode& n, bool upper) {
  return ConvertAs(n, "Trilu", {n.in(0), n.Scalar(DType::kI64, n.Get("diagonal", 0))},
                   {{"upper", upper}});
}

}  // namespace

Signatures IndexSignatures() {
  using N = ImportedNode&;
  constexpr std::string_view kSlices = "slice strided_slice";
  constexpr std::string_view kBounds =
      "Input starts=StartsTensor|StartsTensorList ends=EndsTensor|EndsTensorList "
      "strides=StridesTensor|StridesTensorList";
  return {
      {"embedding", "lookup_table_v2", ConvertEmbedding, "Ids W"},
      {"flip", "flip", ConvertFlip},
      {"gather", "gather", ConvertGather, "X Index axis=Axis"},
      {"gather_nd", "gather_nd", Plain<GatherNd>, "X Index"},
      {"index_put", "index_put", ConvertIndexPut, "x *indices value", "out"},
      {"index_select", "index_select", FindConverter("Gather"), "X Index", "Out", "dim=axis"},
      {"masked_select", "masked_select", ConvertMaskedSelect, "X Mask", "Y"},
      {"nonzero", "where_index", [](N n) { return PlacesOf(n, n.in(0)); }, "Condition"},
      {"one_hot", "one_hot_v2", ConvertOneHot, "X depth=depth_tensor"},
      {"put_along_axis", "put_along_axis", ConvertPutAlongAxis, "Input Index Value", "Result",
       "Axis=axis Reduce=reduce Include_self=include_self"},
      {"repeat_interleave", "repeat_interleave", ConvertRepeatInterleave, "X repeats=RepeatsTensor",
       "Out", "Repeats=repeats dim=axis"},
      {"roll", "roll", ConvertRoll, "X shifts=ShiftsTensor"},
      {"sequence_mask", "", ConvertSequenceMask, "X maxlen=", "Y", "out_dtype=dtype"},
      {"", "sequence_mask", ConvertSequenceMask, "X maxlen=MaxLenTensor", "Y"},
      {"set_value", "set_value", ConvertSetValue,
       "Input starts=StartsTensorList ends=EndsTensorList steps=StepsTensorList ValueTensor "
       "values=",
       "Out", "decrease_axes=decrease_axis"},
      {"set_value_with_tensor", "", [](N n) { return Assigned(n, SliceFrom(n, 2), n.in(1)); },
       "X Value starts= ends= steps=", "Out", "decrease_axes=decrease_axis"},
      {kSlices, "", ConvertSlice<false>, kBounds},
      {"", kSlices, ConvertSlice<true>, kBounds},
      {"take_along_axis", "take_along_axis", FindConverter("GatherElements"), "Input Index",
       "Result", "Axis=axis"},
      {"tril", "", [](N n) { return Triangle(n, /*upper=*/false); }},
      {"triu", "tril_triu", [](N n) { return Triangle(n, !n.Get("lower", false)); }},
  };
}

}  // namespace oarlock::internal::paddle
