#include "node/commands/metered_operation.hpp"

#include <algorithm>

#include "node/commands/keys.hpp"

namespace gyre {

std::string MeteredOperation::execute(PartitionView& partition) const {
  const Command& command = *invocation_.command;
  const Request& args = invocation_.args;
  if (command.returns_values(args)) {
    Keys keys(partition, 0);
    room_.wanted = 0;
    for (auto i = command.keys.first; i < command.keys.end(args); i += command.keys.step) {
      room_.wanted += keys.open(args[i]).size();
    }
    if (room_.wanted > kFullAllowance) return too_large_reply();
    const bool has_room = room_.wanted <= room_.held ||
                          (credit_ ? room_.wanted <= room_.held + *credit_ : try_reserve());
    if (!has_room) return {};
  }
  return CommandOperation::execute(partition);
}

// In proportion, or a value that keeps growing would never fit the room that it last wanted.
void MeteredOperation::leave_thread() {
  if (!invocation_.command->returns_values(invocation_.args)) return;
  credit_ = equip() ? std::max(kOwnBytes, room_.held / 4) : 0;
}

void MeteredOperation::settle(Account& account, const std::string& result) {
  account.end_work(size());
  account.replies.add(result.size());
  account.release(room_);
}

}  // namespace gyre
