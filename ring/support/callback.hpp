#pragma once

#include <absl/functional/any_invocable.h>

namespace gyre {

template <typename... Args>
using Callback = absl::AnyInvocable<void(Args...)>;

using Task = Callback<>;

}  // namespace gyre
