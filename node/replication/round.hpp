#pragma once

#include <absl/container/inlined_vector.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "node/replication/draft.hpp"
#include "node/replication/stragglers.hpp"
#include "node/wire/context.hpp"
#include "node/wire/quorum.hpp"

namespace gyre {

// An operation may take this long, plus time for its size.
inline constexpr Duration kCommandTimeout = 2s;

// How often a running round is checked on.
inline constexpr Duration kRoundSweep = 20ms;

struct Finished {
  std::unique_ptr<Operation> operation;
  Outcome outcome = Outcome::done;
  std::string result;
};

// What rounds need from their coordinator.
class RoundHost {
 public:
  virtual ~RoundHost() = default;

  virtual WallTime cluster_time() const = 0;
  virtual Stragglers& stragglers() = 0;
  virtual void report(Finished finished) = 0;
  virtual void park(const PartitionKey& partition, std::unique_ptr<Operation> watch) = 0;

  // Replicas beyond a majority are asked at leisure, except for a while after that has kept a round
  // waiting.
  virtual bool allows_leisure() const = 0;
  virtual void regret_leisure() = 0;

  // Calls Round::resume() then, if `id` is still the round's request.
  virtual void resume_after(Duration pause, RequestId id) = 0;
};

// The operations that this node has queued for one partition, and the CASPaxos round that runs
// them as a batch: prepare at a majority, execute on the highest head, accept at a majority.
// A batch of readers first tries a single round trip.
class Round {
 public:
  Round(const ThreadContext& context, RoundHost& host, std::uint32_t slot);

  // Only while it is idle and empty.
  void assign(PartitionKey partition);
  const PartitionKey& partition() const { return partition_; }

  // Its deadline allows time for `bytes`.
  void enqueue(std::unique_ptr<Operation> operation, Instant submitted, std::size_t bytes);
  bool empty() const { return queue_.empty(); }

  // What the operations of the next batch carry.
  std::size_t batch_bytes() const { return next_batch().bytes; }

  // Starts a batch. The round is idle again once that has been reported.
  void begin();
  bool idle() const { return phase_ == Phase::idle; }

  bool awaits(RequestId id) const { return !idle() && id == id_; }
  void receive(NodeId from, Snapshot& snapshot);
  void receive(NodeId from, const Accepted& accepted);
  void receive(NodeId from, const Refusal& refusal);
  void resume();

  // A replica says that the head has changed, perhaps since it answered this round.
  void on_change() { expects_news_ = false; }

  // Call every kRoundSweep while it is not empty.
  void sweep(Instant now);

 private:
  enum class Phase : std::uint8_t { idle, reading, preparing, accepting, pausing };

  using Results = absl::InlinedVector<std::string, 1>;

  struct Queued {
    std::unique_ptr<Operation> operation;
    Instant deadline;
    bool in_doubt = false;  // An Accept with its changes has been sent.
    std::optional<std::uint64_t> seed;
  };

  // The results of the first operations in the queue, if the head of `ballot` is chosen.
  struct Attempt {
    Ballot ballot;
    Results results;
  };

  struct Execution {
    Draft draft;
    Results results;
    absl::InlinedVector<std::size_t, 2> writers;
  };

  struct Extent {
    std::size_t operations = 0;
    std::size_t bytes = 0;
  };

  Extent next_batch() const;
  std::size_t leading(bool growing) const;
  void look(Phase phase);
  std::size_t bytes_to_fetch() const;
  Message request_to_look(std::vector<std::string> rows, Wants wants) const;
  void on_snapshots();
  bool ask_in_place_of_laggards();
  void hint_missed_rows(const Merged& merged);
  void on_read(const Merged& merged);
  void on_prepared(const Merged& merged);
  Execution execute(const Merged& merged, std::size_t most);
  void propose(const Merged& merged, Execution execution);
  void commit(const Ballot& chosen, std::vector<std::string> rows, bool follows_bulk);
  void fetch_too(const Execution& execution);
  void receive_further_rows(NodeId from, Snapshot& snapshot);
  void ask_for_further_rows(bool witnesses);
  bool a_witness_knows_better() const;
  bool add_further_rows();
  void keep_further_names();
  void give_up_on_further_rows();
  void turn_away_growth();
  void retry();
  void release();

  Quorum replicas() const;
  void open_request(Phase phase, std::size_t bytes);
  void expect_work(std::size_t bytes);
  void credit_waiting();
  void expire(Instant now);
  std::string explain_delay() const;
  void conclude(Results results);
  void abandon(std::size_t count, Outcome outcome, const std::string& cause);
  void end_batch(std::size_t count);

  ThreadContext context_;
  RoundHost& host_;
  PartitionKey partition_;
  std::vector<Queued> queue_;
  std::size_t most_operations_ = 0;  // In a batch.

  // The batch.
  Phase phase_ = Phase::idle;
  Instant began_;
  Extent batch_;
  bool grows_ = false;
  Duration allowance_{};  // Added to its deadlines, for the size of what it reads and writes.
  std::vector<std::string> rows_;  // To fetch, ascending.
  std::size_t missing_bytes_ = 0;  // A guess for those that only execution revealed.
  unsigned further_fetches_ = 0;
  std::size_t scouted_ = 0;  // The operations that those were for. No other joins the batch.
  bool watches_ = false;
  bool expects_news_ = false;
  std::vector<Attempt> sent_;  // Those that changed something, oldest first.
  unsigned retries_ = 0;
  std::optional<Refusal::Cause> last_refusal_;

  // The request under way.
  RequestId id_;
  Ballot ballot_;
  Message request_;
  Quorum quorum_;
  std::size_t queued_before_ = 0;  // Only these operations are older than its replies.
  std::vector<Snapshot> snapshots_;
  boost::container::small_vector<NodeId, 4> senders_;  // Of each snapshot.
  Results results_;
  std::vector<std::string> further_rows_;         // Ascending. Not empty while they are fetched.
  std::vector<std::optional<Snapshot>> further_;  // From each of the senders.
  std::vector<std::string> carried_rows_;
  Epoch epoch_ = 0;
  Instant opened_;
  std::size_t work_bytes_ = 0;
  unsigned repeats_ = 0;
  bool outbid_ = false;
  bool replaced_laggards_ = false;
  bool with_witnesses_ = false;
};

}  // namespace gyre
