#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "node/commands/budget.hpp"
#include "node/commands/command_operation.hpp"

namespace gyre {

// Runs BLPOP or a relative. It tries the pop on one partition after another, never on two at once.
// It then watches those that were empty, and tries each again when its watch ends.
class BlockingPop : public std::enable_shared_from_this<BlockingPop> {
 public:
  static constexpr std::size_t kMaxPartitions = 64;

  // The account's wake asks for a call to advance().
  BlockingPop(Backend& backend, Account& account, const Invocation& invocation);
  ~BlockingPop();
  BlockingPop(const BlockingPop&) = delete;
  BlockingPop& operator=(const BlockingPop&) = delete;

  // Gives the reply once there is one. Only if `may_wait` does it join a line for memory.
  std::optional<std::string> advance(bool may_wait);

  // It has found all its keys empty.
  bool is_waiting() const { return waiting_; }

  // Only a pop that has already run can still take effect.
  void cancel();

 private:
  class Pop;
  class Watch;

  // The command for some successive keys of one partition. Operations on other threads read it.
  struct Part {
    enum class State : std::uint8_t { to_try, to_watch, watched };

    std::shared_ptr<const Invocation> invocation;
    State state = State::to_try;
    unsigned quick_failures = 0;
    unsigned refused_pops = 0;  // In a row.
  };

  void split(const Invocation& whole);
  void add_part(const Invocation& whole, std::size_t begin, std::size_t end);
  void try_pop(std::size_t part, bool may_wait);
  void on_pop(std::size_t part, std::size_t wanted, Outcome outcome, std::string result);
  void on_watch(std::size_t part, Instant began, Outcome outcome, std::string_view result);
  void conclude(std::string reply);

  Backend& backend_;
  Account& account_;
  std::vector<Part> parts_;
  std::string timeout_reply_;
  Instant deadline_ = Instant::max();
  std::shared_ptr<std::atomic<bool>> cancelled_ = std::make_shared<std::atomic<bool>>(false);

  bool waiting_ = false;
  bool popping_ = false;
  ReplyRoom room_;  // For a pop that was refused memory.
  std::string reply_;
  std::size_t reply_bytes_ = 0;
};

}  // namespace gyre
