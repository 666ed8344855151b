#pragma once

#include <optional>
#include <vector>

#include "node/repair/upkeep.hpp"
#include "node/sync/pull.hpp"

namespace gyre {

// Keeps this replica from voting where its disk has lost data, and fetches those spans again.
//
// A majority of the others has every value that was chosen with this replica's vote. A round still
// under way may count that vote too, so all of them first promise a ballot above any it accepted.
class Mender {
 public:
  explicit Mender(Upkeep& upkeep) : upkeep_(upkeep), sync_(upkeep.sync) {}

  void on_loss(const Loss& loss);
  void on_ring_adopted() { restart(); }

  // Serves what is left of the spans that it has failed to mend, and returns how many they were.
  std::size_t accept_loss();

  bool is_stuck() const { return !stuck_.empty(); }

 private:
  void restart();
  void next_span();
  void begin(const Zone& zone);
  void end_turn();
  void pull_page();
  void forget_mended();

  Upkeep& upkeep_;
  Sync& sync_;
  const SpanSet& doubts_ = sync_.shards.doubts();
  std::vector<Loss> losses_;
  std::string last_cause_;
  bool warned_of_stuck_ = false;
  SpanSet uncaching_;
  SpanSet stuck_;  // Their last turn failed.
  KeySpan span_;   // The last one tried.
  std::optional<Pull> pull_;
  Scope scope_;
};

}  // namespace gyre
