#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "node/commands/budget.hpp"
#include "node/commands/command_operation.hpp"

namespace gyre {

// Runs a command over several partitions as one operation on each. It is not atomic. After a
// failure it starts no more, and waits for those in flight to learn whether any took effect.
class FanOut : public std::enable_shared_from_this<FanOut> {
 public:
  static constexpr std::size_t kWindow = 256;

  // The account's wake asks for a call to advance().
  FanOut(Backend& backend, Account& account, Invocation invocation);
  ~FanOut();
  FanOut(const FanOut&) = delete;
  FanOut& operator=(const FanOut&) = delete;

  // Submits what the window allows. Gives the reply once there is one. Only if `may_wait` does it
  // join a line for memory.
  std::optional<std::string> advance(bool may_wait);

  // Nobody wants the reply, so a command that only reads may end early.
  void skip_reads();

 private:
  class PartOperation;

  // The keys of one partition: a list through `next_key_`, of positions among the arguments.
  struct Part {
    std::uint32_t first_key;
    std::uint32_t last_key;
    std::string reply;
  };

  // A part that was refused memory for its values.
  struct Refused {
    std::uint32_t part;
    std::size_t value_bytes;
  };

  bool try_repeat(bool may_wait);
  void submit(std::uint32_t part, ReplyRoom room);
  void on_finish(std::uint32_t part, std::size_t value_bytes, Outcome outcome, std::string result);
  void fail(std::string reply, std::string cause);
  std::string merge();

  Backend& backend_;
  Account& account_;
  Invocation whole_;

  std::vector<Part> parts_;
  std::vector<std::uint32_t> next_key_;  // Zero ends a list.
  std::vector<std::uint32_t> part_of_key_;

  std::uint32_t started_ = 0;
  std::size_t in_flight_ = 0;
  std::vector<Refused> refused_;
  ReplyRoom repeat_room_;
  std::size_t reply_bytes_ = 0;
  std::size_t value_bytes_ = 0;

  bool may_have_applied_ = false;
  std::string failure_reply_;  // Holds if nothing was applied.
  std::string failure_cause_;
};

}  // namespace gyre
