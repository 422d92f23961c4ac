// Binds an op's tensors to the arguments of oneDNN primitives, and executes them.

#include "oarlock/kernels/onednn/handler.h"

#include <map>
#include <string>
#include <utility>

#include "oarlock/platform/buffer.h"

namespace oarlock::onednn::internal {
namespace {

// Says where one argument's memory is at run time: in scratch if `scratch_offset` is set, in
// `owned` if that is defined, and otherwise in the op's input or output `index`.
struct Binding {
  bool is_output;
  int index;
  int id;
  dnnl::memory::desc desc;
  Tensor owned;
  int64_t scratch_offset = -1;
};

struct BoundCall {
  dnnl::primitive primitive;
  std::vector<Binding> bindings;
};

// Each context keeps its memory objects and swaps their handles: making one costs more than running
// a small primitive.
struct Handles {
  std::vector<dnnl::memory> memories;
  std::vector<dnnl_exec_arg_t> arguments;
};

std::vector<Handles> MakeHandles(const std::vector<BoundCall>& calls) {
  RequireHeadroom();  // Some primitives generate their code on their first run.
  std::vector<Handles> all;
  for (const BoundCall& call : calls) {
    Handles& handles = all.emplace_back();
    for (const Binding& binding : call.bindings) {
      const dnnl::memory& memory = handles.memories.emplace_back(binding.desc, Engine(), nullptr);
      handles.arguments.push_back({binding.id, memory.get()});
    }
  }
  return all;
}

void Execute(const BoundCall& call, Handles& handles, ExecutionContext& c) {
  for (size_t i = 0; i < call.bindings.size(); ++i) {
    const Binding& b = call.bindings[i];
    const std::byte* data = b.scratch_offset >= 0 ? c.scratch() + b.scratch_offset
                            : b.owned.defined()   ? b.owned.raw()
                            : b.is_output         ? c.output(b.index).raw()
                                                  : c.input(b.index).raw();
    handles.memories[i].set_data_handle(const_cast<std::byte*>(data));
  }
  const dnnl_status_t status =
      dnnl_primitive_execute(call.primitive.get(), Stream().get(),
                             static_cast<int>(call.bindings.size()), handles.arguments.data());
  if (status == dnnl_out_of_memory) FailOutOfMemory();
  if (status != dnnl_success) {
    Fail(ErrorCode::kInternal, "oneDNN failed with status ", static_cast<int>(status));
  }
}

// Serialises a descriptor, for use in the name of a packed format.
std::string Blob(dnnl::memory::desc desc) {
  const std::vector<uint8_t> bytes = desc.get_blob();
  return {bytes.begin(), bytes.end()};
}

void ReorderNow(const dnnl::memory::desc& from, const std::byte* source,
                const dnnl::memory::desc& to, std::byte* target) {
  RequireHeadroom();
  dnnl::memory input(from, Engine(), const_cast<std::byte*>(source));
  dnnl::memory output(to, Engine(), target);
  CreatePrimitive(dnnl::reorder::primitive_desc(input, output))
      .execute(Stream(), {{DNNL_ARG_FROM, input}, {DNNL_ARG_TO, output}});
}

// The reorders are created only when they run, because most plans find their weights already
// packed.
Packing PackingOf(const dnnl::memory::desc& from, const dnnl::memory::desc& to) {
  Packing packing{
      Blob(from) + Blob(to), static_cast<int64_t>(to.get_size()),
      [=](const Tensor& source, std::byte* packed) { ReorderNow(from, source.raw(), to, packed); }};
  // Other formats round the weights, add sums to them, or cannot be read by a reorder.
  if (from.get_data_type() == dnnl::memory::data_type::f32 &&
      to.get_data_type() == dnnl::memory::data_type::f32 &&
      to.get_format_kind() == dnnl::memory::format_kind::blocked) {
    packing.unpack = [=](const std::byte* packed, std::byte* source) {
      ReorderNow(to, packed, from, source);
    };
  }
  return packing;
}

// Throws if a handler binds a tensor whose layout differs from the primitive's descriptor. oneDNN
// would silently read the memory as its own descriptor says.
void CheckAgrees(const TensorDesc& tensor, const Argument& argument,
                 const dnnl::memory::desc& chosen) {
  const bool packed = argument.kind == Argument::Kind::kPacked;
  const dnnl::memory::desc& seen = packed ? argument.desc : chosen;
  const auto bytes = static_cast<size_t>(ExtentOf(tensor).size() * SizeOf(tensor.dtype));
  const dnnl::memory::dims values = seen.get_dims();
  const Dims dims(values.begin(), values.end());
  // A primitive may see the same number of bytes under other dims. If those dims equal the tensor's
  // by chance, it must see them row-major or the argument must be marked Reshaped. Packed weights
  // may have their axes in any order.
  const bool reshaped =
      seen.get_size() == bytes &&
      (packed || argument.reshaped || dims != tensor.dims || seen == PlainDesc(tensor.dtype, dims));
  if (!reshaped && seen != Desc(tensor)) {
    Fail(ErrorCode::kInternal, "a oneDNN handler binds ", tensor,
         " to an argument that is described otherwise");
  }
}

// Asks `prepared` for the layout of an input or an output, and for its packing if it needs one.
Binding BindTensor(const PrepareContext& p, const Argument& argument,
                   const dnnl::memory::desc& chosen, Prepared& prepared) {
  const bool own_desc = argument.kind == Argument::Kind::kAttribute;
  const dnnl::memory::desc& desc = own_desc ? argument.desc : chosen;
  const int index = argument.index;
  const bool is_output = argument.kind == Argument::Kind::kOutput;
  const TensorDesc tensor(is_output ? p.output(index) : p.input(index).type(), argument.layout);
  // oneDNN skips a primitive with an empty operand, and leaves the output as it was.
  if (tensor.dims.Contains(0)) {
    prepared = Decline("oneDNN writes nothing for an empty operand");
    return {};
  }
  if (!own_desc) CheckAgrees(tensor, argument, desc);
  is_output ? prepared.Give(index, argument.layout) : prepared.Want(index, argument.layout);
  if (argument.kind == Argument::Kind::kPacked && argument.desc != desc && !prepared.declined())
    prepared.contract().packings.at(index) = PackingOf(argument.desc, desc);
  return {is_output, index, argument.id, desc};
}

}  // namespace

bool IsReference(std::string_view implementation) {
  // A deconvolution named "conv:any+..." applies its bias and post-ops in a scalar loop.
  return implementation.find("ref") != std::string_view::npos ||
         implementation.starts_with("conv:any");
}

Prepared Bind(const PrepareContext& p, const std::vector<Call>& calls) {
  Prepared prepared(p);
  int64_t scratch = 0;
  // Reserves scratch memory for a descriptor, and returns its offset.
  const auto take = [&](const dnnl::memory::desc& desc) {
    scratch = AlignUp(scratch) + static_cast<int64_t>(desc.get_size());
    return scratch - static_cast<int64_t>(desc.get_size());
  };
  std::map<int, int64_t> temporaries;
  std::vector<BoundCall> bound;
  std::vector<std::string_view> names;
  for (const auto& [pd, arguments] : calls) {
    std::vector<Binding>& bindings = bound.emplace_back(BoundCall{CreatePrimitive(pd)}).bindings;
    for (const Argument& argument : arguments) {
      if (argument.kind == Argument::Kind::kOwned) {
        bindings.push_back({false, 0, argument.id, argument.desc, argument.owned});
        continue;
      }
      const dnnl::memory::desc chosen = pd.query_md(dnnl::query::exec_arg_md, argument.id);
      if (argument.kind == Argument::Kind::kTemporary) {
        if (!temporaries.contains(argument.index)) temporaries[argument.index] = take(chosen);
        bindings.push_back({false, 0, argument.id, chosen, {}, temporaries[argument.index]});
      } else {
        bindings.push_back(BindTensor(p, argument, chosen, prepared));
      }
    }
    const dnnl::memory::desc scratchpad = pd.scratchpad_desc();
    if (scratchpad.get_size() > 0)
      bindings.push_back({false, 0, DNNL_ARG_SCRATCHPAD, scratchpad, {}, take(scratchpad)});
    names.emplace_back(pd.impl_info_str());
  }
  if (prepared.declined()) return prepared;
  return prepared.Scratch(scratch)
      .Implementation(Join(names, ", "))
      .Run([bound = std::move(bound)](ExecutionContext& c) {
        std::vector<Handles>& handles = c.State([&] { return MakeHandles(bound); });
        for (size_t i = 0; i < bound.size(); ++i) Execute(bound[i], handles[i], c);
      });
}

}  // namespace oarlock::onednn::internal
