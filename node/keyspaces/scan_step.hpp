#pragma once

#include <optional>
#include <string>
#include <vector>

#include "node/keyspaces/cursor.hpp"
#include "node/keyspaces/key_reader.hpp"
#include "node/runtime/whole_node.hpp"

namespace gyre {

// Finds all keys from a cursor up to a place of its choice, which is the next cursor. It stops
// between buckets if it can, and within the first if that alone is too much for one step.
class ScanStep {
 public:
  // Looks only at `ranges`, which ascend and consist of whole buckets. `done` runs later, and may
  // destroy the step.
  ScanStep(Sync& sync, const KeyQuery& query, WallTime now, std::vector<TokenRange> ranges,
           Callback<FoundKeys> done);

 private:
  void begin();
  bool has_enough() const;
  bool find_next_page();
  void read_on();
  void on_page(KeyPage page);
  void finish();

  Sync& sync_;
  KeyQuery query_;
  WallTime now_;
  std::vector<TokenRange> ranges_;
  Callback<FoundKeys> done_;

  Generation keyspace_{};
  std::size_t range_ = 0;
  std::string reached_;
  std::uint64_t limit_ = cursor::kEnd;
  std::vector<KeyPage::Key> found_;
  std::size_t found_bytes_ = 0;
  std::size_t passed_over_ = 0;  // Deleted or expired.
  unsigned pages_ = 0;
  std::optional<KeyReader> reader_;
  Scope scope_;
};

}  // namespace gyre
