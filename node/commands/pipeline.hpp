#pragma once

#include <boost/circular_buffer.hpp>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "node/commands/command_operation.hpp"
#include "node/commands/output_queue.hpp"
#include "ring/support/callback.hpp"

namespace gyre {

class FanOut;

// One connection's commands in flight: it decides which may overlap, puts their replies in order,
// and bounds the memory that they hold. Held by a shared_ptr, which its operations do not keep.
//
// One command that returns values has the full allowance, and the others the small one. A run past
// the small allowance is repeated when it is the oldest. To keep the order within its partition,
// the reads behind it are repeated too, and a write does not start behind a command that may yet
// have to be repeated.
class Pipeline : public std::enable_shared_from_this<Pipeline> {
 public:
  static constexpr std::size_t kMaxCommands = 1024;
  static constexpr std::size_t kMaxRequestBytesInFlight = 8 * kMiB;
  static constexpr std::size_t kMaxUnsentBytes = 32 * kMiB;

  // `wake` asks for a call to collect(), and is not repeated until rearm().
  Pipeline(Backend& backend, Task wake) : backend_(backend), wake_(std::move(wake)) {}

  void rearm() { woken_ = false; }

  bool empty() const { return slots_.empty(); }

  // Whether one more command may start. Those below need this.
  bool has_room() const;

  // Takes a command on one partition, or leaves it and returns false if it has to wait.
  bool try_start(Invocation& invocation);

  // These run alone: they need an empty pipeline, and leave no room until they are answered.
  void start_fan_out(Invocation invocation);
  void start_on_node(NodeHandler& handler, const Request& args);

  // Adds a reply that is already known. It needs no room.
  void answer(std::string reply);

  // Moves finished replies to the output, and carries on the work that waited for others.
  void collect();

  OutputQueue& output() { return output_; }

 private:
  class SlotOperation;

  struct Slot {
    std::optional<std::uint64_t> partition_hash;
    std::size_t request_bytes = 0;
    std::size_t allowance = 0;  // Zero if it returns no values.
    bool finished = false;
    bool must_repeat = false;
    bool repeating = false;
    std::string reply;
    Invocation invocation;  // Handed back when its operation finishes, to be repeated.
  };

  Slot& add_slot();
  Slot& slot_at(std::uint64_t sequence) { return slots_[sequence - first_sequence_]; }
  bool may_be_repeated(std::uint64_t partition_hash) const;
  void submit(std::uint64_t sequence, Invocation invocation);
  void on_finish(std::uint64_t sequence, Invocation& invocation, std::string reply);
  void finish_alone(std::string reply);
  void pop_slot();
  void wake();

  Backend& backend_;
  Task wake_;
  bool woken_ = false;

  boost::circular_buffer<Slot> slots_;
  std::uint64_t first_sequence_ = 0;
  std::size_t request_bytes_ = 0;
  std::size_t small_allowances_ = 0;  // Slots that have each.
  std::size_t full_allowances_ = 0;
  std::size_t repeats_ = 0;
  bool alone_ = false;
  std::shared_ptr<FanOut> fan_out_;

  OutputQueue output_;
};

}  // namespace gyre
