// Binds an op's tensors to the arguments of oneDNN primitives, and executes them.

#include "oarlock/kernels/onednn/handler.h"

#include <cstring>
#include <map>
#include <string>
#include <utility>

#include "oarlock/kernels/onednn/arguments.h"
#include "oarlock/platform/buffer.h"
#include "oarlock/platform/parallel.h"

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
  dnnl_status_t status = dnnl_success;
  OnWholeTeam([&] {
    status =
        dnnl_primitive_execute(call.primitive.get(), Stream().get(),
                               static_cast<int>(call.bindings.size()), handles.arguments.data());
  });
  if (status == dnnl_success) return;
  if (status == dnnl_out_of_memory) FailOutOfMemory();
  if (status != dnnl_invalid_arguments)
    Fail(ErrorCode::kInternal, "oneDNN failed with status ", static_cast<int>(status));
  const std::vector<std::string> unbound = UnboundArguments(call.primitive, handles.arguments);
  Fail(ErrorCode::kInternal, "oneDNN misses an argument: the handler does not bind ",
       unbound.empty() ? "all the scales, zero points and slopes of its attributes"
                       : Join(unbound, " or "));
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
  OnWholeTeam([&] {
    CreatePrimitive(dnnl::reorder::primitive_desc(input, output))
        .execute(Stream(), {{DNNL_ARG_FROM, input}, {DNNL_ARG_TO, output}});
  });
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

// Asks `prepared` for the layout of an input or an output, and for its packing if it needs one.
Binding BindTensor(const PrepareContext& p, const Argument& argument,
                   const dnnl::primitive_desc_base& pd, Prepared& prepared) {
  const int index = argument.index;
  const bool is_output = argument.kind == Argument::Kind::kOutput;
  const TensorDesc tensor(is_output ? p.output(index) : p.input(index).type(), argument.layout);
  // oneDNN skips a primitive with an empty operand, and leaves the output as it was.
  if (tensor.dims.Contains(0)) {
    prepared = Decline("oneDNN writes nothing for an empty operand");
    return {};
  }
  const dnnl::memory::desc desc = CheckedDesc(pd, argument, tensor);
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

}  // namespace oarlock::onednn::internal

namespace oarlock::onednn {

Prepared BindChain(const PrepareContext& p, const std::vector<Call>& calls) {
  using namespace internal;
  if (std::ranges::any_of(calls, [](const Call& call) { return !call.pd; }))
    return Decline("oneDNN has no optimised code for ", Join(p.inputs()));
  Prepared prepared(p);
  int64_t scratch = 0;
  // Reserves scratch memory for a descriptor, and returns its offset.
  const auto take = [&](const dnnl::memory::desc& desc) {
    scratch = AlignUp(scratch) + static_cast<int64_t>(desc.get_size());
    return scratch - static_cast<int64_t>(desc.get_size());
  };
  std::map<int, Binding> temporaries;
  std::vector<BoundCall> bound;
  std::vector<std::string_view> names;
  for (const auto& [description, arguments] : calls) {
    const dnnl::primitive_desc_base& pd =
        *description;  // NOLINT(bugprone-unchecked-optional-access)
    std::vector<Binding>& bindings = bound.emplace_back(BoundCall{CreatePrimitive(pd)}).bindings;
    for (const Argument& argument : arguments) {
      if (argument.kind == Argument::Kind::kOwned) {
        bindings.push_back({false, 0, argument.id, argument.desc, argument.owned});
        continue;
      }
      if (argument.kind != Argument::Kind::kTemporary) {
        bindings.push_back(BindTensor(p, argument, pd, prepared));
        continue;
      }
      const dnnl::memory::desc chosen = pd.query_md(dnnl::query::exec_arg_md, argument.id);
      if (!temporaries.contains(argument.index))
        temporaries[argument.index] = {false, 0, argument.id, chosen, {}, take(chosen)};
      const Binding& first = temporaries[argument.index];
      const bool reshaped = argument.reshaped || chosen.get_dims() != first.desc.get_dims();
      if (reshaped ? chosen.get_size() != first.desc.get_size() : chosen != first.desc) {
        Fail(ErrorCode::kInternal, "a oneDNN handler passes temporary ", argument.index, " from ",
             ArgumentName(first.id), ", which is ", DescName(first.desc), ", to ",
             ArgumentName(argument.id), ", which is ", DescName(chosen));
      }
      bindings.push_back({false, 0, argument.id, chosen, {}, first.scratch_offset});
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

Prepared Accumulating(Prepared prepared, int input) {
  if (prepared.declined()) return prepared;
  const Layout layout = prepared.contract().outputs[0];
  return prepared.Want(input, layout)
      .MayAlias(0, input)
      .Run([input, run = prepared.contract().run](ExecutionContext& c) {
        const Tensor& start = c.input(input);
        Tensor& result = c.output(0);
        OARLOCK_ENFORCE(
            start.dims() == result.dims() && SizeOf(start.dtype()) == SizeOf(result.dtype()),
            "the sum starts from ", start.desc().type(), ", but gives ", result.desc().type());
        const std::byte* from = start.raw();
        std::byte* to = result.mutable_raw();
        const int64_t bytes = internal::ExtentOf(result.desc()).end * SizeOf(result.dtype());
        ParallelFor(from != to ? bytes : 0, 8 * internal::GrainFor(1),
                    [&](int64_t begin, int64_t end) {
                      std::memcpy(to + begin, from + begin, end - begin);
                    });
        run(c);
      });
}

}  // namespace oarlock::onednn
