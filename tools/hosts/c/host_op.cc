// Lets a host register its own ops and kernels as C callbacks.

#include <algorithm>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "oarlock/kernels/backend_names.h"
#include "oarlock/tools/hosts/c/boundary.h"
#include "oarlock/tools/hosts/c/context.h"
#include "oarlock/tools/hosts/c/tensors.h"

using namespace oarlock;
using namespace oarlock::c_api;

namespace {

// The one C++ op type behind all ops that hosts register. Their names, arities and attributes are
// known only at run time, so it holds them as data.
struct HostOp {
  static constexpr std::string_view kName = "host";

  struct Definition {
    std::string name;
    Arity arity;
    oarlock_callback infer;
    void* user;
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

  static void Invoke(oarlock_callback callback, void* user, const AttributeList& attributes,
                     const std::vector<DLTensor>& inputs, std::vector<DLTensor>& outputs) {
    const oarlock_invocation invocation{sizeof(invocation), user,          attributes.head(),
                                        inputs.data(),      inputs.size(), outputs.data(),
                                        outputs.size()};
    const char* message = callback(&invocation);
    OARLOCK_ENFORCE(message == nullptr, message);
  }
};

// Prepares a kernel that passes row-major tensors to the host's callback.
Prepared Prepare(const oarlock_kernel& kernel, PrepareContext& p) {
  return Prepared(p).Run([kernel, attributes = std::make_shared<AttributeList>(
                                      p.op().attributes())](ExecutionContext& c) {
    std::vector<DLTensor> inputs(c.num_inputs());
    std::vector<DLTensor> outputs(c.num_outputs());
    for (int i = 0; i < c.num_inputs(); ++i) inputs[i] = ViewOf(c.input(i));
    for (int i = 0; i < c.num_outputs(); ++i) outputs[i] = ViewOf(c.output(i));
    HostOp::Invoke(kernel.run, kernel.user, *attributes, inputs, outputs);
    for (int i = 0; i < c.num_outputs(); ++i) internal::NormalizeBools(c.output(i));
  });
}

}  // namespace

oarlock_status oarlock_register_op(oarlock_context* context, const oarlock_op* op) {
  return Guard([&] {
    constexpr size_t kMaxOutputs = 1024;
    const std::string name = RequiredString(SizeChecked(op, "op").name, "name");
    OARLOCK_ENFORCE(name.find('.') != std::string::npos,
                    "the name of a host's op needs a dot, which ", internal::Quoted(name),
                    " lacks");
    OARLOCK_ENFORCE(op->min_inputs >= 1 && op->min_inputs <= op->max_inputs,
                    "min_inputs must be from 1 to max_inputs");
    OARLOCK_ENFORCE(op->num_outputs >= 1 && op->num_outputs <= kMaxOutputs,
                    "num_outputs must be from 1 to ", kMaxOutputs);
    const auto count = [](size_t n) { return static_cast<int>(std::min<size_t>(n, Arity::kAny)); };
    HostOp prototype{std::make_shared<HostOp::Definition>(
        name, Arity{count(op->min_inputs), count(op->max_inputs), count(op->num_outputs)},
        op->infer, op->user)};
    for (const auto& [key, value] : MapOf(op->attributes))
      prototype.fields.emplace(key, value.held());
    Required(context, "context").Extend([&](Registry& registry) { registry.AddOp(prototype); });
  });
}

oarlock_status oarlock_register_kernel(oarlock_context* context, const oarlock_kernel* kernel) {
  return Guard([&] {
    const std::string op = RequiredString(SizeChecked(kernel, "kernel").op, "op");
    OARLOCK_ENFORCE(kernel->run != nullptr, "'run' is NULL");
    Required(context, "context").Extend([&](Registry& registry) {
      OARLOCK_ENFORCE(registry.MakeOp(op).TryAs<HostOp>() != nullptr, internal::Quoted(op),
                      " is not a host's op");
      registry.AddKernel({op,
                          std::string(kNativeBackend),
                          "callback",
                          {FromDlpack(kernel->dtype)},
                          [copy = *kernel](PrepareContext& p) { return Prepare(copy, p); }});
    });
  });
}
