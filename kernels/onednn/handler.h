// Defines Handler, the base of every oneDNN kernel. A handler describes a primitive and says which
// tensor is which argument. The base owns the scratchpad, the memory objects and the execution.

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
  // The members are for the framework's own use. kAttribute (an input) and kOwned (the tensor
  // `owned`) serve post-ops, scales and zero points, and are described by `desc` instead of by the
  // primitive.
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

// The op's output `index`, given in `layout`, is the argument `id`, such as DNNL_ARG_DST.
inline Argument Out(int index, int id, const Layout& layout) {
  return {Argument::Kind::kOutput, index, id, layout};
}

// An input whose format the primitive chooses. `desc` describes the input as it lies in `layout`,
// and it is reordered from that to the primitive's format: once if it is constant, or on each call.
inline Argument Packed(int index, int id, const Layout& layout, const dnnl::memory::desc& desc) {
  return {Argument::Kind::kPacked, index, id, layout, desc};
}

namespace internal {

using namespace oarlock::internal;

// Returns whether the name is that of oneDNN's reference code, alone or inside another
// implementation.
bool IsReference(std::string_view implementation);

// An argument in scratch memory, which passes data from one primitive of a kernel to a later one
// that names the same number. Temporaries are laid out in the order in which they are first named,
// and each starts on a cache line.
inline Argument Temporary(int number, int id) { return {Argument::Kind::kTemporary, number, id}; }

// Marks an argument that the primitive sees under other dims and in a layout of its own. Without
// the mark, Bind would report a mistake whenever those dims happen to equal the tensor's.
inline Argument Reshaped(Argument argument) {
  argument.reshaped = true;
  return argument;
}

// One of the primitives that a kernel runs in turn.
struct Call {
  dnnl::primitive_desc_base pd;
  std::vector<Argument> arguments;
};

// Creates the primitives, and returns a kernel that runs them in order.
Prepared Bind(const PrepareContext& p, const std::vector<Call>& calls);

}  // namespace internal

template <class Primitive>
class Handler {
 protected:
  using Description = std::optional<typename Primitive::primitive_desc>;

  static constexpr auto kInference = dnnl::prop_kind::forward_inference;
  static constexpr auto kTraining = dnnl::prop_kind::forward_training;

  // Returns the primitive descriptor. `args` are its constructor's arguments between the engine and
  // the attributes. The result is empty if oneDNN refuses the problem or has only reference code
  // for it.
  template <class... Args>
  static Description Describe(const Args&... args) {
    return DescribeWith(dnnl::primitive_attr(), args...);
  }

  // Does the same as Describe, with attributes such as post-ops.
  template <class... Args>
  static Description DescribeWith(const dnnl::primitive_attr& attributes, const Args&... args) {
    const Description pd = DescribeAnyCode(attributes, args...);
    return pd && !internal::IsReference(pd->impl_info_str()) ? pd : std::nullopt;
  }
  // This is for the built-in handlers. It also accepts oneDNN's reference code, which is many times
  // slower.
  template <class... Args>
  static Description DescribeAnyCode(dnnl::primitive_attr attributes, const Args&... args) {
    internal::RequireHeadroom();
    // The scratchpad comes from the run's arena, because oneDNN's own ties a primitive to one
    // thread.
    attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
    try {
      typename Primitive::primitive_desc pd(Engine(), args..., attributes, true);
      if (pd) return pd;
    } catch (const dnnl::error&) {
      // oneDNN throws for some arguments even though it was told to return an empty descriptor.
      return std::nullopt;
    }
    return std::nullopt;
  }

  // Returns the kernel that runs the primitive on these arguments, or declines if `pd` is empty.
  static Prepared Bind(const PrepareContext& p, const Description& pd,
                       const std::vector<Argument>& arguments) {
    if (!pd) return Decline("oneDNN has no optimised code for ", internal::Join(p.inputs()));
    return internal::Bind(p, {{*pd, arguments}});
  }
};

namespace internal {

// Makes Describe and Bind public, for a free function or for a handler that needs a second kind of
// primitive, such as the forward primitive of a gradient.
template <class Primitive>
struct Helper : Handler<Primitive> {
  using Handler<Primitive>::Bind;
  using Handler<Primitive>::Describe;
};

}  // namespace internal
}  // namespace oarlock::onednn

#endif  // OARLOCK_KERNELS_ONEDNN_HANDLER_H_
