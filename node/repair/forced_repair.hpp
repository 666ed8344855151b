#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "node/repair/comparison.hpp"
#include "node/repair/survey.hpp"

namespace gyre {

// `gyre repair`: has every replica of this node's zones read them from its disk, and compares them.
class ForcedRepair {
 public:
  struct Status {
    bool running = false;
    double progress = 0;
    std::uint64_t compared_bytes = 0;
    std::uint64_t differing_records = 0;
    std::string error;  // Why it stopped early.
  };

  ForcedRepair(Upkeep& upkeep, Survey& survey)
      : upkeep_(upkeep), sync_(upkeep.sync), survey_(survey) {}

  // Of one keyspace or of all. It takes the place of a repair that is running.
  void start(std::optional<Generation> keyspace);
  void on_ring_adopted();

  const Status& status() const { return status_; }

 private:
  void next_run();
  std::optional<std::string> obstacle(const Zone& zone) const;
  void compare(const KeySpan& span, std::uint64_t bytes);
  void advance_past(const KeySpan& span);
  double weight_of(const Zone& zone) const;
  void stop(std::string error);

  Upkeep& upkeep_;
  Sync& sync_;
  Survey& survey_;
  Status status_;
  Instant started_;
  std::vector<Zone> remaining_;  // The next is last.
  double total_weight_ = 0;
  unsigned failures_ = 0;
  std::optional<Comparison> comparison_;
  Scope scope_;
};

}  // namespace gyre
