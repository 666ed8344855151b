#pragma once

#include <xxhash.h>

#include <cmath>
#include <cstdint>

namespace gyre::bench {

// YCSB's scrambled Zipfian distribution: ten billion ranks with the exponent 0.99, hashed onto the
// keys. So the hottest key draws 3.8% of the operations however many keys there are.
//
// Ranks come from the closed form of Gray et al., which is exact for the first two.
class Zipfian {
 public:
  // Maps a uniform `fraction` in [0, 1) to a rank, of which 0 is the likeliest.
  std::uint64_t rank(double fraction) const {
    if (fraction * kTotalWeight < 1) return 0;
    if (fraction * kTotalWeight < weight_of_two_) return 1;
    return static_cast<std::uint64_t>(kRanks *
                                      std::pow(1 - eta_ * (1 - fraction), 1 / (1 - kExponent)));
  }

  std::uint64_t key(double fraction, std::uint64_t keys) const {
    const auto drawn = rank(fraction);
    return XXH3_64bits(&drawn, sizeof drawn) % keys;
  }

 private:
  static constexpr double kExponent = 0.99;
  static constexpr double kRanks = 1e10;
  static constexpr double kTotalWeight = 26.46902820178302;  // The sum of n^-0.99 up to kRanks.

  double weight_of_two_ = 1 + std::pow(2, -kExponent);
  double eta_ = (1 - std::pow(2 / kRanks, 1 - kExponent)) / (1 - weight_of_two_ / kTotalWeight);
};

}  // namespace gyre::bench
