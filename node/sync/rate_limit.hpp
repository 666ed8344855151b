#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "node/runtime/runtime.hpp"

namespace gyre {

// Keeps bytes to a rate. Work may begin whenever nothing is owed, and then owes its size, so no
// piece is too large ever to go.
class RateLimit {
 public:
  explicit RateLimit(const Runtime& runtime) : runtime_(runtime) {}

  // Zero for no limit. What was owed stays so, but for no longer than it would have.
  void set(std::uint64_t bytes_per_second) {
    const auto rate = static_cast<double>(bytes_per_second);
    add(0);
    if (rate < rate_) balance_ *= rate / rate_;
    rate_ = rate;
  }

  void charge(std::size_t bytes) { add(-static_cast<double>(bytes)); }

  // For work that was charged before its size was known.
  void settle(std::size_t charged, std::size_t bytes) {
    add(static_cast<double>(charged) - static_cast<double>(bytes));
  }

  // Until nothing is owed.
  Duration wait() {
    add(0);
    return balance_ < 0 ? time_for(static_cast<std::size_t>(-balance_) + 1) : Duration();
  }

  Duration time_for(std::size_t bytes) const {
    if (rate_ == 0) return {};
    return std::chrono::ceil<Duration>(Seconds(static_cast<double>(bytes) / rate_));
  }

 private:
  using Seconds = std::chrono::duration<double>;

  // So much time that went unused may be made up for.
  static constexpr Seconds kBurst = 50ms;

  void add(double bytes) {
    const Instant now = runtime_.now();
    const double earned = rate_ * Seconds(now - std::exchange(updated_, now)).count();
    const double most = rate_ * kBurst.count();
    balance_ = rate_ == 0 ? 0 : std::min(std::min(balance_ + earned, most) + bytes, most);
  }

  const Runtime& runtime_;
  double rate_ = 0;
  double balance_ = 0;
  Instant updated_ = runtime_.now();
};

}  // namespace gyre
