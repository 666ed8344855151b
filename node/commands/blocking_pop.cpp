#include "node/commands/blocking_pop.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "node/commands/families/arguments.hpp"
#include "node/commands/metered_operation.hpp"
#include "node/runtime/backend.hpp"
#include "ring/token.hpp"

namespace gyre {
namespace {

// There is no timer to pace the retries of watches that fail without delay.
constexpr Duration kQuickFailure = 50ms;
constexpr unsigned kMostQuickFailures = 8;

constexpr std::string_view kNullArray = "*-1\r\n";

bool found_nothing(std::string_view reply) {
  return reply == kNullArray || reply == "_\r\n";
}

}  // namespace

class BlockingPop::Pop final : public MeteredOperation {
 public:
  Pop(BlockingPop& owner, std::size_t part)
      : MeteredOperation(*owner.parts_[part].invocation, std::exchange(owner.room_, {})),
        owner_(owner.weak_from_this()),
        cancelled_(owner.cancelled_),
        part_(part) {}

  std::string execute(PartitionView& partition) const override {
    return *cancelled_ ? std::string(kNullArray) : MeteredOperation::execute(partition);
  }

  void finish(Outcome outcome, std::string result) override {
    const auto owner = owner_.lock();
    if (!owner) return;
    settle(owner->account_, result);
    owner->on_pop(part_, room_.wanted, outcome, std::move(result));
  }

 private:
  bool try_reserve() const override {
    const auto owner = owner_.lock();
    return owner && owner->account_.try_reserve(room_);
  }

  bool equip() override { return true; }

  std::weak_ptr<BlockingPop> owner_;
  std::shared_ptr<const std::atomic<bool>> cancelled_;
  std::size_t part_;
};

class BlockingPop::Watch final : public Operation {
 public:
  Watch(BlockingPop& owner, std::size_t part, Instant now)
      : owner_(owner.weak_from_this()),
        invocation_(owner.parts_[part].invocation),
        part_(part),
        began_(now),
        patience_(std::min(owner.deadline_, now + kLongestWatch) - now) {}

  Effect effect() const override { return Effect::watches; }
  std::size_t size() const override { return invocation_->args.bytes(); }
  Duration patience() const override { return patience_; }
  void name_rows(std::vector<std::string>& names) const override { invocation_->name_rows(names); }

  std::string execute(PartitionView& partition) const override {
    const KeyPositions& positions = invocation_->command->keys;
    // The second key of BLMOVE is where the element goes.
    const std::size_t end =
        positions.merge == Merge::none ? positions.first + 1 : positions.end(invocation_->args);
    Keys keys(partition, 0);
    for (std::size_t i = positions.first; i < end; ++i) {
      if (keys.open(invocation_->args[i]).exists()) return "ready";
    }
    return {};
  }

  void finish(Outcome outcome, std::string result) override {
    if (const auto owner = owner_.lock()) owner->on_watch(part_, began_, outcome, result);
  }

