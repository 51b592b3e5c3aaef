#pragma once

#include <type_traits>
#include <utility>

namespace supd {

template <typename Signature>
class FunctionRef;

// A parameter for a callback that is not kept. Unlike std::function it owns nothing, so the program holds no
// code to copy and destroy each lambda. C++26 has it as std::function_ref.
template <typename Return, typename... Args>
class FunctionRef<Return(Args...)> {
public:
    template <typename Callable>
    requires std::is_invocable_r_v<Return, const Callable&, Args...> FunctionRef(const Callable& callable)
        : callable_(&callable), call_([](const void* erased, Args... args) -> Return {
              return (*static_cast<const Callable*>(erased))(std::forward<Args>(args)...);
          }) {}

    Return operator()(Args... args) const { return call_(callable_, std::forward<Args>(args)...); }

private:
    const void* callable_;
    Return (*call_)(const void*, Args...);
};

}  // namespace supd
