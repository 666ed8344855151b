#pragma once

#include <cstdint>
#include <random>
#include <utility>

#include "ring/support/time.hpp"

namespace gyre {

// Seeded randomness that gives the same sequence with every standard library, which the standard
// distributions and std::shuffle do not. Not for secrets.
class Random {
 public:
  explicit Random(std::uint64_t seed) : engine_(seed) {}

  std::uint64_t next() { return engine_(); }

  // A number in [0, bound). `bound` must be positive.
  std::uint64_t below(std::uint64_t bound) { return next() % bound; }

  // A number in [0, 1).
  double fraction() { return static_cast<double>(next() >> 11U) * 0x1p-53; }

  bool chance(double probability) { return fraction() < probability; }

  Duration between(Duration least, Duration most) {
    return least + Duration(below(static_cast<std::uint64_t>((most - least).count()) + 1));
  }

  template <typename Items>
  auto& pick(Items& items) {
    return items[below(items.size())];
  }

  template <typename Items>
  void shuffle(Items& items) {
    for (auto left = items.size(); left > 1; --left) std::swap(items[left - 1], items[below(left)]);
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace gyre
