#pragma once

#include <atomic>
#include <cstddef>

namespace gyre {

inline constexpr std::size_t kUsualTreePageBytes = 2048;

namespace detail {
inline std::atomic<std::size_t> page_bytes = kUsualTreePageBytes;
}

// The size past which a page of a collection is split. Larger pages make trees lower, and each
// write heavier.
inline std::size_t page_bytes() {
  return detail::page_bytes.load(std::memory_order_relaxed);
}

// For the whole process. What was stored under another size stays readable.
inline void set_page_bytes_for_tests(std::size_t bytes) {
  detail::page_bytes = bytes;
}

}  // namespace gyre
