#include "node/commands/metered_operation.hpp"

#include <algorithm>

#include "node/commands/keys.hpp"

namespace gyre {

std::string MeteredOperation::execute(PartitionView& partition) const {
  Keys keys(partition, allowance_, this);
  std::string result = run(keys);
  room_.wanted = keys.wanted();
  return result;
}

// Other commands cannot be repeated, since writes may have started behind them.
bool MeteredOperation::grant(std::size_t bytes) const {
  if (bytes <= room_.held || !invocation_.command->returns_values(invocation_.args)) return true;
  room_.wanted = bytes;
  return credit_ ? bytes <= room_.held + *credit_ : try_reserve();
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
