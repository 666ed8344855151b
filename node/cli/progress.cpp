#include "node/cli/progress.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <utility>

#include "ring/support/time.hpp"

namespace gyre {
namespace {

constexpr std::size_t kBarWidth = 20;
constexpr auto kLineInterval = 5s;

std::string bar(const Json& transfer) {
  const double done = std::clamp(transfer.at("progress").get<double>(), 0.0, 1.0);
  const auto filled = static_cast<std::size_t>(done * kBarWidth);
  return fmt::format("[{:.<{}}] ", std::string(filled, '#'), kBarWidth);
}

}  // namespace

void ProgressLine::show(const std::string& text) {
  if (!console_.err_is_terminal || std::exchange(shown_, text) == text) return;
  // With wrapping off, since a line that has wrapped can no longer be rewritten.
  console_.err << "\r\x1b[K" << (text.empty() ? "" : "\x1b[?7l" + text + "\x1b[?7h") << std::flush;
}

std::string transfer_text(const Json& transfer) {
  std::string text = fmt::format("{}, {}, {}/s", percent(transfer.at("progress")),
                                 size_text(transfer.at("received_bytes")),
                                 size_text(transfer.at("bytes_per_second")));
  if (!transfer.at("stall").get<std::string>().empty()) return text + ", stalled";
  if (const Json& left = transfer.at("seconds_left"); !left.is_null()) {
    text += fmt::format(", {} left", duration_text(left));
  }
  return text + (transfer.at("backing_off").get<bool>() ? ", yielding to clients" : "");
}

void ChangeProgress::show(const Json& change) {
  const bool running = !change.is_null() && change.at("running").get<bool>();
  const std::string stall = change.is_null() ? "" : change.at("stall").get<std::string>();
  const auto now = std::chrono::steady_clock::now();
  if (stall.empty()) stall_.clear();
  // A cause may count down, and so differ each second.
  if (stall != stall_ && (stall_.empty() || now >= next_stall_line_)) {
    stall_ = stall;
    next_stall_line_ = now + kLineInterval;
    line_.show("");
    console_.err << "Stalled: " << printable(stall) << std::endl;
  }

  const std::string text = running ? transfer_text(change) : "Waiting for the change to start";
  if (console_.err_is_terminal) return line_.show(running ? bar(change) + text : text);
  if (std::exchange(running_, running) == running && now < next_plain_line_) return;
  next_plain_line_ = now + kLineInterval;
  console_.err << (running ? "Ring change: " : "") << text << std::endl;
}

}  // namespace gyre
