#include "node/commands/fan_out.hpp"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <utility>

#include "ring/token.hpp"

namespace gyre {
namespace {

// The bytes of the values in an array reply.
std::size_t value_bytes(std::string_view array) {
  std::size_t bytes = 0;
  take_element(array);
  while (!array.empty()) {
    bytes +=
        static_cast<std::size_t>(std::max<std::int64_t>(0, leading_number(take_element(array))));
  }
  return bytes;
}

}  // namespace

class FanOut::PartOperation final : public CommandOperation {
 public:
  PartOperation(Invocation invocation, std::size_t allowance, std::weak_ptr<FanOut> owner,
                std::uint32_t part)
      : CommandOperation(std::move(invocation), allowance), owner_(std::move(owner)), part_(part) {}

  void finish(Outcome outcome, std::string result) override {
    if (const auto owner = owner_.lock()) {
      owner->on_finish(part_, allowance_ == kFullAllowance, outcome, std::move(result));
    }
  }

 private:
  std::weak_ptr<FanOut> owner_;
  std::uint32_t part_;
};

FanOut::FanOut(Backend& backend, Invocation invocation, Task wake)
    : backend_(backend),
      whole_(std::move(invocation)),
      wake_(std::move(wake)),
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

std::optional<std::string> FanOut::advance() {
  if (failure_reply_.empty()) {
    while (in_flight_ < kWindow && started_ < parts_.size()) submit(started_++, kSmallAllowance);
    if (in_flight_ == 0 && !over_allowance_.empty()) {
      submit(over_allowance_.back(), kFullAllowance);
      over_allowance_.pop_back();
    }
  }
  if (in_flight_ != 0) return std::nullopt;
  if (failure_reply_.empty()) return merge();
  if (!may_have_applied_) return failure_reply_;
  return failure_reply(Outcome::unknown, failure_cause_ + " (some keys may have been changed)");
}

void FanOut::submit(std::uint32_t part, std::size_t allowance) {
  const KeyPositions& keys = whole_.command->keys;
  Invocation invocation{whole_.command, {}, whole_.db, whole_.protocol};
  for (std::size_t i = 0; i < keys.first; ++i) invocation.args.add_argument(whole_.args[i]);
  for (auto key = parts_[part].first_key; key != 0; key = next_key_[key]) {
    for (std::size_t i = 0; i < keys.step; ++i) invocation.args.add_argument(whole_.args[key + i]);
  }
  ++in_flight_;
  CommandOperation::submit(backend_, std::make_unique<PartOperation>(
                                         std::move(invocation), allowance, weak_from_this(), part));
}

void FanOut::on_finish(std::uint32_t part, bool alone, Outcome outcome, std::string result) {
  --in_flight_;
  const bool writes = whole_.command->has(kWrites);
  if (outcome != Outcome::done) {
    if (outcome == Outcome::unknown && writes) may_have_applied_ = true;
    fail(failure_reply(outcome, result), result);
  } else if (result.empty()) {
    if (alone) fail(too_large_reply(), {});
    over_allowance_.push_back(part);
  } else if (result.starts_with('-')) {
    constexpr std::size_t kCodeBytes = std::string_view("-ERR ").size();
    fail(result, result.substr(kCodeBytes, result.size() - kCodeBytes - 2));
  } else {
    if (writes) may_have_applied_ = true;
    if (whole_.command->keys.merge == Merge::in_key_order) value_bytes_ += value_bytes(result);
    if (value_bytes_ > kFullAllowance) fail(too_large_reply(), {});
    parts_[part].reply = std::move(result);
  }
  wake_();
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
