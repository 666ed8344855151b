#include "storage/group.hpp"

#include <algorithm>
#include <array>
#include <boost/endian/buffers.hpp>
#include <boost/endian/conversion.hpp>
#include <cstring>

#include "ring/support/invariant.hpp"

namespace gyre {
namespace {

constexpr std::uint32_t kErased = 0xFFFFFFFF;
constexpr std::size_t kKeptBytes = std::size_t{4} << 20U;

struct Lengths {
  boost::endian::little_uint32_buf_t key;
  boost::endian::little_uint32_buf_t value;
};

// A key's first bytes as numbers, so that sorting seldom follows a pointer.
struct SortKey {
  std::array<std::uint64_t, 2> prefix{};
  std::size_t index = 0;

  SortKey(std::string_view key, std::size_t index) : index(index) {
    std::memcpy(prefix.data(), key.data(), std::min(key.size(), sizeof prefix));
    for (auto& word : prefix) boost::endian::big_to_native_inplace(word);
  }
};

}  // namespace

void Group::begin_edit(std::string_view key, std::uint32_t value_size) {
  Lengths lengths{};
  lengths.key = static_cast<std::uint32_t>(key.size());
  lengths.value = value_size;
  bytes_.append(reinterpret_cast<const char*>(&lengths), sizeof lengths).append(key);
}

void Group::put(std::string_view key, std::string_view value) {
  begin_edit(key, static_cast<std::uint32_t>(value.size()));
  bytes_ += value;
}

void Group::put(std::string_view key, const Record& record) {
  begin_edit(key, static_cast<std::uint32_t>(kRecordHeaderBytes + record.size()));
  append_record(bytes_, record);
}

void Group::erase(std::string_view key) {
  begin_edit(key, kErased);
}

void Group::clear() {
  bytes_.clear();
  if (bytes_.capacity() > kKeptBytes) bytes_.shrink_to_fit();
}

Edit Group::take_edit(std::string_view& rest) {
  const auto take = [&](std::size_t size) {
    INVARIANT(size <= rest.size());
    const auto front = rest.substr(0, size);
    rest.remove_prefix(size);
    return front;
  };
  Lengths lengths{};
  std::memcpy(&lengths, take(sizeof lengths).data(), sizeof lengths);
  Edit edit{take(lengths.key.value())};
  if (lengths.value.value() != kErased) edit.value = take(lengths.value.value());
  return edit;
}

std::vector<Edit> net_effect(const Segment& segment) {
  std::vector<Edit> edits;
  std::vector<SortKey> order;
  std::size_t count = 0;
  for (const auto& group : segment) group->for_each([&](const Edit&) { ++count; });
  edits.reserve(count);
  order.reserve(count);
  for (const auto& group : segment) {
    group->for_each([&](const Edit& edit) {
      order.emplace_back(edit.key, edits.size());
      edits.push_back(edit);
    });
  }
  const auto same_key = [&](const SortKey& a, const SortKey& b) {
    return a.prefix == b.prefix && edits[a.index].key == edits[b.index].key;
  };
  std::sort(order.begin(), order.end(), [&](const SortKey& a, const SortKey& b) {
    if (a.prefix[0] != b.prefix[0]) return a.prefix[0] < b.prefix[0];
    if (a.prefix[1] != b.prefix[1]) return a.prefix[1] < b.prefix[1];
    const int by_key = edits[a.index].key.compare(edits[b.index].key);
    return by_key != 0 ? by_key < 0 : a.index > b.index;
  });
  order.erase(std::unique(order.begin(), order.end(), same_key), order.end());

  std::vector<Edit> latest;
  latest.reserve(order.size());
  for (const auto& key : order) latest.push_back(edits[key.index]);
  return latest;
}

}  // namespace gyre
