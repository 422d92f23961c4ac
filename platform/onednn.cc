#include "oarlock/platform/onednn.h"

#include <array>

#include "oarlock/platform/cpu.h"
#include "oarlock/platform/error.h"

namespace oarlock::onednn {
namespace {

dnnl::engine MakeEngine() {
  using dnnl::cpu_isa;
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

}  // namespace

const dnnl::engine& Engine() {
  static const dnnl::engine engine = MakeEngine();
  return engine;
}

bool internal::HasIsa(dnnl::cpu_isa isa) {
  Engine();  // It applies the cap.
  const auto wanted = static_cast<unsigned>(isa);
  return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & wanted) == wanted;
}

const dnnl::stream& Stream() {
  thread_local const dnnl::stream stream(Engine());
  return stream;
}

}  // namespace oarlock::onednn
