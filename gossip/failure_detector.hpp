#pragma once

#include <map>
#include <optional>
#include <vector>

#include "gossip/settings.hpp"
#include "ring/ids.hpp"

namespace gyre {

// Judges the nodes that this one pings, by phi-accrual over the gaps between their answers.
// It counts only time during which this node ran, so a pause of its own accuses nobody.
class FailureDetector {
 public:
  struct Findings {
    std::vector<NodeId> watched;   // To be pinged now.
    std::vector<NodeId> suspects;  // To be probed through others too.
    std::vector<NodeId> dead;      // No longer watched.
  };

  explicit FailureDetector(const GossipSettings& settings) : settings_(settings) {}

  // Starts a round. Watches `wanted`, and any earlier node until it answers or is found dead.
  Findings review(const std::vector<NodeId>& wanted, Instant now);

  // The node answered, directly or through another.
  void heard(NodeId id, Instant now);

  void forget(NodeId id) { watches_.erase(id); }

  // It has let two rounds pass unanswered.
  bool is_late(NodeId id) const;

 private:
  struct Watch {
    Duration last_heard{};
    std::optional<Duration> suspected_at;
    int unanswered = 0;
    double mean_gap = 0;  // Moving averages, in microseconds.
    double gap_variance = 0;
  };

  void advance(Instant now);
  bool is_suspect(const Watch& watch) const;

  GossipSettings settings_;
  std::map<NodeId, Watch> watches_;
  std::optional<Instant> last_awake_;
  Duration awake_{};  // The clock by which watches are timed.
};

}  // namespace gyre