 private:
  std::weak_ptr<BlockingPop> owner_;
  std::shared_ptr<const Invocation> invocation_;
  std::size_t part_;
  Instant began_;
  Duration patience_;
};

BlockingPop::BlockingPop(Backend& backend, Account& account, const Invocation& invocation)
    : backend_(backend), account_(account) {
  Reply(timeout_reply_, invocation.protocol).null_array();
  split(invocation);
  // The first try reports a bad timeout, in its turn among the command's errors.
  std::string ignored;
  Reply errors(ignored, invocation.protocol);
  const Request& args = invocation.args;
  const auto timeout =
      read_timeout(args[invocation.command->keys.count_at != 0 ? 1 : args.size() - 1], errors);
  if (timeout && *timeout != Duration::zero()) deadline_ = backend.now() + *timeout;
}

BlockingPop::~BlockingPop() {
  *cancelled_ = true;
  account_.stop_waiting_for_replies();
  account_.release(room_);
  account_.replies.remove(reply_bytes_);
}

void BlockingPop::split(const Invocation& whole) {
  if (!whole.spans_partitions()) return parts_.push_back({std::make_shared<Invocation>(whole)});
  const KeyPositions& keys = whole.command->keys;
  const std::size_t end = keys.end(whole.args);
  for (std::size_t begin = keys.first, next = begin + 1; begin < end; ++next) {
    if (next < end && partition_of(whole.args[next]) == partition_of(whole.args[begin])) continue;
    if (parts_.size() == kMaxPartitions) {
      return conclude(error_reply(fmt::format(
          "ERR too many partitions in a blocking command: the limit is {}", kMaxPartitions)));
    }
    add_part(whole, std::exchange(begin, next), next);
  }
}

void BlockingPop::add_part(const Invocation& whole, std::size_t begin, std::size_t end) {
  const KeyPositions& keys = whole.command->keys;
  Invocation part{whole.command, {}, whole.db, whole.protocol};
  // Every part repeats the other arguments, and no valid command has more or longer ones.
  const auto add_other = [&](std::size_t i) {
    part.args.add_argument(whole.args[i].substr(0, kKiB));
  };
  for (std::size_t i = 0; i < keys.first; ++i) {
    i != 0 && i == keys.count_at ? part.args.add_argument(std::to_string(end - begin))
                                 : add_other(i);
  }
  for (std::size_t i = begin; i < end; ++i) part.args.add_argument(whole.args[i]);
  const std::size_t rest = keys.end(whole.args);
  for (std::size_t i = rest; i < std::min(whole.args.size(), rest + 4); ++i) add_other(i);
  parts_.push_back({std::make_shared<Invocation>(std::move(part))});
}

std::optional<std::string> BlockingPop::advance(bool may_wait) {
  if (popping_) return std::nullopt;
  if (!reply_.empty()) return std::move(reply_);
  if (*cancelled_) {
    return failure_reply(Outcome::not_applied, "the wait was ended, as the connection is closing");
  }
  const Instant now = backend_.now();
  const auto due = std::find_if(parts_.begin(), parts_.end(),
                                [](const Part& part) { return part.state == Part::State::to_try; });
  waiting_ = waiting_ || due == parts_.end();
  if (waiting_ && now >= deadline_) return timeout_reply_;
  if (due != parts_.end()) {
    try_pop(static_cast<std::size_t>(due - parts_.begin()), may_wait);
    return std::nullopt;
  }
  for (std::size_t i = 0; i < parts_.size(); ++i) {
    if (std::exchange(parts_[i].state, Part::State::watched) == Part::State::watched) continue;
    const Invocation& invocation = *parts_[i].invocation;
    backend_.submit(invocation.db, invocation.first_partition(),
                    std::make_unique<Watch>(*this, i, now));
  }
  return std::nullopt;
}

void BlockingPop::cancel() {
  *cancelled_ = true;
  account_.wake();
}

void BlockingPop::try_pop(std::size_t part, bool may_wait) {
  if (room_.wanted != 0 &&
      !(may_wait ? account_.await_reserve(room_) : account_.try_reserve(room_))) {
    return;
  }
  popping_ = true;
  account_.begin_work(parts_[part].invocation->args.bytes());
  CommandOperation::submit(backend_, std::make_unique<Pop>(*this, part));
}

void BlockingPop::on_pop(std::size_t part, std::size_t wanted, Outcome outcome,
                         std::string result) {
  popping_ = false;
  account_.replies.remove(result.size());
  unsigned& refusals = parts_[part].refused_pops;
  refusals = outcome == Outcome::not_applied ? refusals + 1 : 0;
  if (outcome == Outcome::done ? found_nothing(result)
                               : waiting_ && refusals > 0 && refusals <= kMostQuickFailures) {
    parts_[part].state = Part::State::to_watch;
  } else if (outcome != Outcome::done) {
    conclude(failure_reply(outcome, result));
  } else if (result.empty()) {
    room_.wanted = wanted;
  } else {
    conclude(std::move(result));
  }
  account_.wake();
}

void BlockingPop::on_watch(std::size_t part, Instant began, Outcome outcome,
                           std::string_view result) {
  Part& watched = parts_[part];
  watched.state = Part::State::to_try;
  const bool failed_quickly = outcome != Outcome::done && backend_.now() - began < kQuickFailure;
  watched.quick_failures = failed_quickly ? watched.quick_failures + 1 : 0;
  if (watched.quick_failures > kMostQuickFailures && reply_.empty()) {
    conclude(failure_reply(Outcome::not_applied, result));
  }
  account_.wake();
}

// The outcome of a pop replaces whatever was concluded while it ran.
void BlockingPop::conclude(std::string reply) {
  account_.replies.remove(std::exchange(reply_bytes_, reply.size()));
  account_.replies.add(reply_bytes_);
  reply_ = std::move(reply);
}

}  // namespace gyre
