// Makes and reads the tables of sequences.

#include "oarlock/framework/onnx/reader/sequence_format.h"

#include <algorithm>

namespace oarlock::internal {

InputSpec TableSpec(const InputSpec& sequence) {
  InputSpec table{TableName(sequence.name), DType::kI64, Dims{-1, kMaxRank}};
  if (sequence.is_optional) table.default_value = TableOfShapes({});
  return table;
}

Tensor TableOfShapes(std::span<const Dims> shapes) {
  Tensor table = Tensor::Empty(DType::kI64, {std::ssize(shapes), kMaxRank});
  auto* row = table.mutable_raw<int64_t>();
  for (const Dims& dims : shapes)
    row = std::fill_n(std::ranges::copy(dims, row).out, kMaxRank - dims.size(), -1);
  return table;
}

std::vector<Dims> ShapesInTable(const Tensor& table, int64_t elements) {
  std::vector<Dims> shapes;
  const auto* row = table.data<int64_t>();
  for (int64_t i = 0; i < table.dims()[0] && elements >= 0; ++i, row += kMaxRank)
    elements -= NumElements(shapes.emplace_back(row, std::find(row, row + kMaxRank, -1)));
  OARLOCK_ENFORCE(elements == 0, "the shapes of a sequence do not fit its elements");
  return shapes;
}

std::vector<Tensor> SequenceOf(DType dtype, std::span<const Tensor> tensors) {
  std::vector<Dims> shapes;
  int64_t count = 0;
  for (const Tensor& tensor : tensors) {
    OARLOCK_ENFORCE(tensor.dtype() == dtype, "a sequence of ", dtype, " holds a tensor of ",
                    tensor.dtype());
    count += NumElements(shapes.emplace_back(tensor.dims()));
  }
  Tensor elements = Tensor::Empty(dtype, {count});
  std::byte* next = elements.mutable_raw();
  for (const Tensor& tensor : tensors)
    next = std::copy_n(tensor.raw(), tensor.size() * SizeOf(dtype), next);
  return {elements, TableOfShapes(shapes)};
}

}  // namespace oarlock::internal
