#include "node/commands/fan_out.hpp"

#include <absl/container/flat_hash_map.h>

#include <utility>

#include "node/commands/metered_operation.hpp"
#include "ring/token.hpp"

namespace gyre {

class FanOut::PartOperation final : public MeteredOperation {
 public:
  PartOperation(Invocation invocation, ReplyRoom room, std::weak_ptr<FanOut> owner,
                std::uint32_t part)
      : MeteredOperation(std::move(invocation), room), owner_(std::move(owner)), part_(part) {}

  void finish(Outcome outcome, std::string result) override {
    const auto owner = owner_.lock();
    if (!owner) return;
    settle(owner->account_, result);
    owner->on_finish(part_, room_.wanted, outcome, std::move(result));
  }

 private:
  bool try_reserve() const override {
    const auto owner = owner_.lock();
    return owner && owner->failure_reply_.empty() && owner->account_.try_reserve(room_);
  }

  bool equip() override {
    return room_.held > 0 || owner_.lock()->account_.replies.has_room(kOwnBytes);
  }

  std::weak_ptr<FanOut> owner_;
  std::uint32_t part_;
};

FanOut::FanOut(Backend& backend, Account& account, Invocation invocation)
    : backend_(backend),
      account_(account),
      whole_(std::move(invocation)),
      next_key_(whole_.args.size()),
      part_of_key_(whole_.args.size()) {
  const KeyPositions& keys = whole_.command->keys;
  absl::flat_hash_map<std::string_view, std::uint32_t> part_by_partition;
  part_by_partition.reserve(whole_.args.size() / keys.step);
  for (std::size_t i = keys.first; i < whole_.args.size(); i += keys.step) {
    const auto key = static_cast<std::uint32_t>(i);
    const auto [found, is_new] = part_by_partition.try_emplace(
        partition_of(whole_.args[key]), static_cast<std::uint32_t>(parts_.size()));
    part_of_key_[key] = found->second;
    if (is_new) {
      parts_.push_back({key, key});
    } else {
      next_key_[std::exchange(parts_[found->second].last_key, key)] = key;
    }
  }
}

FanOut::~FanOut() {
  account_.stop_waiting_for_replies();
  account_.release(repeat_room_);
  account_.replies.remove(reply_bytes_);
}

std::optional<std::string> FanOut::advance(bool may_wait) {
  while (failure_reply_.empty() && in_flight_ < kWindow && account_.may_work()) {
    if (!refused_.empty()) {
      if (!try_repeat(may_wait)) return std::nullopt;
    } else if (started_ < parts_.size()) {
      submit(started_++, {});
    } else {
      break;
    }
  }
  if (in_flight_ != 0) return std::nullopt;
  if (failure_reply_.empty()) return merge();
  if (!may_have_applied_) return failure_reply_;
  return failure_reply(Outcome::unknown, failure_cause_ + " (some keys may have been changed)");
}

void FanOut::skip_reads() {
  if (!whole_.command->has(kWrites)) fail(error_reply("ERR the client is gone"), {});
}

bool FanOut::try_repeat(bool may_wait) {
  repeat_room_.wanted = refused_.back().value_bytes;
  const bool has_room =
      may_wait ? account_.await_reserve(repeat_room_) : account_.try_reserve(repeat_room_);
  if (!has_room) return false;
  submit(refused_.back().part, std::exchange(repeat_room_, {}));
  refused_.pop_back();
  return true;
}

void FanOut::submit(std::uint32_t part, ReplyRoom room) {
  const KeyPositions& keys = whole_.command->keys;
  Invocation invocation{whole_.command, {}, whole_.db, whole_.protocol};
  for (std::size_t i = 0; i < keys.first; ++i) invocation.args.add_argument(whole_.args[i]);
  for (auto key = parts_[part].first_key; key != 0; key = next_key_[key]) {
    for (std::size_t i = 0; i < keys.step; ++i) invocation.args.add_argument(whole_.args[key + i]);
  }
  ++in_flight_;
  account_.begin_work(invocation.args.bytes());
  CommandOperation::submit(backend_, std::make_unique<PartOperation>(std::move(invocation), room,
                                                                     weak_from_this(), part));
}

void FanOut::on_finish(std::uint32_t part, std::size_t value_bytes, Outcome outcome,
                       std::string result) {
  reply_bytes_ += result.size();
  --in_flight_;
  const bool writes = whole_.command->has(kWrites);
  if (outcome != Outcome::done) {
    if (outcome == Outcome::unknown && writes) may_have_applied_ = true;
    fail(failure_reply(outcome, result), result);
  } else if (result.empty()) {
    refused_.push_back({part, value_bytes});
    if (value_bytes_ + value_bytes > kFullAllowance) fail(too_large_reply(), {});
  } else if (result.starts_with('-')) {
    constexpr std::size_t kCodeBytes = std::string_view("-ERR ").size();
    fail(result, result.substr(kCodeBytes, result.size() - kCodeBytes - 2));
  } else {
    if (writes) may_have_applied_ = true;
    value_bytes_ += value_bytes;
    if (value_bytes_ > kFullAllowance) fail(too_large_reply(), {});
    parts_[part].reply = std::move(result);
  }
  account_.wake();
}

void FanOut::fail(std::string reply, std::string cause) {
  if (!failure_reply_.empty()) return;
  failure_reply_ = std::move(reply);
  failure_cause_ = std::move(cause);
}

std::string FanOut::merge() {
  const KeyPositions& keys = whole_.command->keys;
  std::string out;
  Reply reply(out, whole_.protocol);
  if (keys.merge == Merge::all_ok) {
    reply.ok();
  } else if (keys.merge == Merge::sum) {
    std::int64_t sum = 0;
    for (const Part& part : parts_) sum += leading_number(part.reply);
    reply.integer(sum);
  } else {
    reply.array((whole_.args.size() - keys.first) / keys.step);
    std::size_t size = out.size();
    std::vector<std::string_view> unread;
    unread.reserve(parts_.size());
    for (const Part& part : parts_) {
      take_element(unread.emplace_back(part.reply));
      size += unread.back().size();
    }
    out.reserve(size);
    for (std::size_t i = keys.first; i < whole_.args.size(); i += keys.step) {
      out.append(take_element(unread[part_of_key_[i]]));
    }
  }
  return out;
}

}  // namespace gyre
