#pragma once

#include <algorithm>
#include <cstddef>
#include <thread>

#include "ring/support/time.hpp"

namespace gyre {

// Before each bulk write. LevelDB stops all writes at twelve level-0 files, and its own brake, a
// millisecond for each write, is not felt by large ones.
inline Duration bulk_write_pause(int level0_files) {
  constexpr int kUsualFiles = 6;
  return std::max(level0_files - kUsualFiles, 0) * 20ms;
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
