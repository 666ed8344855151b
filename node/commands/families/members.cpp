#include "node/commands/families/members.hpp"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <charconv>
#include <limits>

#include "node/commands/families/arguments.hpp"
#include "node/commands/families/scores.hpp"
#include "node/commands/glob.hpp"
#include "node/commands/page_size.hpp"
#include "ring/support/random.hpp"

namespace gyre::members {
namespace {

constexpr std::size_t kMostSortedIntegers = 512;

// However large a COUNT is, a step of a scan stays a small job.
constexpr std::uint64_t kMostScanned = 100'000;
constexpr std::uint64_t kMostScannedBytes = 16 * kMiB;

// The members at `count` ranks, each of which may lie in another page.
std::vector<Item> pick(Collection& collection, std::uint64_t count, auto next_rank) {
  Keys& keys = collection.store.keys;
  std::vector<Item> picked;
  // Kept from overflowing.
  const std::uint64_t bounded = std::min<std::uint64_t>(count, kMaxRequestBytes);
  const std::uint64_t page_total =
      std::min(collection.items.totals().bytes, bounded * page_bytes());
  if (!keys.reserve(page_total + bounded * sizeof(Item))) return picked;
  picked.reserve(count);
  std::size_t bytes = 0;
  for (std::uint64_t i = 0; i < count; ++i) {
    if (const Item* item = collection.items.at(next_rank(i))) {
      picked.push_back(*item);
      bytes += item->totals().bytes;
    }
  }
  if (bytes > page_total && !keys.reserve(bytes - page_total)) picked.clear();
  return picked;
}

std::optional<std::uint64_t> parse_cursor(std::string_view text) {
  std::uint64_t cursor = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), cursor);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return cursor;
}

// Takes a step from `cursor`, and moves that on. Members with one hash come in the same step.
std::vector<Item> scan_step(Collection& collection, std::uint64_t& cursor, std::uint64_t count) {
  Tree& tree = collection.items;
  const std::uint64_t usual_bytes = 1 + collection.stored_bytes() / tree.size();
  count = std::min(tree.size() <= kMostInOrder ? tree.size() : count, kMostScanned);
  count = std::min(count, 1 + kMostScannedBytes / usual_bytes);
  const auto begin = cursor == 0 ? 0 : tree.rank_of(score_key(collection, cursor, {}));
  if (!begin) return {};
  auto items = tree.read({*begin, *begin + count});
  const Item* next = tree.at(*begin + count);
  while (next != nullptr && !items.empty() && number_of(next->key) == number_of(items.back().key)) {
    items.push_back(*next);
    next = tree.at(*begin + items.size());
  }
  cursor = next != nullptr ? number_of(next->key) : 0;
  return items;
}

}  // namespace

void arrange(KeyType type, std::vector<Item>& items) {
  const auto sort_by = [&](const auto& position) {
    std::stable_sort(items.begin(), items.end(),
                     [&](const Item& a, const Item& b) { return position(a) < position(b); });
  };
  const auto integer = [](const Item& item) { return parse_integer(member_of(item.key)); };
  if (type == KeyType::hash && items.size() <= kMostInOrder) {
    sort_by([](const Item& item) { return item.serial; });
  } else if (type == KeyType::zset && items.size() <= kMostInOrder) {
    sort_by([](const Item& item) { return std::pair(item.value, member_of(item.key)); });
  } else if (type == KeyType::set && items.size() <= kMostSortedIntegers &&
             std::all_of(items.begin(), items.end(), integer)) {
    sort_by(integer);
  }
}

std::vector<Item> pick_distinct(Collection& collection, std::uint64_t count) {
  const std::uint64_t size = collection.size();
  if (count >= size) return collection.items.read_all();
  // The start of a shuffle of all ranks, which notes only those that have moved.
  Random random(collection.store.keys.random_number());
  absl::flat_hash_map<std::uint64_t, std::uint64_t> moved;
  return pick(collection, count, [&](std::uint64_t i) {
    const auto found = moved.find(i);
    const std::uint64_t displaced = found != moved.end() ? found->second : i;
    const std::uint64_t other = i + random.below(size - i);
    return std::exchange(moved.try_emplace(other, other).first->second, displaced);
  });
}

