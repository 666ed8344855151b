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
  if (command->keys.is_single()) return false;
  const auto first = first_partition();
  bool spans = false;
  command->keys.for_each(args, [&](auto key) { spans = spans || partition_of(key) != first; });
  return spans;
}

void Invocation::name_rows(std::vector<std::string>& names) const {
  command->keys.for_each(args, [&](std::string_view key) {
    auto row = key_row_name(key);
    if (!row.empty()) names.push_back(std::move(row));
  });
}

Effect CommandOperation::effect() const {
  if (!invocation_.command->has(kWrites)) return Effect::reads;
  return invocation_.command->has(kFrees) ? Effect::frees : Effect::grows;
}

std::string CommandOperation::execute(PartitionView& partition) const {
  Keys keys(partition, allowance_, this);
  return run(keys);
}

std::string CommandOperation::run(Keys& keys) const {
  std::string result;
  Reply reply(result, invocation_.protocol);
  std::get<KeyHandler*>(invocation_.command->handler)(keys, invocation_.args, reply);
  switch (keys.fault()) {
    case Keys::Fault::none:
      return result;
    case Keys::Fault::over_allowance:
      return keys.wanted() > allowance_ ? too_large_reply() : "";
    case Keys::Fault::wrong_type:
      return error_reply("WRONGTYPE Operation against a key holding the wrong kind of value");
    case Keys::Fault::member_too_large:
      return error_reply(
          fmt::format("ERR too big field or member: the limit is {} KiB", kMaxMemberBytes / kKiB));
    case Keys::Fault::undecodable:
      break;
  }
  return error_reply("ERR a stored value is damaged, or was written by a newer version of Gyre");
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
