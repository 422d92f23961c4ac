// Converts the ops on tensor arrays, and the older format's choice between the results of two
// blocks. An array is its elements stacked on a first axis, so they must all have one shape.

#include "oarlock/framework/ops/ops.h"
#include "oarlock/framework/paddle/converters/converters.h"

namespace oarlock::internal::paddle {
namespace {

// The inputs are the array, the element and its index, which may be one past the last.
Value ConvertArrayWrite(ImportedNode& n) {
  const int64_t length = n.dim(0, 0);
  const int64_t index = n.Int(2);
  const Value element = n(Unsqueeze{{0}}, n.in(1));
  if (index == 0 && length <= 1) return element;
  if (index < 0 || index > length || n.dims().Slice(1, n.rank()) != n.dims(1))
    Fail(ErrorCode::kUnsupported, "a tensor array with a gap, or with elements of several shapes");
  return n(Concat{},
           {n.Sliced(n.in(0), 0, 0, index), element, n.Sliced(n.in(0), 0, index + 1, length)});
}

Value ConvertArrayToTensor(ImportedNode& n) {
  const bool stacks = n.Get("use_stack", false);
  const int axis = NormalizeAxis(n.Get("axis", 0), stacks ? n.rank() : n.rank() - 1);
  const Value stacked = MoveAxis(n, n.in(0), 0, axis);
  if (stacks) return stacked;
  Dims dims = n.dims().Slice(1, n.rank());
  dims[axis] = NumElements({dims[axis], n.dim(0, 0)});
  return n.Reshaped(stacked, dims);
}

Value ConvertSelectInput(ImportedNode& n) {
  const int64_t choice = n.Int(0);
  OARLOCK_ENFORCE(choice >= 0 && choice < std::ssize(n.def().inputs) - 1, "it has no choice ",
                  choice);
  return n.in(1 + choice);
}

}  // namespace

Signatures ArraySignatures() {
  using N = ImportedNode&;
  return {
      {"array_length", "lod_array_length",
       [](N n) { return n.Full(DType::kI64, {1}, static_cast<double>(n.dim(0, 0))); }},
      {"array_read slice_array_dense", "read_from_array",
       [](N n) { return n(Gather{}, n.in(0), n.Reshaped(n.in(1), {})); }, "X I"},
      {"array_to_tensor", "tensor_array_to_tensor", ConvertArrayToTensor},
      {"array_write", "write_to_array", ConvertArrayWrite, "Out X I"},
      {"create_array", "create_array", [](N n) { return n.Full(DType::kF32, {0}, 0); }, ""},
      {"", "select_input", ConvertSelectInput, "Mask *X"},
  };
}

}  // namespace oarlock::internal::paddle
