// Implements contexts, and the functions of the C interface that call a single op.

#include "oarlock/tools/hosts/c/context.h"

#include <absl/hash/hash.h>

#include <algorithm>
#include <string_view>
#include <utility>
#include <vector>

#include "oarlock/framework/graph/backward.h"
#include "oarlock/framework/graph/builder.h"
#include "oarlock/kernels/builtins.h"
#include "oarlock/platform/parallel.h"
#include "oarlock/platform/thread_pool.h"
#include "oarlock/tools/hosts/c/boundary.h"
#include "oarlock/tools/hosts/c/host_op.h"
#include "oarlock/tools/hosts/c/tensors.h"

using namespace oarlock;
using namespace oarlock::c_api;

// NOLINTNEXTLINE(readability-identifier-naming): the C interface names it.
struct oarlock_constant {
  Tensor tensor;
  std::weak_ptr<const Eager> eager;
};

namespace {

class HostAllocator final : public Allocator {
 public:
  explicit HostAllocator(const oarlock_allocator& host) : host_(host) {
    OARLOCK_ENFORCE(host.allocate != nullptr && host.release != nullptr,
                    "the allocator needs both its functions");
  }
  void* Allocate(size_t bytes, size_t alignment) override {
    return host_.allocate(host_.user, bytes, alignment);
  }
  void Free(void* memory, size_t bytes) noexcept override {
    host_.release(host_.user, memory, bytes);
  }

 private:
  oarlock_allocator host_;
};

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

void CallInto(const oarlock_context& context, const Op& op, const std::vector<Tensor>& inputs,
              const DLTensor* output) {
  Tensor target = BorrowOutput(Required(output, "output"));
  context.eager->CallManyInto(target, op, inputs);
}

}  // namespace

oarlock_context::OpInfo::OpInfo(const Registry& registry, std::string op)
    : name(std::move(op)), attributes(registry.MakeOp(name).attributes()) {
  const Op prototype = registry.MakeOp(name);
  const Arity arity = prototype.model().arity();
  const std::vector<Kernel>& kernels = registry.Kernels(name);
  std::vector<std::string_view> names;
  for (const Kernel& kernel : kernels) {
    if (std::ranges::count(names, kernel.backend) == 0) names.push_back(kernel.backend);
  }
  backends = internal::Join(names, ",");
  info = {sizeof(info),
          name.c_str(),
          static_cast<size_t>(arity.min_inputs),
          static_cast<size_t>(arity.max_inputs),
          static_cast<size_t>(arity.outputs),
          attributes.head(),
          kernels.empty() ? "" : kernels.back().name.c_str(),
          prototype.model().has_gradient() ? 1 : 0,
          backends.c_str()};
}

oarlock_context::oarlock_context(std::shared_ptr<const Registry> ops, const Options& settings)
    : registry(std::move(ops)),
      options(settings),
      uses_onednn(std::make_shared<std::atomic<bool>>(settings.use_onednn)),
      eager(std::make_shared<Eager>(registry, options)) {
  options.onednn_switch = [on = uses_onednn] { return on->load(); };
  Refresh();
}

void oarlock_context::Refresh() {
  *eager = Eager(registry, options);
  infos.clear();
  for (std::string& name : registry->OpNames()) infos.emplace_back(*registry, std::move(name));
}

void oarlock_context::Extend(FunctionRef<void(Registry&)> change) {
  const auto copy = std::make_shared<Registry>(*registry);
  change(*copy);
  registry = copy;
  Refresh();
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
    Options settings = ParseOptions(values);
    if (pool != nullptr)
      settings.thread_pool = std::make_shared<HostPool>(SizeChecked(pool, "pool"));
    result = new oarlock_context(DefaultRegistry(), settings);
  });
}

void oarlock_context_destroy(oarlock_context* context) {
  Guard([&] { delete context; });
}

oarlock_status oarlock_context_set_allocator(oarlock_context* context,
                                             const oarlock_allocator* allocator) {
  return Guard([&] {
    Required(context, "context").options.allocator =
        std::make_shared<HostAllocator>(SizeChecked(allocator, "allocator"));
    context->Refresh();
  });
}

oarlock_status oarlock_context_use_onednn(const oarlock_context* context, int32_t on) {
  return Guard([&] { *Required(context, "context").uses_onednn = on != 0; });
}

oarlock_status oarlock_register_op(oarlock_context* context, const oarlock_op* op) {
  return Guard([&] {
    Required(context, "context").Extend([&](Registry& registry) { AddHostOp(registry, op); });
  });
}

