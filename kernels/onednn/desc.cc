// Implements the conversions to and from oneDNN's memory descriptors.

#include "oarlock/kernels/onednn/desc.h"

#include <array>

namespace oarlock::onednn {
namespace {

using dnnl::memory;
using Tag = memory::format_tag;

memory::data_type DataType(DType dtype) {
  switch (dtype) {
    case DType::kF32:
      return memory::data_type::f32;
    case DType::kF16:
      return memory::data_type::f16;
    case DType::kBF16:
      return memory::data_type::bf16;
    case DType::kI32:
      return memory::data_type::s32;
    case DType::kI8:
      return memory::data_type::s8;
    case DType::kU8:
      return memory::data_type::u8;
    default:
      return memory::data_type::undef;
  }
}

// Returns oneDNN's tag for a layout whose channels are blocked, such as nChw8c.
Tag BlockedTag(int rank, int block_size) {
  if (rank < 3 || rank > 5) return Tag::undef;
  if (block_size == 4) return std::array{Tag::aBc4b, Tag::aBcd4b, Tag::aBcde4b}[rank - 3];
  if (block_size == 8) return std::array{Tag::aBc8b, Tag::aBcd8b, Tag::aBcde8b}[rank - 3];
  if (block_size == 16) return std::array{Tag::aBc16b, Tag::aBcd16b, Tag::aBcde16b}[rank - 3];
  return Tag::undef;
}

}  // namespace

memory::dims ToDnnl(const Dims& dims) { return {dims.begin(), dims.end()}; }

memory::desc Desc(const TensorDesc& tensor) {
  // oneDNN takes a descriptor with no dims to mean no tensor, so a scalar gets one dim.
  if (tensor.rank() == 0) return PlainDesc(tensor.dtype, {1});
  const memory::data_type type = DataType(tensor.dtype);
  if (!tensor.layout.blocked()) {
    return {ToDnnl(tensor.dims), type, ToDnnl(tensor.layout.strides()), /*allow_empty=*/true};
  }
  const int size = tensor.layout.block().size;
  const Tag tag = BlockedTag(tensor.rank(), size);
  if (tag == Tag::undef || !Equivalent(tensor, Layout::Blocked(tensor.dims, size))) return {};
  return {ToDnnl(tensor.dims), type, tag, /*allow_empty=*/true};
}

memory::desc PlainDesc(DType dtype, const Dims& dims) {
  return Desc({{dtype, dims}, Layout::RowMajor(dims)});
}

memory::desc AnyDesc(DType dtype, const Dims& dims) {
  return {ToDnnl(dims), DataType(dtype), Tag::any};
}

std::optional<Layout> LayoutOf(const memory::desc& desc) {
  if (desc.get_format_kind() != memory::format_kind::blocked || desc.get_inner_nblks() > 1) {
    return std::nullopt;
  }
  Block block;
  if (desc.get_inner_nblks() == 1) {
    block = {static_cast<int>(desc.get_inner_idxs()[0]),
             static_cast<int>(desc.get_inner_blks()[0])};
  }
  const memory::dims strides = desc.get_strides();
  return Layout(Dims(strides.begin(), strides.end()), block);
}

}  // namespace oarlock::onednn
