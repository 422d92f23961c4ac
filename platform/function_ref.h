// FunctionRef, a non-owning reference to a callable.

#ifndef OARLOCK_PLATFORM_FUNCTION_REF_H_
#define OARLOCK_PLATFORM_FUNCTION_REF_H_

#include <type_traits>
#include <utility>

namespace oarlock {

template <class Signature>
class FunctionRef;

// Unlike std::function, this never allocates. It must not outlive the callable, so it is meant for
// function parameters.
template <class Result, class... Args>
class FunctionRef<Result(Args...)> {
 public:
  template <class F>
    requires std::is_invocable_r_v<Result, const F&, Args...>
  FunctionRef(const F& callable)
      : callable_(&callable), call_([](const void* f, Args... args) -> Result {
          return (*static_cast<const F*>(f))(std::forward<Args>(args)...);
        }) {}

  Result operator()(Args... args) const { return call_(callable_, std::forward<Args>(args)...); }

 private:
  const void* callable_;
  Result (*call_)(const void*, Args...);
};

}  // namespace oarlock

#endif  // OARLOCK_PLATFORM_FUNCTION_REF_H_
