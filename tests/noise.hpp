#pragma once

#include <string>

#include "ring/support/random.hpp"

namespace gyre {

inline std::string noise(Random& random, std::size_t size) {
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random.next());
  return bytes;
}

}  // namespace gyre
