#pragma once

#include <optional>
#include <string>

#include "node/commands/budget.hpp"
#include "node/commands/command_operation.hpp"

namespace gyre {

// Nobody knows a reply's size before its command runs, so small GETs could fill memory with huge
// values. Each run therefore finds the size first, before it fetches much, and asks for the
// memory. If refused, it has no effect and gives an empty result, and its owner repeats it later.
class MeteredOperation : public CommandOperation {
 public:
  MeteredOperation(Invocation invocation, ReplyRoom room)
      : CommandOperation(std::move(invocation), kFullAllowance), room_(room) {}

  std::string execute(PartitionView& partition) const override;
  void leave_thread() override;

 protected:
  // Makes `room_` hold what it wants, if that can be had at once.
  virtual bool try_reserve() const = 0;

  // Before it leaves its thread: reserves what it is likely to need, and tells whether the
  // connection may go a little beyond that.
  virtual bool equip() = 0;

  // Ends the work, and holds memory for `result` in place of the room.
  void settle(Account& account, const std::string& result);

  mutable ReplyRoom room_;

 private:
  bool grant(std::size_t bytes) const override;

  // Set once its account is out of reach: the bytes that it may take beyond its room. There are
  // none while the pool is full, so it is overdrawn only by the commands under way.
  std::optional<std::size_t> credit_;
};

}  // namespace gyre
