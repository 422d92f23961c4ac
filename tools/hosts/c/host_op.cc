// Wraps a host's C callbacks as an op, with its gradient, and as a kernel.

#include "oarlock/tools/hosts/c/host_op.h"

#include <algorithm>
#include <cstddef>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "oarlock/framework/ops/building.h"
#include "oarlock/kernels/backend_names.h"
#include "oarlock/platform/parallel.h"
#include "oarlock/tools/hosts/c/attributes.h"
#include "oarlock/tools/hosts/c/boundary.h"
#include "oarlock/tools/hosts/c/tensors.h"

namespace oarlock::c_api {
namespace {

// The kernels that a host gives to built-in ops are asked before all others.
constexpr std::string_view kHostBackend = "host";
constexpr int kHostPriority = 200;

void Invoke(oarlock_callback callback, void* user, const AttributeList& attributes,
            const std::vector<DLTensor>& inputs, std::vector<DLTensor>& outputs,
            oarlock_invocation invocation = {}) {
  invocation = {sizeof(invocation),     user,           attributes.head(), inputs.data(),
                inputs.size(),          outputs.data(), outputs.size(),    invocation.scratch,
                invocation.parallel_for};
  const char* message = callback(&invocation);
  OARLOCK_ENFORCE(message == nullptr, message);
}

// The one C++ op type behind all ops that hosts register. Their names, arities and attributes are
// known only at run time, so it holds them as data.
struct HostOp {
  static constexpr std::string_view kName = "host";

  struct Definition {
    std::string name;
    Arity arity;
    oarlock_callback infer;
    void* user;
    std::optional<Op> gradient;
    bool gradient_reads_outputs;
  };
  std::shared_ptr<const Definition> definition;
  std::map<std::string, Attribute::Held> fields;

  std::pair<std::string_view, Arity> signature() const {
    return {definition->name, definition->arity};
  }

  void Attributes(AttributeVisitor& v) {
    // All host ops have this C++ type, so the name must be part of the plan's key.
    if (v.key() != nullptr) v.key()->Add(definition->name);
    for (auto& field : fields)
      std::visit([&](auto& value) { v(field.first, value); }, field.second);
  }

