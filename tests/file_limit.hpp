#pragma once

#include <sys/resource.h>

#include "ring/support/invariant.hpp"

namespace gyre {

// Lowers this process's limit on open files while it lives.
class FileLimit {
 public:
  explicit FileLimit(rlim_t files) {
    getrlimit(RLIMIT_NOFILE, &usual_);
    const rlimit lowered{files, usual_.rlim_max};
    // Not REQUIRE, in which UBSan's own checks would need descriptors.
    INVARIANT(setrlimit(RLIMIT_NOFILE, &lowered) == 0);
  }
  ~FileLimit() { setrlimit(RLIMIT_NOFILE, &usual_); }

 private:
  rlimit usual_{};
};

}  // namespace gyre
