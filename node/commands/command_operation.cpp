#include "node/commands/command_operation.hpp"

#include <fmt/core.h>

#include "node/commands/keys.hpp"
#include "node/runtime/backend.hpp"
#include "ring/support/invariant.hpp"
#include "ring/token.hpp"

namespace gyre {

std::string_view Invocation::first_partition() const {
  return partition_of(args[command->keys.first]);
}

bool Invocation::spans_partitions() const {
  const KeyPositions& keys = command->keys;
  if (keys.merge == Merge::none) return false;
  const auto first = first_partition();
  for (std::size_t i = keys.first + keys.step; i < args.size(); i += keys.step) {
    if (partition_of(args[i]) != first) return true;
  }
  return false;
}

Effect CommandOperation::effect() const {
  if (!invocation_.command->has(kWrites)) return Effect::reads;
  return invocation_.command->has(kFrees) ? Effect::frees : Effect::grows;
}

void CommandOperation::name_rows(std::vector<std::string>& names) const {
  const KeyPositions& keys = invocation_.command->keys;
  for (std::size_t i = keys.first; i < keys.end(invocation_.args); i += keys.step) {
    auto row = key_row_name(invocation_.args[i]);
    if (!row.empty()) names.push_back(std::move(row));
  }
}

std::string CommandOperation::execute(PartitionView& partition) const {
  const Command& command = *invocation_.command;
  const Request& args = invocation_.args;
  Keys keys(partition, allowance_);
  if (command.has(kWrites) && command.keys.merge != Merge::none) {
    // An undecodable key must be met before any other has been changed.
    for (auto i = command.keys.first; i < args.size(); i += command.keys.step) keys.open(args[i]);
  }
  std::string result;
  Reply reply(result, invocation_.protocol);
  std::get<KeyHandler*>(command.handler)(keys, args, reply);

  if (keys.fault() == Keys::Fault::over_allowance) return {};
  if (keys.fault() == Keys::Fault::undecodable) {
    return error_reply("ERR a stored value is damaged, or was written by a newer version of Gyre");
  }
  return result;
}

void CommandOperation::submit(Backend& backend, std::unique_ptr<CommandOperation> operation) {
  const Invocation& invocation = operation->invocation_;
  backend.submit(invocation.db, invocation.first_partition(), std::move(operation));
}

std::string failure_reply(Outcome outcome, std::string_view cause) {
  INVARIANT(outcome != Outcome::done);
  if (outcome == Outcome::not_applied) return error_reply(fmt::format("TRYAGAIN {}", cause));
  if (outcome == Outcome::rejected) return error_reply(fmt::format("ERR {}", cause));
  return error_reply(fmt::format("ERR outcome unknown: {}", cause));
}

std::string too_large_reply() {
  return error_reply(
      fmt::format("ERR too big reply: the limit for its values is {} MiB", kFullAllowance / kMiB));
}

}  // namespace gyre
