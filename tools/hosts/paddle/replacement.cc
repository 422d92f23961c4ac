// Swaps kernels in Paddle's registry. Python calls these functions.

#include "oarlock/tools/hosts/paddle/replacement.h"

#include "oarlock/tools/hosts/paddle/bridge.h"

namespace oarlock::paddle_host {

extern "C" void OarlockPaddleEnable(int32_t on) {
  const phi::KernelKey key(phi::Backend::CPU, phi::DataLayout::ALL_LAYOUT, phi::DataType::FLOAT32);
  for (Replacement* replacement : Replacements()) {
    phi::Kernel& registered =
        phi::KernelFactory::Instance().kernels().at(replacement->name).at(key);
    if (!replacement->original.IsValid()) {
      replacement->original = registered;
      *replacement->ours.mutable_args_def() = registered.args_def();
      replacement->ours.get_kerneltype_forvar_fn_ = registered.get_kerneltype_forvar_fn_;
    }
    registered = on != 0 ? replacement->ours : replacement->original;
    replacement->enabled = on != 0;
  }
  if (on == 0) ForgetWeights();
}

// Returns the name of a kernel and stores its counts of calls, or returns null past the last one.
extern "C" const char* OarlockPaddleCalls(size_t index, int64_t* served, int64_t* declined) {
  if (index >= Replacements().size()) return nullptr;
  *served = Replacements()[index]->served;
  *declined = Replacements()[index]->declined;
  return Replacements()[index]->name;
}

}  // namespace oarlock::paddle_host
