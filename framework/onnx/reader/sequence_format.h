// Programs have only tensors, so a sequence is two: a vector with the elements of all its tensors,
// and an i64 table with a row of dims for each, filled up with -1.
//
//   [[1, 2], [3, 4]], [5]   is   1 2 3 4 5   and   2  2 -1 ... -1
//                                                  1 -1 -1 ... -1

#ifndef OARLOCK_FRAMEWORK_ONNX_READER_SEQUENCE_FORMAT_H_
#define OARLOCK_FRAMEWORK_ONNX_READER_SEQUENCE_FORMAT_H_

#include <span>
#include <string>
#include <vector>

#include "oarlock/framework/core/tensor.h"
#include "oarlock/framework/graph/program.h"

namespace oarlock::internal {

// Returns the name of the table that goes with a sequence.
inline std::string TableName(const std::string& sequence) {
  return sequence.empty() ? "" : sequence + ":shapes";
}
InputSpec TableSpec(const InputSpec& sequence);

Tensor TableOfShapes(std::span<const Dims> shapes);
// Throws unless the table is valid, and describes so many `elements`.
std::vector<Dims> ShapesInTable(const Tensor& table, int64_t elements);

// Returns the elements and the table for row-major tensors of this dtype.
std::vector<Tensor> SequenceOf(DType dtype, std::span<const Tensor> tensors);

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_ONNX_READER_SEQUENCE_FORMAT_H_
