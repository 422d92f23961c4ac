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

// One argument of a primitive. Make it with the functions below.
struct Argument {
  // The members are for the framework's own use.
  enum class Kind : uint8_t { kInput, kOutput, kPacked, kViewed, kOwned, kTemporary };

  Kind kind;
  int index;
  int id;
  Layout layout;
  dnnl::memory::desc desc;
  Tensor owned;
  bool reshaped = false;
};

// The op's input `index`, wanted in `layout`, is the argument `id`, such as DNNL_ARG_SRC. It
// may also be a post-op's operand, scales or zero points. The primitive may see it under other
// dims, as long as it sees the same bytes. Under the same dims it must see the same layout.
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

// An input that the primitive reads through `desc`, which may cover a part of it or repeat it.
// Nothing checks that the descriptor fits the tensor.
inline Argument Viewed(int index, int id, const Layout& layout, const dnnl::memory::desc& desc) {
  return {Argument::Kind::kViewed, index, id, layout, desc};
}

// A tensor that the kernel keeps itself, such as scales that come from the op's attributes.
inline Argument Owned(int id, const Tensor& tensor) {
  return {.kind = Argument::Kind::kOwned, .id = id, .desc = Desc(tensor.desc()), .owned = tensor};
}

// An argument in scratch memory, such as a workspace or a result that nobody wants. It passes data
// from one primitive of a chain to a later one that names the same number. Temporaries are laid out
// in the order in which they are first named, and each starts on a cache line.
inline Argument Temporary(int number, int id) { return {Argument::Kind::kTemporary, number, id}; }

// Marks an argument that the primitive sees under dims of its own, such as those of the tensor's
// memory. Without the mark, Bind would report a mistake whenever those happen to equal the
// tensor's.
inline Argument Reshaped(Argument argument) {
  argument.reshaped = true;
  return argument;
}

// One of the primitives that a kernel runs in turn. Its descriptor is empty if oneDNN has refused.
struct Call {
  std::optional<dnnl::primitive_desc_base> pd;
  std::vector<Argument> arguments;
};

// Creates the primitives, and returns a kernel that runs them in order. It declines if a descriptor
// is empty, and throws if an argument does not fit its primitive.
Prepared BindChain(const PrepareContext& p, const std::vector<Call>& calls);

// oneDNN's sum post-op adds to what the output already holds. This makes output 0 start as a copy
// of `input`, which is wanted in the output's layout, or take that input's memory if it can.
Prepared Accumulating(Prepared prepared, int input);

namespace internal {

using namespace oarlock::internal;

// Returns whether the name is that of oneDNN's reference code, alone or inside another
// implementation.
bool IsReference(std::string_view implementation);

}  // namespace internal

// A handler derives from this. For a second kind of primitive, such as the forward one that a
// gradient needs, it calls Handler<Other>::Describe.
template <class Primitive>
class Handler {
 public:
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

  // Does the same as Describe, with attributes such as post-ops, scales and zero points.
  template <class... Args>
  static Description DescribeWith(const dnnl::primitive_attr& attributes, const Args&... args) {
    const Description pd = DescribeAnyCode(attributes, args...);
    return pd && !internal::IsReference(pd->impl_info_str()) ? pd : std::nullopt;
  }
  // This one also accepts oneDNN's reference code, which is many times slower.
  template <class... Args>
  static Description DescribeAnyCode(dnnl::primitive_attr attributes, const Args&... args) {
    internal::RequireHeadroom();
    // The scratchpad comes from the run's arena, because oneDNN's own ties a primitive to one
    // thread.
    attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
    Description pd;
    try {
      internal::OnWholeTeam([&] { pd.emplace(Engine(), args..., attributes, true); });
    } catch (const dnnl::error&) {
      // oneDNN throws for some arguments even though it was told to return an empty descriptor.
      return std::nullopt;
    }
    return *pd ? pd : std::nullopt;
  }

  // Moves on to the next implementation in oneDNN's list, for a problem that this one gets wrong.
  // The descriptor becomes empty if only reference code is left.
  static void SkipImplementation(Description& pd) {
    internal::OnWholeTeam([&] {
      if (!pd->next_impl() || internal::IsReference(pd->impl_info_str())) pd.reset();
    });
  }

  // Returns the kernel that runs the primitive on these arguments, or declines if `pd` is empty.
  static Prepared Bind(const PrepareContext& p, const Description& pd,
                       const std::vector<Argument>& arguments) {
    return BindChain(p, {{pd, arguments}});
  }
};

}  // namespace oarlock::onednn

#endif  // OARLOCK_KERNELS_ONEDNN_HANDLER_H_
