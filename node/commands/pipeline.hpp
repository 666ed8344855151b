#pragma once

#include <boost/circular_buffer.hpp>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "node/commands/budget.hpp"
#include "node/commands/command_operation.hpp"
#include "node/commands/output_queue.hpp"
#include "ring/support/callback.hpp"

namespace gyre {

class BlockingPop;
class FanOut;

// One connection's commands in flight: it decides which may overlap, puts their replies in order,
// and bounds the memory that they hold. Held by a shared_ptr, which its operations do not keep.
//
// A run that is refused memory for its values is repeated when it is the oldest. To keep the order
// within its partition, the reads behind it are repeated too, and a write does not start behind a
// command that may yet have to be repeated.
class Pipeline : public std::enable_shared_from_this<Pipeline> {
 public:
  static constexpr std::size_t kMaxCommands = 1024;
  static constexpr std::size_t kMaxRequestBytesInFlight = 8 * kMiB;
  static constexpr std::size_t kMaxUnsentBytes = 32 * kMiB;

  // The account's wake asks for a call to collect().
  Pipeline(Backend& backend, Account& account) : backend_(backend), account_(account) {}

  bool empty() const { return slots_.empty(); }

  // Whether one more command may start. Those below need this, and take over the bytes `claimed`
  // for the request.
  bool has_room() const;

  // Takes a command on one partition, or leaves it and returns false if it has to wait.
  bool try_start(Invocation& invocation, std::size_t claimed);

  // These run alone: they need an empty pipeline, and leave no room until they are answered.
  void start_fan_out(Invocation invocation, std::size_t claimed);
  void start_blocking(const Invocation& invocation, std::size_t claimed);
  void start_on_node(NodeHandler& handler, ConnectionState& connection, const Request& args,
                     std::size_t claimed);

  // Whether a blocking pop is under way, and whether it has found that it must wait.
  bool is_blocking() const { return blocking_ != nullptr; }
  bool is_blocked() const;

  // Makes a blocking pop end as soon as it can, without popping if it has not yet.
  void end_wait();

  // Adds a short reply that is already known. It needs no room.
  void answer(std::string reply);

  // Adds a reply to an empty pipeline, or returns false if it is so long that it has to wait.
  bool try_answer(std::string& reply);

  // Moves finished replies to the output, and carries on the work that waited for others.
  void collect();

  const OutputQueue& output() const { return output_; }
  void consume_output(std::size_t bytes);

  // Drops the output, now and from now on. Writes under way finish, and nothing is repeated.
  void discard_replies();

  // Whether a write has started whose reply is not yet consumed.
  bool owes_outcome_of_write() const;

 private:
  class SlotOperation;

  static constexpr std::size_t kMaxExpectedBytes = 2 * kMiB;

  struct Slot {
    std::size_t request_bytes = 0;
    std::size_t claimed = 0;
    std::optional<std::uint64_t> partition_hash;
    std::size_t value_bytes = 0;  // As its last run found them.
    bool writes = false;
    bool returns_values = false;
    bool finished = false;
    bool must_repeat = false;
    bool repeating = false;
    std::string reply;
    Invocation invocation;  // Handed back when its operation finishes, to be repeated.
  };

  Slot& add_slot(std::size_t request_bytes, std::size_t claimed);
  Slot& slot_at(std::uint64_t sequence) { return slots_[sequence - first_sequence_]; }
  void pop_slot();
  bool may_be_repeated(std::uint64_t partition_hash) const;
  bool expects_room_for_values() const;
  bool is_next_to_send(std::uint64_t sequence) const {
    return sequence == first_sequence_ && output_.size() == 0;
  }
  bool try_reserve(std::uint64_t sequence, ReplyRoom& room);
  void repeat_oldest();
  void submit(std::uint64_t sequence, Invocation invocation, ReplyRoom room = {});
  void on_finish(std::uint64_t sequence, Invocation& invocation, std::size_t value_bytes,
                 std::string reply);
  void finish_alone(std::string reply);
  void put_out(std::string reply);

  Backend& backend_;
  Account& account_;

  boost::circular_buffer<Slot> slots_;
  std::uint64_t first_sequence_ = 0;
  std::size_t request_bytes_ = 0;
  std::size_t reading_ = 0;  // Unfinished commands that return values.
  std::size_t usual_value_bytes_ = 64 * kKiB;
  std::size_t repeats_ = 0;
  ReplyRoom repeat_room_;  // What the oldest has gathered so far for its repeat.
  bool alone_ = false;
  std::shared_ptr<FanOut> fan_out_;
  std::shared_ptr<BlockingPop> blocking_;

  OutputQueue output_;
  std::size_t unsent_through_last_write_ = 0;
  bool answer_refused_ = false;  // Making it again is costly, so that waits for an empty output.
  bool discarding_ = false;
};

}  // namespace gyre
