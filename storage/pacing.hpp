#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <thread>

#include "ring/support/time.hpp"

// When writes outrun compaction, these brakes slow them smoothly. Without them writes run at full
// speed into a limit, and then stop for seconds.
namespace gyre {

// Before appending `bytes` to a journal that holds `debt` bytes which the tables lack. The rate
// halves with each step of debt, so it settles at whatever the tables take.
inline Duration append_pause(std::size_t bytes, double debt) {
  constexpr double kMiB = 1 << 20;
  constexpr double kFreeDebt = 80 * kMiB;
  constexpr double kStep = 20 * kMiB;
  constexpr double kFirstBytesPerMicrosecond = 256;
  if (debt < kFreeDebt) return {};
  const double rate = kFirstBytesPerMicrosecond * std::exp2((kFreeDebt - debt) / kStep);
  return Duration(std::llround(std::min(static_cast<double>(bytes) / rate, 500'000.0)));
}

// After each bulk write. LevelDB stops all writes at twelve level-0 files, and its own brake, a
// millisecond for each write, is not felt by large ones.
inline Duration bulk_write_pause(int level0_files) {
  constexpr int kUsualFiles = 6;
  return std::max(level0_files - kUsualFiles, 0) * 50ms;
}

// Bulk work offers its core to others this often. Else, when all cores are busy, a command's
// threads wait out whole time slices behind it.
class Courtesy {
 public:
  static constexpr std::size_t kBytesPerTurn = std::size_t{64} << 10U;

  void count(std::size_t bytes) {
    bytes_ += bytes;
    if (bytes_ < kBytesPerTurn) return;
    bytes_ = 0;
    std::this_thread::yield();
  }

 private:
  std::size_t bytes_ = 0;
};

}  // namespace gyre
