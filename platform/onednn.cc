// Creates the oneDNN engine, and connects oneDNN's threads to Oarlock's. A host's oneDNN may be
// built for a thread pool, as ours is, or for OpenMP. Any other build keeps its own threads.

#include "oarlock/platform/onednn.h"

#include <absl/cleanup/cleanup.h>

#include <array>
#include <functional>
#include <future>

#include "oarlock/platform/cpu.h"
#include "oarlock/platform/error.h"
#include "oarlock/platform/parallel.h"

#if DNNL_VERSION_MAJOR < 3 || (DNNL_VERSION_MAJOR == 3 && DNNL_VERSION_MINOR < 6)
#error "Oarlock needs oneDNN 3.6 or later."
#endif
#if DNNL_CPU_RUNTIME == DNNL_RUNTIME_THREADPOOL
#include <dnnl_threadpool.hpp>
#elif DNNL_CPU_RUNTIME == DNNL_RUNTIME_OMP
#include <omp.h>
#endif

namespace oarlock::onednn {
namespace {

dnnl::engine MakeEngine() {
  using dnnl::cpu_isa;
  // These are oneDNN's names for the values of Isa, in order.
  constexpr std::array kCaps = {cpu_isa::sse41, cpu_isa::avx2, cpu_isa::avx2_vnni,
                                cpu_isa::avx512_core, cpu_isa::avx512_core_vnni};
  const Isa isa = oarlock::internal::MaxIsa();
  if (isa != Isa::kAll &&
      dnnl::set_max_cpu_isa(kCaps[static_cast<size_t>(isa)]) != dnnl::status::success) {
    Fail(ErrorCode::kInvalidOption, "max_isa is ", isa,
         ", but this process has already used oneDNN without that cap");
  }
  return {dnnl::engine::kind::cpu, 0};
}

#if DNNL_CPU_RUNTIME == DNNL_RUNTIME_THREADPOOL
// Runs oneDNN's parallel loops on the pool that ParallelFor uses. Each calling thread has its own
// adapter.
class PoolAdapter final : public dnnl::threadpool_interop::threadpool_iface {
 public:
  int get_num_threads() const override { return oarlock::internal::CurrentThreads(); }
  bool get_in_parallel() const override { return in_parallel_; }
  uint64_t get_flags() const override { return 0; }
#if DNNL_VERSION_MAJOR > 3 || DNNL_VERSION_MINOR >= 11
  void wait() override {}
#endif

  void parallel_for(int count, const std::function<void(int, int)>& task) override {
    // A single task does not count as a parallel region, because it may start parallel loops of its
    // own, as oneDNN's gemm convolution does.
    if (count == 1) return task(0, 1);
    in_parallel_ = true;
    const absl::Cleanup reset = [this] { in_parallel_ = false; };
    oarlock::internal::RunTasks(count, [&](int i) { task(i, count); });
  }

 private:
  bool in_parallel_ = false;
};
#endif

}  // namespace

const dnnl::engine& Engine() {
  static const dnnl::engine engine = MakeEngine();
#if DNNL_CPU_RUNTIME == DNNL_RUNTIME_THREADPOOL
  // oneDNN divides a primitive's work among threads when its descriptor is created. That always
  // needs the engine, so this is the place to pass on the current thread count.
  dnnl_threadpool_interop_set_max_concurrency(oarlock::internal::CurrentThreads());
#endif
  return engine;
}

bool internal::HasIsa(dnnl::cpu_isa isa) {
  Engine();  // Creating the engine applies the ISA cap.
  const auto wanted = static_cast<unsigned>(isa);
  return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & wanted) == wanted;
}

void internal::OnWholeTeam(FunctionRef<void()> work) {
#if DNNL_CPU_RUNTIME == DNNL_RUNTIME_OMP
  // A new thread has the settings of the environment, and belongs to no team.
  static const int most = std::async(std::launch::async, [] {
                            return omp_get_max_active_levels() > 0 ? omp_get_thread_limit() : 1;
                          }).get();
  const int threads = std::min(oarlock::internal::CurrentThreads(), most);
  const auto run = [&] {
    const absl::Cleanup restore = [count = omp_get_max_threads(), dynamic = omp_get_dynamic()] {
      omp_set_num_threads(count);
      omp_set_dynamic(dynamic);
    };
    omp_set_num_threads(threads);
    omp_set_dynamic(0);
    work();
  };
  const bool can_fork = omp_get_level() == 0 && omp_get_max_active_levels() > 0;
  threads == 1 || can_fork ? run() : std::async(std::launch::async, run).get();
#else
  work();
#endif
}

const dnnl::stream& Stream() {
#if DNNL_CPU_RUNTIME == DNNL_RUNTIME_THREADPOOL
  thread_local PoolAdapter pool;
  thread_local const dnnl::stream stream = dnnl::threadpool_interop::make_stream(Engine(), &pool);
#else
  thread_local const dnnl::stream stream(Engine());
#endif
  return stream;
}

}  // namespace oarlock::onednn
