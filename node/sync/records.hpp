#pragma once

#include <boost/container/small_vector.hpp>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "node/sync/packing.hpp"

// Lists of records, as replicas compare and exchange them.
namespace gyre {

// One key, as several replicas have it.
struct Finding {
  std::string key;
  Record record;                                       // The highest.
  boost::container::small_vector<Ballot, 3> versions;  // In each list; zero where it is absent.

  bool unanimous() const;
};

// What several replicas have of one span, as far as all their pages reach.
class Listings {
 public:
  explicit Listings(KeySpan span) : span_(std::move(span)) {}

  // Takes the answers to a Fetch of span(). False, and of no further use, unless there are some and
  // each is intact and covers some of the span and no more.
  [[nodiscard]] bool add(const std::vector<Page>& pages);

  // `records` ascend.
  void add(std::vector<KeyedRecord> records) { lists_.emplace_back(std::move(records)); }

  const KeySpan& span() const { return span_; }
  std::size_t size() const { return lists_.size(); }

  // Ascending.
  std::vector<Finding> line_up() &&;

 private:
  KeySpan span_;
  std::vector<std::optional<std::vector<KeyedRecord>>> lists_;  // Empty if the same as the first.
};

// Neighbouring items of one partition, so that one visit can serve them all.
template <typename Item>
struct PartitionItems {
  PartitionKey partition;
  std::vector<Item> rows;
  std::optional<Item> head;

  std::vector<std::string> row_names() const {
    std::vector<std::string> names;
    names.reserve(rows.size());
    for (const auto& row : rows) names.emplace_back(partition.row_name(row.key));
    return names;
  }
};

// Leaves out items whose `key` is not a record's.
template <typename Item>
std::vector<PartitionItems<Item>> by_partition(std::vector<Item> items) {
  std::vector<PartitionItems<Item>> groups;
  for (auto& item : items) {
    auto partition = PartitionKey::of_record(item.key);
    if (!partition) continue;
    if (groups.empty() || groups.back().partition != *partition) {
      groups.push_back({std::move(*partition)});
    }
    if (item.key == groups.back().partition.head_key()) {
      groups.back().head = std::move(item);
    } else {
      groups.back().rows.push_back(std::move(item));
    }
  }
  return groups;
}

}  // namespace gyre
