#pragma once

#include "node/commands/page_size.hpp"

namespace gyre {

// Changes the size of pages while it lives.
struct SmallPages {
  explicit SmallPages(std::size_t bytes) { set_page_bytes_for_tests(bytes); }
  ~SmallPages() { set_page_bytes_for_tests(kUsualTreePageBytes); }
  SmallPages(const SmallPages&) = delete;
  SmallPages& operator=(const SmallPages&) = delete;
};

}  // namespace gyre
