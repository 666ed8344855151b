#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/flat_hash_map.h>

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "storage/disk.hpp"

namespace gyre {

// A segment of the journal that the tables do not have yet, kept in memory for reads.
class Backlog {
 public:
  void add(std::shared_ptr<const Group> group) {
    bytes_ += group->bytes().capacity() + kBytesPerGroup;
    journal_bytes_ += group->bytes().size();
    segment_.push_back(std::move(group));
  }

  const Segment& segment() const { return segment_; }
  bool empty() const { return segment_.empty(); }

  std::size_t journal_bytes() const { return journal_bytes_; }

  // The memory that it takes.
  std::size_t bytes() const { return bytes_ + index_.capacity() * sizeof(Index::value_type); }

  // The key's last edit, if it has one here. Groups are indexed only once a read needs it, since a
  // node whose cache holds its data never reads.
  std::optional<Edit> find(std::string_view key) {
    for (; indexed_ < segment_.size(); ++indexed_) {
      segment_[indexed_]->for_each([&](const Edit& edit) { index_[edit.key] = edit.value; });
    }
    const auto found = index_.find(key);
    return found == index_.end() ? std::nullopt : std::optional(Edit{found->first, found->second});
  }

  // Calls `visit` with the last edit of each key from `begin` on, ascending, while it returns true.
  template <typename Visit>
  void walk(std::string_view begin, Visit visit) {
    fill_buckets();
    for (auto at = buckets_.lower_bound(bucket_of(begin)); at != buckets_.end(); ++at) {
      const auto& edits = at->second.in_order();
      for (auto edit = edits.lower_bound(begin); edit != edits.end(); ++edit) {
        if (!visit(Edit{edit->first, edit->second})) return;
      }
    }
  }

 private:
  // Edits whose keys begin alike. Only those that a scan reaches are ever sorted.
  struct Bucket {
    using Sorted = absl::btree_map<std::string_view, std::optional<std::string_view>>;

    Sorted sorted;
    std::vector<Edit> newer;

    const Sorted& in_order();
  };

  static std::uint64_t bucket_of(std::string_view key);
  void fill_buckets();

  using Index = absl::flat_hash_map<std::string_view, std::optional<std::string_view>>;
  static constexpr std::size_t kBytesPerGroup = 80;

  Segment segment_;
  std::size_t bytes_ = 0;
  std::size_t journal_bytes_ = 0;
  Index index_;
  std::size_t indexed_ = 0;
  absl::btree_map<std::uint64_t, Bucket> buckets_;
  std::size_t bucketed_ = 0;
};

// `page` is what the tables have of a span from `begin` on. Applies the backlog's edits to it, and
// ends it earlier if they take it past `budget` bytes.
void overlay(ScanPage& page, std::string_view begin, std::size_t budget, Backlog& backlog);

}  // namespace gyre
