#pragma once

#include <string>

#include "tests/catch.hpp"

namespace gyre {

// Matches text that contains `part`. Catch2 2 and 3 name this differently.
inline auto mentions(const std::string& part) {
#if GYRE_CATCH_MAJOR >= 3
  return Catch::Matchers::ContainsSubstring(part);
#else
  return Catch::Matchers::Contains(part);
#endif
}

}  // namespace gyre
