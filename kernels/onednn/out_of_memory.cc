// Implements the memory probe and the retry that protect oneDNN from failed allocations.

#include "oarlock/kernels/onednn/out_of_memory.h"

#include <sys/mman.h>

#include <future>
#include <system_error>

#include "oarlock/platform/error.h"
#include "oarlock/platform/onednn.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::onednn::internal {

using namespace oarlock::internal;

void RequireHeadroom() {
  // Each generated kernel maps 256 KiB, and a convolution may have several dozen.
  constexpr size_t kHeadroom = size_t{32} << 20;
  void* probe =
      mmap(nullptr, kHeadroom, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (probe == MAP_FAILED) FailOutOfMemory();
  munmap(probe, kHeadroom);
}

dnnl::primitive CreatePrimitive(const dnnl::primitive_desc_base& pd) {
  const auto make = [&pd] {
    dnnl::primitive primitive;
    OnWholeTeam([&] { primitive = dnnl::primitive(pd.get()); });
    return primitive;
  };
  try {
    return make();
  } catch (const dnnl::error&) {
    RequireHeadroom();
  }
  const auto create = [&make, threads = CurrentThreads()] {
    const ThreadScope scope(threads);
    Engine();  // This tells oneDNN the number of threads.
    return make();
  };
  try {
    return std::async(std::launch::async, create).get();
  } catch (const std::system_error&) {
    FailOutOfMemory();  // There was no room for the thread.
  } catch (const dnnl::error& error) {
    if (error.status == dnnl_out_of_memory) FailOutOfMemory();
    Fail(ErrorCode::kInternal, "oneDNN ", error.what(), " for ", pd.impl_info_str());
  }
}

}  // namespace oarlock::onednn::internal
