#pragma once

#include <vector>

#include "node/runtime/scope.hpp"
#include "node/sync/sync.hpp"

namespace gyre {

// Deletes every record in some spans, a page at a time. Nothing else may write there meanwhile.
// Destroying it stops it.
class Sweeper {
 public:
  // Hears how many bytes the last page had, and says when to take the next and of what size.
  using Pace = Callback<std::size_t, Callback<std::size_t>>;

  // `spans` ascend. `done` runs once the deletions are synced, with a span around them that is
  // empty if there were none. It may destroy the sweeper. With no `pace` it goes at full speed.
  Sweeper(Sync& sync, std::vector<KeySpan> spans, Callback<const KeySpan&> done,
          Pace pace = nullptr);

 private:
  void seek();
  void scan();
  void erase(ScanPage page);
  void finish();

  Sync& sync_;
  std::vector<KeySpan> spans_;  // What is left, last first.
  Callback<const KeySpan&> done_;
  Pace pace_;
  std::size_t unpaced_bytes_ = 0;
  KeySpan erased_;
  Scope scope_;
};

}  // namespace gyre
