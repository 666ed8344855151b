#include "storage/backlog.hpp"

#include <algorithm>
#include <boost/endian/conversion.hpp>
#include <cstring>
#include <utility>

namespace gyre {

const Backlog::Bucket::Sorted& Backlog::Bucket::in_order() {
  for (const auto& edit : std::exchange(newer, {})) sorted.insert_or_assign(edit.key, edit.value);
  return sorted;
}

// Of a record's key, this takes the keyspace and ten bits of the token.
std::uint64_t Backlog::bucket_of(std::string_view key) {
  std::uint64_t prefix = 0;
  if (!key.empty()) std::memcpy(&prefix, key.data(), std::min(key.size(), sizeof prefix));
  return boost::endian::big_to_native(prefix) >> 14U;
}

void Backlog::fill_buckets() {
  for (; bucketed_ < segment_.size(); ++bucketed_) {
    segment_[bucketed_]->for_each([&](const Edit& edit) {
      buckets_[bucket_of(edit.key)].newer.push_back(edit);
      bytes_ += sizeof edit;
    });
  }
}

void overlay(ScanPage& page, std::string_view begin, std::size_t budget, Backlog& backlog) {
  auto older = std::exchange(page.entries, {});
  auto next_older = older.begin();
  std::size_t bytes = 0;
  const auto has_room_for = [&](std::string_view key) {
    if (bytes > budget && key < page.end) page.end = key;
    return key < page.end;
  };
  const auto keep_older_below = [&](std::string_view key) {
    for (; next_older != older.end() && next_older->key < key && has_room_for(next_older->key);
         ++next_older) {
      bytes += next_older->key.size() + next_older->value.size();
      page.entries.push_back(std::move(*next_older));
    }
  };
  backlog.walk(begin, [&](const Edit& edit) {
    keep_older_below(edit.key);
    if (!has_room_for(edit.key)) return false;
    if (next_older != older.end() && next_older->key == edit.key) ++next_older;
    // An erasure counts too, which bounds the work.
    bytes += edit.key.size() + edit.value.value_or("").size();
    if (edit.value) page.entries.push_back({std::string(edit.key), std::string(*edit.value)});
    return true;
  });
  keep_older_below(std::string(page.end));
}

}  // namespace gyre
