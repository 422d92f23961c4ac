// The base of every oneDNN kernel. A handler describes a primitive and says which tensor is which
// argument; the base owns the scratchpad, the memory objects and the execution.

#ifndef OARLOCK_KERNELS_ONEDNN_HANDLER_H_
#define OARLOCK_KERNELS_ONEDNN_HANDLER_H_

#include <cstdint>
#include <dnnl.hpp>
#include <optional>
#include <string_view>
#include <vector>

#include "oarlock/framework/core/kernel.h"
#include "oarlock/framework/core/registry.h"
#include "oarlock/kernels/onednn/desc.h"
#include "oarlock/kernels/onednn/out_of_memory.h"
#include "oarlock/platform/onednn.h"

namespace oarlock::onednn {

// One argument of a primitive. Make it with In, Out or Packed.
struct Argument {
  // For the framework. kAttribute and kOwned are for post-ops, scales and zero points, and bring
  // their `desc`.
  enum class Kind : uint8_t { kInput, kOutput, kPacked, kAttribute, kOwned, kTemporary };

  Kind kind;
  int index;
  int id;
  Layout layout;
  dnnl::memory::desc desc;
  Tensor owned;
  bool reshaped = false;
};

// The op's input `index`, wanted in `layout`, is the argument `id`, such as DNNL_ARG_SRC. The
// primitive may see it under other dims, as long as it sees the same bytes.
inline Argument In(int index, int id, const Layout& layout) {
  return {Argument::Kind::kInput, index, id, layout};
}

inline Argument Out(int index, int id, const Layout& layout) {
  return {Argument::Kind::kOutput, index, id, layout};
}

// An input for which the primitive chose the format. In `layout`, it is what `desc` describes.
inline Argument Packed(int index, int id, const Layout& layout, const dnnl::memory::desc& desc) {
  return {Argument::Kind::kPacked, index, id, layout, desc};
}

namespace internal {

using namespace oarlock::internal;

// Whether the name is that of reference code, alone or inside another implementation.
bool IsReference(std::string_view implementation);

// Scratch memory that goes from one primitive of a kernel to a later one, under this number.
// Temporaries lie in the order in which they are first named, each on a cache line of its own.
inline Argument Temporary(int number, int id) { return {Argument::Kind::kTemporary, number, id}; }

// The primitive sees the tensor under other dims and in a layout of its own. Bind cannot tell that
// from a mistake when the dims happen to be the same numbers.
inline Argument Reshaped(Argument argument) {
  argument.reshaped = true;
  return argument;
}

// One of the primitives that a kernel runs in turn.
struct Call {
  dnnl::primitive_desc_base pd;
  std::vector<Argument> arguments;
};

Prepared Bind(const PrepareContext& p, const std::vector<Call>& calls);

}  // namespace internal

template <class Primitive>
class Handler {
 protected:
  using Description = std::optional<typename Primitive::primitive_desc>;

  static constexpr auto kInference = dnnl::prop_kind::forward_inference;
  static constexpr auto kTraining = dnnl::prop_kind::forward_training;

  // The primitive descriptor for the constructor's arguments between the engine and the attributes.
  // There is none if oneDNN refuses the problem or has only reference code for it.
  template <class... Args>
  static Description Describe(const Args&... args) {
    return DescribeWith(dnnl::primitive_attr(), args...);
  }

  template <class... Args>
  static Description DescribeWith(const dnnl::primitive_attr& attributes, const Args&... args) {
    const Description pd = DescribeAnyCode(attributes, args...);
    return pd && !internal::IsReference(pd->impl_info_str()) ? pd : std::nullopt;
  }
  // For the framework. This also accepts oneDNN's reference code, which is many times slower.
  template <class... Args>
  static Description DescribeAnyCode(dnnl::primitive_attr attributes, const Args&... args) {
    internal::RequireHeadroom();
    // The library's own scratchpad ties a primitive to one thread.
    attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
    try {
      typename Primitive::primitive_desc pd(Engine(), args..., attributes, true);
      if (pd) return pd;
    } catch (const dnnl::error&) {
      return std::nullopt;  // Some arguments are refused even where an empty result is allowed.
    }
    return std::nullopt;
  }

  // Declines if there is no description.
  static Prepared Bind(const PrepareContext& p, const Description& pd,
                       const std::vector<Argument>& arguments) {
    if (!pd) return Decline("oneDNN has no optimised code for ", internal::Join(p.inputs()));
    return internal::Bind(p, {{*pd, arguments}});
  }
};

namespace internal {

// For a handler that needs a second primitive, such as the forward one of a gradient.
template <class Primitive>
struct Helper : Handler<Primitive> {
  using Handler<Primitive>::Describe;
};

}  // namespace internal
}  // namespace oarlock::onednn

#endif  // OARLOCK_KERNELS_ONEDNN_HANDLER_H_
