#pragma once

#include <string>

#include "node/commands/budget.hpp"
#include "node/commands/command_operation.hpp"

namespace gyre {

// Nobody knows a reply's size before its command runs, so small GETs could fill memory with huge
// values. Each run therefore finds the size first, before it fetches any chunk, and asks for the
// memory. If refused, it has no effect and gives an empty result, and its owner repeats it later.
class MeteredOperation : public CommandOperation {
 public:
  MeteredOperation(Invocation invocation, ReplyRoom room)
      : CommandOperation(std::move(invocation), kFullAllowance), room_(room) {}

  std::string execute(PartitionView& partition) const override;
  void leave_thread() override { away_ = true; }

 protected:
  // Makes `room_` hold what it wants, if that can be had at once.
  virtual bool try_reserve() const = 0;

  // Ends the work, and holds memory for `result` in place of the room.
  void settle(Account& account, const std::string& result);

  mutable ReplyRoom room_;

 private:
  // Its account is then out of reach. Small values, which came with the head, go on credit, and the
  // limit on commands under way bounds those. For larger ones it is repeated.
  bool away_ = false;
};

}  // namespace gyre
