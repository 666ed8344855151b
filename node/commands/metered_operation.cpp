#include "node/commands/metered_operation.hpp"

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
    const bool has_room =
        room_.wanted <= room_.held || (away_ ? room_.wanted <= kOwnBytes : try_reserve());
    if (!has_room) return {};
  }
  return CommandOperation::execute(partition);
}

void MeteredOperation::settle(Account& account, const std::string& result) {
  account.end_work(size());
  account.replies.add(result.size());
  account.release(room_);
}

}  // namespace gyre
