#pragma once

#include <chrono>
#include <string>

#include "node/cli/console.hpp"
#include "node/cli/layout.hpp"

namespace gyre {

// A line that is rewritten in place on a terminal and wiped at the end. Elsewhere, nothing.
class ProgressLine {
 public:
  explicit ProgressLine(const Console& console) : console_(console) {}
  ~ProgressLine() { show(""); }
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;

  void show(const std::string& text);

 private:
  const Console& console_;
  std::string shown_;
};

// One line, without its end, on the "change" of `status` or the "handoff" of `netstats`.
std::string transfer_text(const Json& transfer);

// Shows a ring change on standard error: as a bar on a terminal, else as a line now and then. The
// cause of a stall gets a line of its own, which stays.
class ChangeProgress {
 public:
  explicit ChangeProgress(const Console& console) : console_(console), line_(console) {}

  // Takes the "change" of `status`.
  void show(const Json& change);

 private:
  const Console& console_;
  ProgressLine line_;
  std::string stall_;
  bool running_ = false;
  std::chrono::steady_clock::time_point next_plain_line_;
  std::chrono::steady_clock::time_point next_stall_line_;
};

}  // namespace gyre
