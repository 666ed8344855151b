#include "node/commands/pipeline.hpp"

#include <xxhash.h>

#include <algorithm>
#include <utility>

#include "node/commands/fan_out.hpp"

namespace gyre {
namespace {

// An idle connection keeps room for at most this many commands.
constexpr std::size_t kIdleSlots = 32;

}  // namespace

class Pipeline::SlotOperation final : public CommandOperation {
 public:
  SlotOperation(Invocation invocation, std::size_t allowance, std::weak_ptr<Pipeline> owner,
                std::uint64_t sequence)
      : CommandOperation(std::move(invocation), allowance),
        owner_(std::move(owner)),
        sequence_(sequence) {}

  void finish(Outcome outcome, std::string result) override {
    const auto owner = owner_.lock();
    if (!owner) return;
    if (outcome != Outcome::done) result = failure_reply(outcome, result);
    if (result.empty() && allowance_ == kFullAllowance) result = too_large_reply();
    owner->on_finish(sequence_, invocation_, std::move(result));
  }

 private:
  std::weak_ptr<Pipeline> owner_;
  std::uint64_t sequence_;
};

bool Pipeline::has_room() const {
  return !alone_ && repeats_ == 0 && slots_.size() < kMaxCommands &&
         request_bytes_ < kMaxRequestBytesInFlight && output_.size() < kMaxUnsentBytes;
}

bool Pipeline::try_start(Invocation& invocation) {
  const auto partition = invocation.first_partition();
  const std::uint64_t hash = XXH3_64bits(partition.data(), partition.size());
  if (invocation.command->has(kWrites) && may_be_repeated(hash)) return false;

  Slot& slot = add_slot();
  slot.partition_hash = hash;
  slot.request_bytes = invocation.args.bytes();
  request_bytes_ += slot.request_bytes;
  if (invocation.command->returns_values(invocation.args)) {
    slot.allowance = full_allowances_ == 0 ? kFullAllowance : kSmallAllowance;
    ++(slot.allowance == kFullAllowance ? full_allowances_ : small_allowances_);
  }
  submit(first_sequence_ + slots_.size() - 1, std::move(invocation));
  return true;
}

void Pipeline::start_fan_out(Invocation invocation) {
  INVARIANT(empty());
  add_slot();
  alone_ = true;
  fan_out_ = std::make_shared<FanOut>(backend_, std::move(invocation), [this] { wake(); });
}

void Pipeline::start_on_node(NodeHandler& handler, const Request& args) {
  INVARIANT(empty());
  add_slot();
  alone_ = true;
  handler(backend_, args, [weak = weak_from_this()](std::string reply) {
    if (const auto self = weak.lock()) {
      self->finish_alone(std::move(reply));
      self->wake();
    }
  });
}

void Pipeline::answer(std::string reply) {
  if (empty()) return output_.push(std::move(reply));
  Slot& slot = add_slot();
  slot.finished = true;
  slot.reply = std::move(reply);
}

void Pipeline::collect() {
  if (fan_out_) {
    auto reply = fan_out_->advance();
    if (!reply) return;
    fan_out_.reset();
    finish_alone(std::move(*reply));
  }
  while (!empty() && slots_.front().finished) {
    Slot& slot = slots_.front();
    if (!slot.must_repeat) {
      output_.push(std::move(slot.reply));
      pop_slot();
    } else {
      if (output_.size() >= kMaxUnsentBytes) return;
      slot.finished = false;
      submit(first_sequence_, std::move(slot.invocation));
    }
  }
}

Pipeline::Slot& Pipeline::add_slot() {
  if (slots_.full()) slots_.set_capacity(std::max<std::size_t>(1, 2 * slots_.size()));
  slots_.push_back(Slot());
  return slots_.back();
}

bool Pipeline::may_be_repeated(std::uint64_t partition_hash) const {
  return small_allowances_ != 0 && std::any_of(slots_.begin(), slots_.end(), [&](const Slot& slot) {
           return slot.partition_hash == partition_hash && slot.allowance == kSmallAllowance &&
                  !slot.finished;
         });
}

void Pipeline::submit(std::uint64_t sequence, Invocation invocation) {
  Slot& slot = slot_at(sequence);
  slot.repeating = slot.must_repeat;
  const bool small = slot.allowance == kSmallAllowance && !slot.repeating;
  CommandOperation::submit(backend_,
                           std::make_unique<SlotOperation>(std::move(invocation),
                                                           small ? kSmallAllowance : kFullAllowance,
                                                           weak_from_this(), sequence));
}

void Pipeline::on_finish(std::uint64_t sequence, Invocation& invocation, std::string reply) {
  Slot& slot = slot_at(sequence);
  if (slot.repeating) {
    slot.must_repeat = false;
    --repeats_;
  } else if (reply.empty()) {
    for (std::size_t i = sequence - first_sequence_; i < slots_.size(); ++i) {
      Slot& behind = slots_[i];
      if (behind.partition_hash != slot.partition_hash || behind.must_repeat) continue;
      behind.must_repeat = true;
      ++repeats_;
    }
  }
  slot.finished = true;
  slot.reply = std::move(reply);
  slot.invocation = std::move(invocation);
  wake();
}

void Pipeline::finish_alone(std::string reply) {
  slots_.front().finished = true;
  slots_.front().reply = std::move(reply);
}

void Pipeline::pop_slot() {
  const Slot& slot = slots_.front();
  request_bytes_ -= slot.request_bytes;
  if (slot.allowance == kSmallAllowance) --small_allowances_;
  if (slot.allowance == kFullAllowance) --full_allowances_;
  alone_ = false;
  slots_.pop_front();
  ++first_sequence_;
  if (empty() && slots_.capacity() > kIdleSlots) slots_.set_capacity(0);
}

void Pipeline::wake() {
  if (!std::exchange(woken_, true)) wake_();
}

}  // namespace gyre
