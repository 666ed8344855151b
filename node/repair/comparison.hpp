#pragma once

#include <cstdint>
#include <vector>

#include "node/repair/upkeep.hpp"
#include "node/runtime/scope.hpp"

namespace gyre {

// About how much of its own data a node compares as one.
inline constexpr std::uint64_t kRunBytes = std::uint64_t{4} << 20U;

// Compares a span among replicas by descending their hash trees to the records that differ, and
// has each replica sync those that it is behind on. Destroying it stops it.
class Comparison {
 public:
  struct Result {
    bool completed = true;
    bool equal = true;
    Summary summary;  // What all have, if they are equal.
    std::uint64_t differing_records = 0;
  };

  struct Plan {
    KeySpan span;
    std::vector<NodeId> replicas;  // With this node.
    Instant scanned_since;
    Pacer::Urgency urgency = Pacer::Urgency::routine;
    Duration patience{};
    std::optional<Pledge> pledge;
  };

  // `done` runs later, and may destroy the comparison.
  Comparison(Upkeep& upkeep, Plan plan, Callback<Result> done);

 private:
  struct Step {
    KeySpan span;
    std::uint32_t parts = 0;  // Zero to list its records.
  };

  void next();
  void rest_then_next();
  void on_summaries(const Step& step, const std::vector<Summaries>& replies);
  void on_listings(const KeySpan& span, const std::vector<Page>& pages);
  void give_up();

  Upkeep& upkeep_;
  Sync& sync_;
  Plan plan_;
  Callback<Result> done_;
  std::vector<Step> steps_;  // The next is last.
  Instant step_began_;
  Result result_;
  Scope scope_;
};

}  // namespace gyre
