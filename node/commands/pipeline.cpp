#include "node/commands/pipeline.hpp"

#include <xxhash.h>

#include <algorithm>
#include <utility>

#include "node/commands/blocking_pop.hpp"
#include "node/commands/fan_out.hpp"
#include "node/commands/metered_operation.hpp"

namespace gyre {
namespace {

// An idle connection keeps room for at most this many commands.
constexpr std::size_t kIdleSlots = 32;

// What a slot costs beside its request's bytes.
constexpr std::size_t kSlotBytes = 512;

// Its part of ClientBudget::medium_requests.
std::size_t medium_bytes(std::size_t request_bytes) {
  return request_bytes > 2 * kKiB && request_bytes < kLeastBulkBytes ? request_bytes : 0;
}

}  // namespace

class Pipeline::SlotOperation final : public MeteredOperation {
 public:
  SlotOperation(Invocation invocation, ReplyRoom room, std::weak_ptr<Pipeline> owner,
                std::uint64_t sequence)
      : MeteredOperation(std::move(invocation), room),
        owner_(std::move(owner)),
        sequence_(sequence) {}

  void finish(Outcome outcome, std::string result) override {
    const auto owner = owner_.lock();
    if (!owner) return;
    if (outcome != Outcome::done) result = failure_reply(outcome, result);
    settle(owner->account_, result);
    owner->on_finish(sequence_, invocation_, room_.wanted, std::move(result));
  }

 private:
  bool try_reserve() const override {
    const auto owner = owner_.lock();
    return owner && owner->try_reserve(sequence_, room_);
  }

  bool equip() override {
    const auto owner = owner_.lock();
    if (room_.held == 0 && owner->usual_value_bytes_ > kOwnBytes) {
      room_.wanted = owner->usual_value_bytes_;
      owner->try_reserve(sequence_, room_);
    }
    return owner->is_next_to_send(sequence_) || owner->account_.replies.has_room(kOwnBytes);
  }

