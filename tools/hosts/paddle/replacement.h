// Puts functions in the place of Paddle's own f32 kernels for the CPU.

#ifndef OARLOCK_TOOLS_HOSTS_PADDLE_REPLACEMENT_H_
#define OARLOCK_TOOLS_HOSTS_PADDLE_REPLACEMENT_H_

#include <paddle/phi/backends/cpu/cpu_context.h>
#include <paddle/phi/core/kernel_registry.h>

#include <algorithm>
#include <atomic>
#include <stdexcept>
#include <vector>

namespace oarlock::paddle_host {

// A string that can be the argument of a template.
template <size_t size>
struct Name {
  constexpr Name(const char (&given)[size]) { std::copy_n(given, size, text); }
  char text[size]{};
};

struct Replacement {
  const char* name;
  phi::Kernel ours;
  phi::Kernel original;
  // A program that Paddle has built keeps our kernel, and so must be told to pass its calls on.
  std::atomic<bool> enabled;
  std::atomic<int64_t> served;
  std::atomic<int64_t> declined;
};

// `function` has the signature of Paddle's kernel `name`. It declines a call by throwing
// std::runtime_error before it has written anything.
template <Name name, auto function>
struct Replace;

template <Name name, class... Arguments, void (*function)(const phi::CPUContext&, Arguments...)>
struct Replace<name, function> {
  static void Kernel(const phi::CPUContext& context, Arguments... arguments) {
    Replacement& self = *Get();
    try {
      if (self.enabled) {
        function(context, arguments...);
        ++self.served;
        return;
      }
    } catch (const std::runtime_error&) {
      ++self.declined;
    }
    self.original.GetVariadicKernelFn<void (*)(const phi::DeviceContext&, Arguments...)>()(
        context, arguments...);
  }

  static Replacement* Get() {
    using Calls = phi::KernelImpl<decltype(&Kernel), &Kernel>;
    static auto* const made = new Replacement{
        name.text, phi::Kernel(Calls::Compute, reinterpret_cast<void*>(&Calls::VariadicCompute))};
    return made;
  }
};

// kernels.cc lists them.
const std::vector<Replacement*>& Replacements();

}  // namespace oarlock::paddle_host

#endif  // OARLOCK_TOOLS_HOSTS_PADDLE_REPLACEMENT_H_
