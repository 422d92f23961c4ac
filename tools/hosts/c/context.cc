// Implements contexts, and the functions of the C interface that call a single op.

#include "oarlock/tools/hosts/c/context.h"

#include <utility>
#include <vector>

#include "oarlock/framework/graph/backward.h"
#include "oarlock/framework/graph/builder.h"
#include "oarlock/kernels/builtins.h"
#include "oarlock/platform/thread_pool.h"
#include "oarlock/tools/hosts/c/boundary.h"
#include "oarlock/tools/hosts/c/tensors.h"

using namespace oarlock;
using namespace oarlock::c_api;

namespace {

// Adapts a host's oarlock_thread_pool to the library's ThreadPool.
class HostPool final : public ThreadPool {
 public:
  explicit HostPool(const oarlock_thread_pool& pool) : pool_(pool) {
    OARLOCK_ENFORCE(pool.run != nullptr, "the pool's 'run' is NULL");
    OARLOCK_ENFORCE(pool.threads >= 0, "the pool's 'threads' is ", pool.threads);
  }

  int threads() const override {
    return pool_.threads > 0 ? pool_.threads : internal::BuiltinPool().threads();
  }

  void Run(int count, FunctionRef<void(int)> task) override {
    const auto one = [](void* data, int32_t i) {
      (*static_cast<FunctionRef<void(int)>*>(data))(i);
    };
    pool_.run(pool_.user, count, one, &task);
  }

 private:
  oarlock_thread_pool pool_;
};

Op OpOf(const oarlock_context* context, const char* op, const oarlock_attribute* attributes) {
  return Required(context, "context").registry->MakeOp(RequiredString(op, "op"), MapOf(attributes));
}

void CallInto(const oarlock_context& context, const Op& op, const DLTensor* inputs,
              size_t num_inputs, const DLTensor* output) {
  Tensor target = BorrowOutput(Required(output, "output"));
  context.eager.CallManyInto(target, op, Borrow(inputs, num_inputs));
}

}  // namespace

oarlock_context::OpInfo::OpInfo(const Registry& registry, std::string op)
    : name(std::move(op)), attributes(registry.MakeOp(name).attributes()) {
  const Op prototype = registry.MakeOp(name);
  const Arity arity = prototype.model().arity();
  const std::vector<Kernel>& kernels = registry.Kernels(name);
  info = {sizeof(info),
          name.c_str(),
          static_cast<size_t>(arity.min_inputs),
          static_cast<size_t>(arity.max_inputs),
          static_cast<size_t>(arity.outputs),
          attributes.head(),
          kernels.empty() ? "" : kernels.back().name.c_str(),
          prototype.model().has_gradient() ? 1 : 0};
}

oarlock_context::oarlock_context(std::shared_ptr<const Registry> ops, const Options& settings)
    : registry(std::move(ops)), options(settings), eager(registry, options) {
  for (std::string& name : registry->OpNames()) infos.emplace_back(*registry, std::move(name));
}

void oarlock_context::Extend(FunctionRef<void(Registry&)> change) {
  const auto copy = std::make_shared<Registry>(*registry);
  change(*copy);
  *this = oarlock_context(copy, options);
}

oarlock_status oarlock_context_create(const oarlock_attribute* options, oarlock_context** context) {
  return oarlock_context_create_with_pool(options, nullptr, context);
}

oarlock_status oarlock_context_create_with_pool(const oarlock_attribute* options,
                                                const oarlock_thread_pool* pool,
                                                oarlock_context** context) {
  return Guard([&] {
    oarlock_context*& result = Required(context, "context");
    // The options are parsed as text, as flags are. gflags cannot do it, since its values are
    // global.
    std::map<std::string, std::string> values;
    for (const auto& [name, value] : MapOf(options)) {
      const auto* text = std::get_if<std::string>(&value.held());
      values[name] = text != nullptr ? *text : ToString(value);
    }
    Options settings = internal::ParseOptions(values);
    if (pool != nullptr)
      settings.thread_pool = std::make_shared<HostPool>(SizeChecked(pool, "pool"));
    result = new oarlock_context(DefaultRegistry(), settings);
  });
}

void oarlock_context_destroy(oarlock_context* context) {
  Guard([&] { delete context; });
}

const oarlock_op_info* oarlock_context_op(const oarlock_context* context, size_t index) {
  return context != nullptr && index < context->infos.size() ? &context->infos[index].info
                                                             : nullptr;
}

oarlock_status oarlock_rest_threads(const oarlock_context* context) {
  return Guard([&] {
    Required(context, "context");
    internal::RestThreads();
  });
}

oarlock_status oarlock_call(const oarlock_context* context, const char* op,
                            const oarlock_attribute* attributes, const DLTensor* inputs,
                            size_t num_inputs, DLManagedTensorVersioned** outputs,
                            size_t num_outputs) {
  return Guard([&] {
    const Op made = OpOf(context, op, attributes);
    CheckOutputCount(outputs, num_outputs, made.model().arity().outputs);
    ExportTensors(context->eager.CallMany(made, Borrow(inputs, num_inputs)), outputs);
  });
}

oarlock_status oarlock_infer(const oarlock_context* context, const char* op,
                             const oarlock_attribute* attributes, const DLTensor* inputs,
                             size_t num_inputs, DLManagedTensorVersioned** outputs,
                             size_t num_outputs) {
  return Guard([&] {
    const Op made = OpOf(context, op, attributes);
    CheckOutputCount(outputs, num_outputs, made.model().arity().outputs);
    internal::GraphBuilder builder(*context->registry, context->options.max_tensor_bytes);
    const internal::Graph& graph = builder.graph();
    for (const DLTensor& input : RequiredSpan(inputs, num_inputs, "inputs"))
      builder.AddInput(Placeholder(TypeOf(input)), "input");
    std::vector<Tensor> results;
    try {
      for (const Value output : builder.Add(made, graph.inputs(), "result"))
        results.push_back(Placeholder(graph[output].type));
    } catch (const internal::ValueNeeded&) {
      Fail(ErrorCode::kUnsupported, "the shape of the result of ", op, " depends on the data");
    }
    ExportTensors(std::move(results), outputs);
  });
}

oarlock_status oarlock_call_into(const oarlock_context* context, const char* op,
                                 const oarlock_attribute* attributes, const DLTensor* inputs,
                                 size_t num_inputs, const DLTensor* output) {
  return Guard([&] {
    const Op made = OpOf(context, op, attributes);
    CallInto(*context, made, inputs, num_inputs, output);
  });
}

oarlock_status oarlock_gradient_into(const oarlock_context* context, const char* op,
                                     const oarlock_attribute* attributes, const DLTensor* inputs,
                                     size_t num_inputs, size_t of, const DLTensor* gradient) {
  return Guard([&] {
    const Gradients made{OpOf(context, op, attributes), {static_cast<int64_t>(of)}};
    CallInto(*context, made, inputs, num_inputs, gradient);
  });
}
