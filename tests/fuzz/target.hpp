#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "ring/support/random.hpp"

namespace gyre::fuzz {

// Code that reads bytes from outside the process.
struct Target {
  std::string_view name;

  // Takes any bytes, and aborts if a property does not hold. Returns whether they were valid input.
  bool (*run)(std::string_view input);

  // Makes an input that is most likely valid.
  std::string (*make_seed)(Random& random);

  // The same on every call.
  std::vector<std::string> seeds() const {
    Random random(1);
    std::vector<std::string> inputs(500);
    for (std::string& input : inputs) input = make_seed(random);
    return inputs;
  }
};

extern const Target kResp;
extern const Target kSession;
extern const Target kFrames;
extern const Target kStored;

inline constexpr std::array kTargets{&kResp, &kSession, &kFrames, &kStored};

// Consumes a byte that steers the target. An empty input gives 0.
inline unsigned take_byte(std::string_view& input) {
  if (input.empty()) return 0;
  const auto byte = static_cast<unsigned char>(input.front());
  input.remove_prefix(1);
  return byte;
}

}  // namespace gyre::fuzz
