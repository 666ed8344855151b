#pragma once

#include <absl/container/flat_hash_map.h>

#include <memory>
#include <optional>
#include <string_view>

#include "storage/group.hpp"

namespace gyre {

// A segment of the journal that the tables do not have yet, kept in memory for reads.
class Backlog {
 public:
  void add(std::shared_ptr<const Group> group) {
    bytes_ += group->bytes().capacity() + kBytesPerGroup;
    segment_.push_back(std::move(group));
  }

  const Segment& segment() const { return segment_; }
  bool empty() const { return segment_.empty(); }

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

 private:
  using Index = absl::flat_hash_map<std::string_view, std::optional<std::string_view>>;
  static constexpr std::size_t kBytesPerGroup = 80;

  Segment segment_;
  std::size_t bytes_ = 0;
  Index index_;
  std::size_t indexed_ = 0;
};

}  // namespace gyre