oarlock_status oarlock_register_kernel(oarlock_context* context, const oarlock_kernel* kernel) {
  return Guard([&] {
    Required(context, "context").Extend([&](Registry& registry) {
      AddHostKernel(registry, kernel);
    });
  });
}

oarlock_status oarlock_context_load_op_library(oarlock_context* context, const char* path) {
  return Guard([&] {
    Required(context, "context").Extend([&](Registry& registry) {
      LoadOpLibrary(RequiredString(path, "path"), registry, context->libraries);
    });
  });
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
  const oarlock_call_options none{sizeof(none)};
  return oarlock_call_with(context, &none, op, attributes, inputs, num_inputs, outputs,
                           num_outputs);
}

oarlock_status oarlock_constant_create(const oarlock_context* context, const DLTensor* tensor,
                                       oarlock_constant** constant) {
  return Guard([&] {
    oarlock_constant*& result = Required(constant, "constant");
    result = new oarlock_constant{Borrow(Required(tensor, "tensor")).AsConstant(),
                                  Required(context, "context").eager};
  });
}

void oarlock_constant_destroy(oarlock_constant* constant) {
  Guard([&] {
    const std::unique_ptr<oarlock_constant> owned(constant);
    if (const auto eager = owned ? owned->eager.lock() : nullptr) eager->Forget(owned->tensor);
  });
}

oarlock_status oarlock_fingerprint(const oarlock_context* context, const void* memory, size_t bytes,
                                   uint64_t* fingerprint) {
  return Guard([&] {
    constexpr size_t kPiece = size_t{1} << 16;
    const std::string_view all(
        RequiredSpan(static_cast<const char*>(memory), bytes, "memory").data(), bytes);
    uint64_t& result = Required(fingerprint, "fingerprint");
    Options options = Required(context, "context").options;
    if (options.threads == 0)
      options.threads =
          (options.thread_pool ? *options.thread_pool : internal::BuiltinPool()).threads();
    const internal::ThreadScope threads(options);
    std::vector<size_t> hashes((bytes + kPiece - 1) / kPiece);
    ParallelFor(std::ssize(hashes), 2, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i)
        hashes[i] = absl::HashOf(all.substr(i * kPiece, kPiece));
    });
    result = absl::HashOf(hashes);
  });
}

oarlock_status oarlock_call_with(const oarlock_context* context,
                                 const oarlock_call_options* options, const char* op,
                                 const oarlock_attribute* attributes, const DLTensor* inputs,
                                 size_t num_inputs, DLManagedTensorVersioned** outputs,
                                 size_t num_outputs) {
  return Guard([&] {
    const Op made = OpOf(context, op, attributes);
    const oarlock_call_options& given = SizeChecked(options, "options");
    std::vector<Tensor> tensors = Borrow(inputs, num_inputs);
    for (size_t i = 0; given.constants != nullptr && i < num_inputs; ++i) {
      if (given.constants[i] == nullptr) continue;
      OARLOCK_ENFORCE(given.constants[i]->eager.lock() == context->eager, "constant ", i,
                      " comes from another context");
      tensors[i] = given.constants[i]->tensor;
    }
    if (given.target != nullptr) return CallInto(*context, made, tensors, given.target);
    CheckOutputCount(outputs, num_outputs, made.model().arity().outputs);
    ExportTensors(context->eager->CallMany(made, tensors), outputs);
  });
}

oarlock_status oarlock_infer(const oarlock_context* context, const char* op,
                             const oarlock_attribute* attributes, const DLTensor* inputs,
                             size_t num_inputs, DLManagedTensorVersioned** outputs,
                             size_t num_outputs) {
  return Guard([&] {
    const Op made = OpOf(context, op, attributes);
    CheckOutputCount(outputs, num_outputs, made.model().arity().outputs);
    internal::GraphBuilder builder(*context->registry, context->options);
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
    CallInto(*context, made, Borrow(inputs, num_inputs), output);
  });
}

oarlock_status oarlock_gradient_into(const oarlock_context* context, const char* op,
                                     const oarlock_attribute* attributes, const DLTensor* inputs,
                                     size_t num_inputs, size_t of, const DLTensor* gradient) {
  return Guard([&] {
    const Gradients made{OpOf(context, op, attributes), {static_cast<int64_t>(of)}};
    CallInto(*context, made, Borrow(inputs, num_inputs), gradient);
  });
}
