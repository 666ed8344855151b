#include <algorithm>
#include <limits>
#include <optional>
#include <vector>

#include "node/commands/collection.hpp"
#include "node/commands/families/arguments.hpp"
#include "node/commands/families/members.hpp"
#include "node/commands/families/pops.hpp"
#include "node/commands/families/tables.hpp"

namespace gyre::lists {
namespace {

constexpr KeyType kType = KeyType::list;
constexpr EndNames kEnds{"left", "right"};
constexpr std::uint64_t kNoLimit = std::numeric_limits<std::uint64_t>::max();

void push_one(Collection& list, End end, std::string_view element) {
  list.items.insert_at(end == End::front ? 0 : list.size(), {.value = element});
}

// In the order in which they come off.
std::vector<Item> pop_some(Collection& list, End end, std::uint64_t count) {
  const Ranks ranks = ranks_at(end, count, {0, list.size()});
  auto items = list.read_values(ranks);
  list.items.erase(ranks);
  if (end == End::back) std::reverse(items.begin(), items.end());
  return items;
}

void reply_elements(Reply& reply, const std::vector<Item>& items) {
  reply.array(items.size());
  for (const Item& item : items) reply.bulk(item.value);
}

void reply_only(Reply& reply, const std::vector<Item>& items) {
  items.empty() ? reply.null() : reply.bulk(items[0].value);
}

void push(End end, bool creates, Keys& keys, const Request& args, Reply& reply) {
  Collection list(keys, args[1], kType);
  if (list.empty() && !creates) return reply.integer(0);
  for (std::size_t i = 2; i < args.size(); ++i) push_one(list, end, args[i]);
  reply_count(reply, list.size());
  list.save();
}

void pop(End end, Keys& keys, const Request& args, Reply& reply) {
  if (args.size() > 3) return reply.error(arity_error(lower_case(args[0])));
  const bool has_count = args.size() == 3;
  const auto count = has_count ? read_count(args[2], reply) : 1;
  if (!count) return;
  Collection list(keys, args[1], kType);
  if (has_count && list.empty()) return reply.null_array();
  const auto items = pop_some(list, end, *count);
  has_count ? reply_elements(reply, items) : reply_only(reply, items);
  list.save();
}

void pop_named(Collection& list, std::string_view name, const MultiPop& pop, bool as_array,
               Reply& reply) {
  const auto items = pop_some(list, pop.end, pop.count);
  reply.array(2);
  reply.bulk(name);
  as_array ? reply_elements(reply, items) : reply_only(reply, items);
  list.save();
}

constexpr PopFamily kFamily{kType, kEnds, pop_named};

void move_element(bool blocks, End from, End to, Keys& keys, const Request& args, Reply& reply) {
  if (blocks && !read_timeout(args[args.size() - 1], reply)) return;
  Collection source(keys, args[1], kType);
  if (source.empty()) return blocks ? reply.null_array() : reply.null();
  std::optional<Collection> other;
  Collection& target = args[1] == args[2] ? source : other.emplace(keys, args[2], kType);
  const auto items = pop_some(source, from, 1);
  // Even if the element is not at hand, to ask for the target's pages.
  push_one(target, to, items.empty() ? "" : items[0].value);
  reply_only(reply, items);
  source.save();
  if (other) other->save();
}

void lmove(bool blocks, Keys& keys, const Request& args, Reply& reply) {
  const auto from = kEnds.read(args[3], reply);
  const auto to = from ? kEnds.read(args[4], reply) : std::nullopt;
  if (from && to) move_element(blocks, *from, *to, keys, args, reply);
}

// Empty if the index is out of range.
Ranks rank_at(const Collection& list, std::int64_t index) {
  return IndexRange{index, index}.within(list.size());
}

void lindex(Keys& keys, const Request& args, Reply& reply) {
  Collection list(keys, args[1], kType);
  const auto index = list.empty() ? 0 : read_integer(args[2], reply);
  if (index) reply_only(reply, list.read_values(rank_at(list, *index)));
}

void lset(Keys& keys, const Request& args, Reply& reply) {
  Collection list(keys, args[1], kType);
  if (list.empty()) return reply.error(kNoSuchKey);
  const auto index = read_integer(args[2], reply);
  if (!index) return;
  const Ranks rank = rank_at(list, *index);
  if (rank.size() == 0) return reply.error("ERR index out of range");
  list.items.replace_at(rank.begin, args[3]);
  list.save();
  reply.ok();
}

void lrange(Keys& keys, const Request& args, Reply& reply) {
  const auto range = read_index_range(args, 2, reply);
  if (!range) return;
  Collection list(keys, args[1], kType);
  const auto items = list.read_values(range->within(list.size()));
  if (!keys.failed()) reply_elements(reply, items);
}

void ltrim(Keys& keys, const Request& args, Reply& reply) {
  const auto range = read_index_range(args, 2, reply);
  if (!range) return;
  Collection list(keys, args[1], kType);
  const Ranks kept = range->within(list.size());
  list.items.erase({kept.end, list.size()});
  list.items.erase({0, kept.begin});
  list.save();
  reply.ok();
}

// The ranks of the first `most` elements that equal `wanted`, among the `reach` nearest to an end.
// It reads windows that grow fast, so that it costs about what it passes, in few round trips.
std::vector<std::uint64_t> search(Collection& list, std::string_view wanted, End from,
                                  std::uint64_t most, std::uint64_t reach = kNoLimit) {
  std::vector<std::uint64_t> found;
  Ranks left = ranks_at(from, reach, {0, list.size()});
  for (std::uint64_t count = most == kNoLimit ? most : 64; left.size() != 0;) {
    const Ranks window = ranks_at(from, count, left);
    auto items = list.items.read(window);
    // A value of another size need not be fetched.
    for (Item& item : items) {
      if (item.value_size() == wanted.size()) list.store.load_values({&item, 1});
    }
    if (list.store.keys.failed()) return {};
    for (std::size_t passed = 0; passed < items.size(); ++passed) {
      const std::size_t i = from == End::front ? passed : items.size() - 1 - passed;
      if (items[i].value_size() != wanted.size() || items[i].value != wanted) continue;
      found.push_back(window.begin + i);
      if (found.size() == most) return found;
    }
    left = from == End::front ? Ranks{window.end, left.end} : Ranks{left.begin, window.begin};
    count = 4 * window.size();
  }
  return found;
}

void linsert(Keys& keys, const Request& args, Reply& reply) {
  const auto side = EndNames{"before", "after"}.read(args[2], reply);
  if (!side) return;
  Collection list(keys, args[1], kType);
  if (list.empty()) return reply.integer(0);
  const auto found = search(list, args[3], End::front, 1);
  if (found.empty()) return reply.integer(-1);
  list.items.insert_at(found[0] + (side == End::back ? 1 : 0), {.value = args[4]});
  reply_count(reply, list.size());
  list.save();
}

void lrem(Keys& keys, const Request& args, Reply& reply) {
  const auto count = read_integer(args[2], reply);
  if (!count) return;
  Collection list(keys, args[1], kType);
  const auto most = static_cast<std::uint64_t>(*count);
  auto found = *count < 0 ? search(list, args[3], End::back, 0 - most)
                          : search(list, args[3], End::front, most == 0 ? kNoLimit : most);
  if (*count >= 0) std::reverse(found.begin(), found.end());
  for (const std::uint64_t rank : found) list.items.erase({rank, rank + 1});
  reply_count(reply, found.size());
  list.save();
}

void lpos(Keys& keys, const Request& args, Reply& reply) {
  std::optional<std::int64_t> rank = 1;
  std::optional<std::uint64_t> count;
  std::optional<std::uint64_t> reach = 0;
  for (std::size_t i = 3; i < args.size(); i += 2) {
    if (i + 1 == args.size()) return reply.error(kSyntaxError);
    if (is_keyword(args[i], "rank")) {
      rank = read_symmetric_integer(args[i + 1], reply);
      if (!rank) return;
      if (rank != 0) continue;
      return reply.error(
          "ERR RANK can't be zero: use 1 to start from the first match, 2 from the second ... or "
          "use negative to start from the end of the list");
    }
    if (is_keyword(args[i], "count")) {
      count = read_at_least(0, args[i + 1], "ERR COUNT can't be negative", reply);
      if (!count) return;
    } else if (is_keyword(args[i], "maxlen")) {
      reach = read_at_least(0, args[i + 1], "ERR MAXLEN can't be negative", reply);
      if (!reach) return;
    } else {
      return reply.error(kSyntaxError);
    }
  }
  Collection list(keys, args[1], kType);
  const std::uint64_t skipped = std::abs(*rank) - 1;
  const auto found =
      search(list, args[2], *rank > 0 ? End::front : End::back,
             count == 0U ? kNoLimit : skipped + count.value_or(1), *reach == 0 ? kNoLimit : *reach);
  const auto kept = std::span(found).subspan(std::min<std::size_t>(skipped, found.size()));
  if (!count) return kept.empty() ? reply.null() : reply_count(reply, kept[0]);
  reply.array(kept.size());
  for (const std::uint64_t position : kept) reply_count(reply, position);
}

constexpr unsigned kMoves = kWrites | kReturnsValues;
constexpr unsigned kPops = kMoves | kFrees;

// clang-format off
constexpr Command kCommands[] = {
  {"blmove", 6, kMoves | kBlocks, kTwoKeys, with<lmove, true>, "LMOVE that waits for an element."},
  {"blmpop", -5, kPops | kBlocks, kTimeoutThenNumberedKeys, with<multi_pop, &kFamily, true>,
   "LMPOP that waits for an element."},
  {"blpop", -3, kPops | kBlocks, kKeysThenTimeout, with<blocking_pop, &kFamily, End::front>,
   "Takes the first element of one of several lists, and waits for one."},
  {"brpop", -3, kPops | kBlocks, kKeysThenTimeout, with<blocking_pop, &kFamily, End::back>,
   "Takes the last element of one of several lists, and waits for one."},
  {"brpoplpush", 4, kMoves | kBlocks, kTwoKeys, with<move_element, true, End::back, End::front>,
   "RPOPLPUSH that waits for an element."},
  {"lindex", 3, kReturnsValues, kOneKey, lindex, "Reads the element at an index."},
  {"linsert", 5, kMoves, kOneKey, linsert, "Inserts an element beside another."},
  {"llen", 2, 0, kOneKey, with<members::reply_size, kType>, "Counts the elements."},
  {"lmove", 5, kMoves, kTwoKeys, with<lmove, false>,
   "Moves an element from an end of one list to an end of another."},
  {"lmpop", -4, kPops, kNumberedKeys, with<multi_pop, &kFamily, false>,
   "Takes elements from the first list that has any."},
  {"lpop", -2, kPops, kOneKey, with<pop, End::front>, "Takes elements from the front."},
  {"lpos", -3, kReturnsValues, kOneKey, lpos, "Finds the indexes of an element."},
  {"lpush", -3, kWrites, kOneKey, with<push, End::front, true>, "Adds elements at the front."},
  {"lpushx", -3, kWrites, kOneKey, with<push, End::front, false>, "LPUSH if the list exists."},
  {"lrange", 4, kReturnsValues, kOneKey, lrange, "Reads a range of elements."},
  {"lrem", 4, kPops, kOneKey, lrem, "Deletes elements by their value."},
  {"lset", 4, kWrites, kOneKey, lset, "Replaces the element at an index."},
  {"ltrim", 4, kWrites | kFrees, kOneKey, ltrim, "Deletes all but a range of elements."},
  {"rpop", -2, kPops, kOneKey, with<pop, End::back>, "Takes elements from the back."},
  {"rpoplpush", 3, kMoves, kTwoKeys, with<move_element, false, End::back, End::front>,
   "LMOVE from the right to the left."},
  {"rpush", -3, kWrites, kOneKey, with<push, End::back, true>, "Adds elements at the back."},
  {"rpushx", -3, kWrites, kOneKey, with<push, End::back, false>, "RPUSH if the list exists."},
};
// clang-format on

}  // namespace

std::span<const Command> table() {
  return kCommands;
}

}  // namespace gyre::lists
