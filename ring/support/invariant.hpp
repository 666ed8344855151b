#pragma once

namespace gyre {

[[noreturn]] void invariant_broken(const char* condition, const char* file, int line);

}  // namespace gyre

// Stops the process on a bug of our own, in release builds too. Never for bad input.
#define INVARIANT(condition) \
  ((condition) ? void() : ::gyre::invariant_broken(#condition, __FILE__, __LINE__))