void scan(KeyType type, Keys& keys, const Request& args, Reply& reply) {
  auto cursor = parse_cursor(args[2]);
  if (!cursor) return reply.error("ERR invalid cursor");
  Collection collection(keys, args[1], type);
  std::int64_t count = 10;
  std::optional<std::string_view> pattern;
  // Redis does not look at the options if there is no key.
  for (std::size_t i = 3; i < args.size() && !collection.empty(); i += 2) {
    if (i + 1 == args.size()) return reply.error(kSyntaxError);
    if (is_keyword(args[i], "match")) {
      pattern = args[i + 1];
      continue;
    }
    if (!is_keyword(args[i], "count")) return reply.error(kSyntaxError);
    const auto number = read_integer(args[i + 1], reply);
    if (!number) return;
    if (*number < 1) return reply.error(kSyntaxError);
    count = *number;
  }
  if (pattern && pattern->size() > kMaxPatternBytes) return reply.error(kLongPatternError);

  std::vector<Item> items;
  if (collection.empty()) {
    cursor = 0;
  } else {
    items = scan_step(collection, *cursor, count);
  }
  if (items.size() == collection.size()) arrange(type, items);
  if (pattern && pattern != "*") {
    std::erase_if(items,
                  [&](const Item& item) { return !matches_glob(*pattern, member_of(item.key)); });
  }
  collection.store.load_values(items);
  reply.array(2);
  reply.bulk(std::to_string(*cursor));
  reply.array(type == KeyType::set ? items.size() : 2 * items.size());
  for (const Item& item : items) {
    reply.bulk(member_of(item.key));
    if (type == KeyType::hash) reply.bulk(item.value);
    if (type == KeyType::zset) reply.real_as_bulk(score_in(item.value));
  }
}

void reply_random(KeyType type, Keys& keys, const Request& args, Reply& reply) {
  if (type == KeyType::set && args.size() > 3) return reply.error(kSyntaxError);
  const auto count = args.size() == 2 ? 1 : read_symmetric_integer(args[2], reply);
  if (!count) return;
  const bool with_values = args.size() > 3;
  if (with_values) {
    if (args.size() > 4 ||
        !is_keyword(args[3], type == KeyType::hash ? "withvalues" : "withscores")) {
      return reply.error(kSyntaxError);
    }
    if (std::abs(*count) > std::numeric_limits<std::int64_t>::max() / 2) {
      return reply.error("ERR value is out of range");
    }
  }

  Collection collection(keys, args[1], type);
  std::vector<Item> items;
  if (*count >= 0 || collection.empty()) {
    items = pick_distinct(collection, std::abs(*count));
  } else {
    Random random(keys.random_number());
    items = pick(collection, -*count, [&](auto) { return random.below(collection.size()); });
  }
  if (args.size() == 2) return items.empty() ? reply.null() : reply.bulk(member_of(items[0].key));
  if (with_values) collection.store.load_values(items);
  begin_members(reply, items.size(), with_values);
  for (const Item& item : items) {
    begin_member(reply, with_values);
    reply.bulk(member_of(item.key));
    if (!with_values) continue;
    type == KeyType::hash ? reply.bulk(item.value) : reply.real(score_in(item.value));
  }
}

void remove(KeyType type, Keys& keys, const Request& args, Reply& reply) {
  Collection collection(keys, args[1], type);
  const std::uint64_t before = collection.size();
  for (std::size_t i = 2; i < args.size(); ++i) collection.items.take(collection.key_of(args[i]));
  reply_count(reply, before - collection.size());
  collection.save();
}

void reply_size(KeyType type, Keys& keys, const Request& args, Reply& reply) {
  reply_count(reply, Collection(keys, args[1], type).size());
}

}  // namespace gyre::members