  std::vector<TensorType> Infer(const Inputs& in) const {
    std::vector<TensorType> types(definition->arity.outputs, in[0]);
    if (definition->infer == nullptr) return types;
    // The callback writes the outputs' dims in place. Every Dims has room for the highest rank.
    static_assert(kMaxRank == OARLOCK_MAX_RANK);
    std::deque<Tensor> held;
    const auto view = [&](const TensorType& type) {
      return ViewOf(held.emplace_back(Placeholder(type)));
    };
    std::vector<DLTensor> inputs(in.size());
    for (int i = 0; i < in.size(); ++i) inputs[i] = view(in[i]);
    std::vector<DLTensor> outputs(types.size());
    std::ranges::transform(types, outputs.begin(), view);
    Invoke(definition->infer, definition->user, AttributeList(Op(*this).attributes()), inputs,
           outputs);
    for (size_t i = 0; i < types.size(); ++i) {
      OARLOCK_ENFORCE(outputs[i].ndim <= kMaxRank, "its output has more than ", kMaxRank, " axes");
      types[i] = TypeOf(outputs[i]);
    }
    return types;
  }
};

struct DifferentiableHostOp : HostOp {
  void Grad(GradBuilder& g) const {
    const Op& prototype =
        definition->gradient.value();  // NOLINT(bugprone-unchecked-optional-access)
    AttributeMap shared = Op(*this).attributes();
    std::erase_if(shared, [known = prototype.attributes()](const auto& entry) {
      return !known.contains(entry.first);
    });
    std::vector<Value> operands = internal::AllInputs(g);
    const int outputs = definition->arity.outputs;
    for (int i = 0; definition->gradient_reads_outputs && i < outputs; ++i)
      operands.push_back(g.out(i));
    for (int i = 0; i < outputs; ++i) operands.push_back(g.dout(i));
    const std::vector<Value> gradients = g.AddMany(prototype.With(shared), operands);
    for (int i = std::ssize(gradients); i < g.inputs().size(); ++i) {
      if (g.wants(i))
        Fail(ErrorCode::kUnsupported, prototype.name(), " gives no gradient of input ", i);
    }
    internal::SetGradients(g, gradients);
  }
};

// `lying` is the tensor as it lies now, and null for an output. `first` is input 0.
Layout LayoutFor(oarlock_layout wanted, const Dims& dims, const TensorDesc* lying,
                 const TensorDesc& first) {
  switch (wanted) {
    case OARLOCK_ROW_MAJOR:
      return Layout::RowMajor(dims);
    case OARLOCK_CHANNELS_LAST:
      return Layout::ChannelsLast(dims);
    case OARLOCK_LIKE_INPUT_0:
      OARLOCK_ENFORCE(dims.size() == first.rank(), "the kernel asks for ", dims,
                      " to lie like input 0, which has another rank");
      return internal::PlainLike(first, dims);
    case OARLOCK_ANY_STRIDES:
      OARLOCK_ENFORCE(lying != nullptr, "the kernel asks for any strides in an output");
      return lying->layout.blocked() ? internal::PlainLike(*lying) : lying->layout;
    case OARLOCK_BLOCKED_8:
    case OARLOCK_BLOCKED_16:
      OARLOCK_ENFORCE(dims.size() >= 2, "the kernel asks for blocks in ", dims,
                      ", which has no channels");
      return Layout::Blocked(dims, wanted == OARLOCK_BLOCKED_8 ? 8 : 16);
  }
  Fail(ErrorCode::kInvalidArgument, "the kernel asks for layout ", static_cast<int>(wanted),
       ", which does not exist");
}

Prepared AskKernel(const oarlock_kernel& kernel, const AttributeList& attributes,
                   const PrepareContext& p) {
  std::deque<Tensor> held;
  std::vector<DLTensor> inputs;
  std::vector<DLTensor> outputs(p.num_outputs());
  for (const TensorDesc& x : p.inputs()) {
    const TensorDesc plain(x.type(), LayoutFor(OARLOCK_ANY_STRIDES, x.dims, &x, x));
    inputs.push_back(
        ViewOf(held.emplace_back(internal::TensorAccess::Make(plain, nullptr, nullptr))));
  }
  for (int i = 0; i < p.num_outputs(); ++i)
    outputs[i] = ViewOf(held.emplace_back(Placeholder(p.output(i))));
  std::vector<oarlock_layout> wanted(inputs.size());
  std::vector<oarlock_layout> given(outputs.size());
  oarlock_preparation answer{sizeof(answer), kernel.user,    attributes.head(), inputs.data(),
                             inputs.size(),  outputs.data(), outputs.size(),    p.threads(),
                             wanted.data(),  given.data()};
  if (const char* reason = kernel.prepare(&answer)) return Decline(reason);

  Prepared prepared(p);
  const TensorDesc& x = p.input(0);
  const TensorDesc first(x.type(), LayoutFor(wanted[0], x.dims, &x, x));
  for (int i = 0; i < p.num_inputs(); ++i)
    prepared.Want(i, LayoutFor(wanted[i], p.input(i).dims, &p.input(i), first));
  for (int i = 0; i < p.num_outputs(); ++i)
    prepared.Give(i, LayoutFor(given[i], p.output(i).dims, nullptr, first));
  if (answer.in_place != 0) prepared.MayAlias(0, 0);
  return prepared.Scratch(answer.scratch_bytes);
}

void ParallelForInC(int64_t count, int64_t grain, void (*body)(void*, int64_t, int64_t, int32_t),
                    void* data) {
  ParallelFor(count, grain,
              [&](int64_t begin, int64_t end, int worker) { body(data, begin, end, worker); });
}

Prepared PrepareHostKernel(const oarlock_kernel& kernel, PrepareContext& p) {
  const auto attributes = std::make_shared<AttributeList>(p.op().attributes());
  Prepared prepared = kernel.prepare != nullptr ? AskKernel(kernel, *attributes, p) : Prepared(p);
  return prepared.Run([kernel, attributes](ExecutionContext& c) {
    std::vector<DLTensor> inputs(c.num_inputs());
    std::vector<DLTensor> outputs(c.num_outputs());
    for (int i = 0; i < c.num_inputs(); ++i) inputs[i] = ViewOf(c.input(i));
    for (int i = 0; i < c.num_outputs(); ++i) outputs[i] = ViewOf(c.output(i));
    Invoke(kernel.run, kernel.user, *attributes, inputs, outputs,
           {.scratch = c.scratch(), .parallel_for = ParallelForInC});
    for (int i = 0; i < c.num_outputs(); ++i) internal::NormalizeBools(c.output(i));
  });
}

}  // namespace

void AddHostOp(Registry& registry, const oarlock_op* given) {
  constexpr size_t kMaxOutputs = 1024;
  const oarlock_op op = Upgraded(given, "op", offsetof(oarlock_op, gradient));
  const std::string name = RequiredString(op.name, "name");
  OARLOCK_ENFORCE(name.find('.') != std::string::npos,
                  "the name of a host's op needs a dot, which ", internal::Quoted(name), " lacks");
  OARLOCK_ENFORCE(op.min_inputs >= 1 && op.min_inputs <= op.max_inputs,
                  "min_inputs must be from 1 to max_inputs");
  OARLOCK_ENFORCE(op.num_outputs >= 1 && op.num_outputs <= kMaxOutputs,
                  "num_outputs must be from 1 to ", kMaxOutputs);
  OARLOCK_ENFORCE(op.gradient == nullptr || registry.HasOp(op.gradient), "the gradient of ",
                  internal::Quoted(name), " is ", internal::Quoted(op.gradient),
                  ", which must be registered first");
  const auto count = [](size_t n) { return static_cast<int>(std::min<size_t>(n, Arity::kAny)); };
  HostOp prototype{std::make_shared<HostOp::Definition>(HostOp::Definition{
      name,
      {count(op.min_inputs), count(op.max_inputs), count(op.num_outputs)},
      op.infer,
      op.user,
      op.gradient != nullptr ? std::optional(registry.MakeOp(op.gradient)) : std::nullopt,
      op.gradient_reads_outputs != 0})};
  for (const auto& [key, value] : MapOf(op.attributes)) prototype.fields.emplace(key, value.held());
  registry.AddOp(op.gradient != nullptr ? Op(DifferentiableHostOp{prototype}) : Op(prototype));
}

void AddHostKernel(Registry& registry, const oarlock_kernel* given) {
  const oarlock_kernel kernel = Upgraded(given, "kernel", offsetof(oarlock_kernel, prepare));
  const std::string op = RequiredString(kernel.op, "op");
  OARLOCK_ENFORCE(kernel.run != nullptr, "'run' is NULL");
  registry.MakeOp(op);  // This throws if there is no such op.
  const bool is_built_in = op.find('.') == std::string::npos;
  OARLOCK_ENFORCE(!is_built_in || !registry.Kernels(op).empty(), "op ", internal::Quoted(op),
                  " always becomes other ops, so a kernel for it would never run");
  const std::string backend(kernel.backend != nullptr ? kernel.backend
                            : is_built_in             ? kHostBackend
                                                      : kNativeBackend);
  if (backend == kHostBackend &&
      std::ranges::count(registry.backends(), backend, &Backend::name) == 0)
    registry.AddBackend({.name = backend, .priority = kHostPriority});
  registry.AddKernel({op,
                      backend,
                      kernel.name != nullptr ? kernel.name : "callback",
                      {FromDlpack(kernel.dtype)},
                      [kernel](PrepareContext& p) { return PrepareHostKernel(kernel, p); },
                      is_built_in ? std::optional(kHostPriority) : std::nullopt});
}

}  // namespace oarlock::c_api
