#include "oarlock/kernels/onednn/handler.h"

#include <string>
#include <utility>

namespace oarlock::onednn::internal {
namespace {

struct Binding {
  bool is_output;
  int index;
  int id;
  dnnl::memory::desc desc;
  Tensor owned;
};

// Each context keeps its memory objects and swaps their handles: making one costs more than running
// a small primitive.
struct Handles {
  std::vector<dnnl::memory> memories;
  std::vector<dnnl_exec_arg_t> arguments;
};

Handles MakeHandles(const std::vector<Binding>& bindings) {
  Handles handles;
  for (const Binding& binding : bindings) {
    const dnnl::memory& memory = handles.memories.emplace_back(binding.desc, Engine(), nullptr);
    handles.arguments.push_back({binding.id, memory.get()});
  }
  return handles;
}

void Execute(const dnnl::primitive& primitive, const std::vector<Binding>& bindings,
             ExecutionContext& c) {
  Handles& handles = c.State([&] { return MakeHandles(bindings); });
  for (size_t i = 0; i < bindings.size(); ++i) {
    const Binding& b = bindings[i];
    const std::byte* data = b.id == DNNL_ARG_SCRATCHPAD ? c.scratch()
                            : b.owned.defined()         ? b.owned.raw()
                            : b.is_output               ? c.output(b.index).raw()
                                                        : c.input(b.index).raw();
    handles.memories[i].set_data_handle(const_cast<std::byte*>(data));
  }
  const dnnl_status_t status = dnnl_primitive_execute(
      primitive.get(), Stream().get(), static_cast<int>(bindings.size()), handles.arguments.data());
  if (status != dnnl_success) {
    Fail(ErrorCode::kInternal, "oneDNN failed with status ", static_cast<int>(status));
  }
}

std::string Blob(dnnl::memory::desc desc) {
  const std::vector<uint8_t> bytes = desc.get_blob();
  return {bytes.begin(), bytes.end()};
}

PackFunction Packer(const dnnl::memory::desc& from, const dnnl::memory::desc& to) {
  // Made where it is needed, since the weights of most plans are in the store already.
  return [from, to](const Tensor& source, std::byte* packed) {
    dnnl::memory input(from, Engine(), const_cast<std::byte*>(source.raw()));
    dnnl::memory output(to, Engine(), packed);
    dnnl::reorder(input, output).execute(Stream(), input, output);
  };
}

// oneDNN reads any memory as the primitive's own descriptor says, without a word.
void CheckAgrees(const TensorDesc& tensor, const Argument& argument,
                 const dnnl::memory::desc& chosen) {
  const bool packed = argument.kind == Argument::Kind::kPacked;
  const dnnl::memory::desc& seen = packed ? argument.desc : chosen;
  const auto bytes = static_cast<size_t>(ExtentOf(tensor).size() * SizeOf(tensor.dtype));
  const dnnl::memory::dims values = seen.get_dims();
  const Dims dims(values.begin(), values.end());
  // Under other dims, which can by chance be the same numbers, the primitive reads plain bytes.
  // Weights may have their axes in any order.
  const bool reshaped = seen.get_size() == bytes &&
                        (packed || dims != tensor.dims || seen == PlainDesc(tensor.dtype, dims));
  if (!reshaped && seen != Desc(tensor)) {
    Fail(ErrorCode::kInternal, "a oneDNN handler binds ", tensor,
         " to an argument that is described otherwise");
  }
}

}  // namespace

bool IsReference(std::string_view implementation) {
  // A deconvolution named "conv:any+..." applies its bias and post-ops in a scalar loop.
  return implementation.find("ref") != std::string_view::npos ||
         implementation.starts_with("conv:any");
}

Prepared Bind(const PrepareContext& p, const dnnl::primitive_desc_base& pd,
              const dnnl::primitive& primitive, const std::vector<Argument>& arguments) {
  Prepared prepared(p);
  std::vector<Binding> bindings;
  for (const Argument& argument : arguments) {
    if (argument.kind == Argument::Kind::kOwned) {
      bindings.push_back({false, 0, argument.id, argument.desc, argument.owned});
      continue;
    }
    const bool own_desc = argument.kind == Argument::Kind::kAttribute;
    const dnnl::memory::desc desc =
        own_desc ? argument.desc : pd.query_md(dnnl::query::exec_arg_md, argument.id);
    const int index = argument.index;
    const bool is_output = argument.kind == Argument::Kind::kOutput;
    const TensorDesc tensor(is_output ? p.output(index) : p.input(index).type(), argument.layout);
    // oneDNN skips a primitive with an empty operand, and leaves the output as it was.
    if (tensor.dims.Contains(0)) return Decline("oneDNN writes nothing for an empty operand");
    if (!own_desc) CheckAgrees(tensor, argument, desc);
    is_output ? prepared.Give(index, argument.layout) : prepared.Want(index, argument.layout);
    if (argument.kind == Argument::Kind::kPacked && argument.desc != desc) {
      prepared.Pack(index, Blob(argument.desc) + Blob(desc), static_cast<int64_t>(desc.get_size()),
                    Packer(argument.desc, desc));
    }
    bindings.push_back({is_output, index, argument.id, desc});
  }
  const dnnl::memory::desc scratchpad = pd.scratchpad_desc();
  if (scratchpad.get_size() > 0) bindings.push_back({false, 0, DNNL_ARG_SCRATCHPAD, scratchpad});
  return prepared.Scratch(static_cast<int64_t>(scratchpad.get_size()))
      .Implementation(pd.impl_info_str())
      .Run([primitive, bindings = std::move(bindings)](ExecutionContext& c) {
        Execute(primitive, bindings, c);
      });
}

}  // namespace oarlock::onednn::internal
