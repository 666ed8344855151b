#pragma once

#include <cstdint>
#include <limits>
#include <list>
#include <memory>
#include <set>

#include "node/repair/leaves.hpp"
#include "node/repair/upkeep.hpp"

namespace gyre {

// Tallies spans of this node's store. It scans only what has been written since the last time, so
// a write costs one lookup and an idle node reads nothing.
class Survey {
 public:
  explicit Survey(Upkeep& upkeep);

  struct Request {
    KeySpan span;
    Instant scanned_since;  // Older leaves are scanned again.
    std::optional<Pledge> pledge;
    std::uint64_t most_bytes = std::numeric_limits<std::uint64_t>::max();
  };

  // `done` may run at once. It gets the span covered, which is less only if it passed `most_bytes`.
  void tally(Request request, Callback<const KeySpan&, const Tally&> done);

  void receive(const Caller& caller, const Summarize& summarize);

  // A flush keeps the `same_replicas`, so what was compared among them stays so.
  void on_ring_adopted(bool same_replicas);
  void on_loss(const KeySpan& span);

  void fit_leaves_to(std::uint64_t stored_bytes);
  void coalesce(const KeySpan& span) { leaves_.coalesce(span, leaf_bytes_); }
  Leaves& leaves() { return leaves_; }

  // Once it is ready, false only if the keyspace has had no record here since the start.
  bool may_hold(Generation keyspace) const { return used_.contains(keyspace); }
  bool ready() const { return probed_; }

  // Since the start.
  std::uint64_t written_bytes() const { return written_bytes_; }

 private:
  struct Job {
    Request request;
    Callback<const KeySpan&, const Tally&> done;
    std::string reached;
    Tally tally;
    // While it scans: the part from `reached` on that no write has touched since it began to.
    std::string untouched_until;
    bool touched = false;  // Something in its span has changed since it began.
    bool spoiled = false;  // It is from before a loss or a new ring, so it makes no leaves.
  };
  using Jobs = std::list<Job>;
  struct Answer;

  void probe_keyspaces(std::string from);
  void note_write(std::string_view key);
  void spoil_jobs();
  void advance(Jobs::iterator job);
  void scan(Jobs::iterator job, std::string end);
  void add_next_part(const std::shared_ptr<Answer>& answer);

  Upkeep& upkeep_;
  Context context_;
  Leaves leaves_;
  std::uint64_t leaf_bytes_ = 0;
  Jobs jobs_;
  std::set<Generation> used_;
  bool probed_ = false;
  std::uint64_t written_bytes_ = 0;
};

}  // namespace gyre