  std::weak_ptr<Pipeline> owner_;
  std::uint64_t sequence_;
};

bool Pipeline::has_room() const {
  return !alone_ && repeats_ == 0 && slots_.size() < kMaxCommands &&
         request_bytes_ < kMaxRequestBytesInFlight && output_.size() < kMaxUnsentBytes &&
         account_.may_work() && account_.slots.has_room(0) &&
         (output_.held() <= kOwnBytes || account_.replies.has_room(0)) &&
         !(answer_refused_ && output_.size() != 0);
}

bool Pipeline::try_start(Invocation& invocation, std::size_t claimed) {
  const auto partition = invocation.first_partition();
  const std::uint64_t hash = XXH3_64bits(partition.data(), partition.size());
  const bool writes = invocation.command->has(kWrites);
  const bool returns_values = invocation.command->returns_values(invocation.args);
  if (writes && may_be_repeated(hash)) return false;
  if (returns_values && !expects_room_for_values()) return false;
  if (const std::size_t bytes = medium_bytes(invocation.args.bytes())) {
    // The end of its own commands wakes it, so it has no need to join the line.
    Claim& claim = account_.medium_requests;
    if ((account_.is_working() && !claim.has_room(bytes)) || !claim.await(bytes)) return false;
  }

  Slot& slot = add_slot(invocation.args.bytes(), claimed);
  slot.partition_hash = hash;
  slot.writes = writes;
  slot.returns_values = returns_values;
  submit(first_sequence_ + slots_.size() - 1, std::move(invocation));
  return true;
}

void Pipeline::start_fan_out(Invocation invocation, std::size_t claimed) {
  INVARIANT(empty());
  add_slot(invocation.args.bytes(), claimed).writes = invocation.command->has(kWrites);
  alone_ = true;
  fan_out_ = std::make_shared<FanOut>(backend_, account_, std::move(invocation));
}

void Pipeline::start_blocking(const Invocation& invocation, std::size_t claimed) {
  INVARIANT(empty());
  add_slot(invocation.args.bytes(), claimed).writes = true;
  alone_ = true;
  blocking_ = std::make_shared<BlockingPop>(backend_, account_, invocation);
}

bool Pipeline::is_blocked() const {
  return blocking_ && blocking_->is_waiting();
}

void Pipeline::end_wait() {
  if (blocking_) blocking_->cancel();
}

void Pipeline::start_on_node(NodeHandler& handler, ConnectionState& connection, const Request& args,
                             std::size_t claimed) {
  INVARIANT(empty());
  add_slot(args.bytes(), claimed).writes = true;
  alone_ = true;
  handler(connection, args, [weak = weak_from_this()](std::string reply) {
    if (const auto self = weak.lock()) {
      self->finish_alone(std::move(reply));
      self->account_.wake();
    }
  });
}

void Pipeline::answer(std::string reply) {
  account_.replies.add(reply.size());
  if (empty()) return put_out(std::move(reply));
  Slot& slot = add_slot(0, 0);
  slot.finished = true;
  slot.reply = std::move(reply);
}

bool Pipeline::try_answer(std::string& reply) {
  const std::size_t bytes = reply.size();
  if (bytes <= kOwnBytes) {
    account_.replies.add(bytes);
  } else if ((output_.size() != 0 && !account_.replies.has_room(bytes)) ||
             !account_.replies.await(bytes)) {
    answer_refused_ = true;
    return false;
  }
  answer_refused_ = false;
  put_out(std::move(reply));
  return true;
}

void Pipeline::collect() {
  if (fan_out_) {
    auto reply = fan_out_->advance(/*may_wait=*/output_.size() == 0);
    if (!reply) return;
    finish_alone(std::move(*reply));
    fan_out_.reset();
  }
  if (blocking_) {
    auto reply = blocking_->advance(/*may_wait=*/output_.size() == 0);
    if (!reply) return;
    finish_alone(std::move(*reply));
    blocking_.reset();
  }
  while (!empty() && slots_.front().finished) {
    Slot& slot = slots_.front();
    if (slot.must_repeat && !discarding_) return repeat_oldest();
    put_out(std::move(slot.reply));
    if (slot.writes) unsent_through_last_write_ = output_.size();
    pop_slot();
  }
}

void Pipeline::consume_output(std::size_t bytes) {
  const std::size_t held = output_.held();
  output_.consume(bytes);
  account_.replies.remove(held - output_.held());
  unsent_through_last_write_ -= std::min(bytes, unsent_through_last_write_);
}

void Pipeline::discard_replies() {
  discarding_ = true;
  account_.stop_waiting_for_replies();
  account_.release(repeat_room_);
  while (output_.size() != 0) consume_output(output_.front().size());
  if (fan_out_) fan_out_->skip_reads();
}

bool Pipeline::owes_outcome_of_write() const {
  return unsent_through_last_write_ != 0 ||
         std::any_of(slots_.begin(), slots_.end(),
                     [](const Slot& slot) { return slot.writes && !slot.must_repeat; });
}

Pipeline::Slot& Pipeline::add_slot(std::size_t request_bytes, std::size_t claimed) {
  if (slots_.full()) slots_.set_capacity(std::max<std::size_t>(1, 2 * slots_.size()));
  slots_.push_back(Slot{.request_bytes = request_bytes, .claimed = claimed});
  request_bytes_ += request_bytes;
  account_.slots.add(kSlotBytes + (claimed == 0 ? request_bytes : 0));
  return slots_.back();
}

void Pipeline::pop_slot() {
  const Slot& slot = slots_.front();
  request_bytes_ -= slot.request_bytes;
  account_.slots.remove(kSlotBytes + (slot.claimed == 0 ? slot.request_bytes : 0));
  account_.requests.remove(slot.claimed);
  alone_ = false;
  slots_.pop_front();
  ++first_sequence_;
  if (empty() && slots_.capacity() > kIdleSlots) slots_.set_capacity(0);
}

bool Pipeline::may_be_repeated(std::uint64_t partition_hash) const {
  return reading_ != 0 && std::any_of(slots_.begin(), slots_.end(), [&](const Slot& slot) {
           return slot.partition_hash == partition_hash && slot.returns_values && !slot.finished;
         });
}

// A guess, which saves runs that would be refused and then repeated one by one.
bool Pipeline::expects_room_for_values() const {
  const std::size_t expected = (reading_ + 1) * usual_value_bytes_;
  return reading_ == 0 || (expected <= kMaxExpectedBytes && account_.replies.has_room(expected));
}

bool Pipeline::try_reserve(std::uint64_t sequence, ReplyRoom& room) {
  if (discarding_) return false;
  if (is_next_to_send(sequence)) {
    if (room.wanted > kOwnBytes) return account_.try_reserve(room);
    account_.reserve(room);  // Even if the replies behind it have taken the connection's own.
    return true;
  }
  return account_.replies.bytes() < kMaxUnsentBytes && account_.try_reserve(room);
}

// A client that has replies to read joins no line: its reading leads here again.
void Pipeline::repeat_oldest() {
  Slot& slot = slots_.front();
  repeat_room_.wanted = slot.value_bytes;
  const bool waits = output_.size() == 0 && slot.value_bytes > kOwnBytes;
  if (!(waits ? account_.await_reserve(repeat_room_) : try_reserve(first_sequence_, repeat_room_)))
    return;
  slot.finished = false;
  account_.replies.remove(std::exchange(slot.reply, {}).size());
  submit(first_sequence_, std::move(slot.invocation), std::exchange(repeat_room_, {}));
}

void Pipeline::submit(std::uint64_t sequence, Invocation invocation, ReplyRoom room) {
  Slot& slot = slot_at(sequence);
  slot.repeating = slot.must_repeat;
  if (slot.returns_values) ++reading_;
  account_.begin_work(invocation.args.bytes());
  CommandOperation::submit(backend_, std::make_unique<SlotOperation>(std::move(invocation), room,
                                                                     weak_from_this(), sequence));
}

void Pipeline::on_finish(std::uint64_t sequence, Invocation& invocation, std::size_t value_bytes,
                         std::string reply) {
  Slot& slot = slot_at(sequence);
  if (slot.returns_values) {
    --reading_;
    usual_value_bytes_ = std::max(value_bytes, usual_value_bytes_ / 2);
  }
  if (!slot.repeating) account_.medium_requests.remove(medium_bytes(slot.request_bytes));
  if (reply.empty()) {
    for (std::size_t i = sequence - first_sequence_; i < slots_.size(); ++i) {
      Slot& behind = slots_[i];
      if (behind.partition_hash != slot.partition_hash || behind.must_repeat) continue;
      behind.must_repeat = true;
      ++repeats_;
    }
  } else if (slot.repeating) {
    slot.must_repeat = false;
    --repeats_;
  }
  slot.finished = true;
  slot.value_bytes = value_bytes;
  slot.reply = std::move(reply);
  slot.invocation = std::move(invocation);
  account_.wake();
}

void Pipeline::finish_alone(std::string reply) {
  account_.replies.add(reply.size());
  slots_.front().finished = true;
  slots_.front().reply = std::move(reply);
}

void Pipeline::put_out(std::string reply) {
  discarding_ ? account_.replies.remove(reply.size()) : output_.push(std::move(reply));
}

}  // namespace gyre
