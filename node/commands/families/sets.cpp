#include <algorithm>
#include <vector>

#include "node/commands/collection.hpp"
#include "node/commands/families/algebra.hpp"
#include "node/commands/families/arguments.hpp"
#include "node/commands/families/members.hpp"
#include "node/commands/families/tables.hpp"

namespace gyre::sets {
namespace {

constexpr KeyType kType = KeyType::set;

void reply_members(Reply& reply, std::vector<Item> items) {
  members::arrange(kType, items);
  reply.set(items.size());
  for (const Item& item : items) reply.bulk(member_of(item.key));
}

void sadd(Keys& keys, const Request& args, Reply& reply) {
  Collection set(keys, args[1], kType);
  const std::uint64_t before = set.size();
  for (std::size_t i = 2; i < args.size(); ++i) set.items.put({set.key_of(args[i])});
  reply_count(reply, set.size() - before);
  set.save();
}

void reply_membership(bool as_array, Keys& keys, const Request& args, Reply& reply) {
  Collection set(keys, args[1], kType);
  if (as_array) reply.array(args.size() - 2);
  for (std::size_t i = 2; i < args.size(); ++i) reply_flag(reply, set.find(args[i]) != nullptr);
}

void smembers(Keys& keys, const Request& args, Reply& reply) {
  Collection set(keys, args[1], kType);
  reply_members(reply, set.items.read_all());
}

void spop(Keys& keys, const Request& args, Reply& reply) {
  if (args.size() > 3) return reply.error(kSyntaxError);
  const auto count = args.size() == 3 ? read_count(args[2], reply) : 1;
  if (!count) return;
  Collection set(keys, args[1], kType);
  const auto items = members::pick_distinct(set, *count);
  for (const Item& item : items) set.items.take(item.key);
  if (args.size() == 3) {
    reply_members(reply, items);
  } else {
    items.empty() ? reply.null() : reply.bulk(member_of(items[0].key));
  }
  set.save();
}

void smove(Keys& keys, const Request& args, Reply& reply) {
  Collection source(keys, args[1], kType);
  if (source.empty()) return reply.integer(0);
  if (args[1] == args[2]) return reply_flag(reply, source.find(args[3]) != nullptr);
  Collection target(keys, args[2], kType);
  const auto key = source.key_of(args[3]);
  const bool found = source.items.take(key).has_value();
  if (found || keys.failed()) target.items.put({key});
  source.save();
  target.save();
  reply_flag(reply, found);
}

void reply_combined(Combination combination, Keys& keys, const Request& args, Reply& reply) {
  Operands operands(kType, keys, args, 1, args.size() - 1);
  std::vector<Item> items;
  for (const Scored& member : operands.combine(combination)) items.push_back({member.key});
  reply_members(reply, std::move(items));
}

void store_combined(Combination combination, Keys& keys, const Request& args, Reply& reply) {
  Operands operands(kType, keys, args, 2, args.size() - 2);
  Collection target(keys.open_anew(args[1]), kType);
  for (const Scored& member : operands.combine(combination)) target.items.put({member.key});
  reply_count(reply, target.size());
  target.save();
}

void sintercard(Keys& keys, const Request& args, Reply& reply) {
  const auto count = read_key_count(args[1], reply);
  if (!count) return;
  if (*count > args.size() - 2) {
    return reply.error("ERR Number of keys can't be greater than number of args");
  }
  std::optional<std::uint64_t> limit = 0;
  for (std::size_t i = 2 + *count; i < args.size(); i += 2) {
    if (!is_keyword(args[i], "limit") || i + 1 == args.size()) return reply.error(kSyntaxError);
    limit = read_at_least(0, args[i + 1], "ERR LIMIT can't be negative", reply);
    if (!limit) return;
  }
  const std::uint64_t size =
      Operands(kType, keys, args, 2, *count).combine(Combination::intersect).size();
  reply_count(reply, *limit == 0 ? size : std::min(size, *limit));
}

constexpr unsigned kStores = kWrites | kReturnsValues;

// clang-format off
constexpr Command kCommands[] = {
  {"sadd", -3, kWrites, kOneKey, sadd, "Adds members."},
  {"scard", 2, 0, kOneKey, with<members::reply_size, kType>, "Counts the members."},
  {"sdiff", -2, kReturnsValues, kAllKeys, with<reply_combined, Combination::subtract>,
   "Gives the members of the first set that no other has."},
  {"sdiffstore", -3, kStores, kAllKeys, with<store_combined, Combination::subtract>,
   "Stores the result of SDIFF."},
  {"sinter", -2, kReturnsValues, kAllKeys, with<reply_combined, Combination::intersect>,
   "Gives the members that all the sets have."},
  {"sintercard", -3, kReturnsValues, kNumberedKeys, sintercard, "Counts the result of SINTER."},
  {"sinterstore", -3, kStores, kAllKeys, with<store_combined, Combination::intersect>,
   "Stores the result of SINTER."},
  {"sismember", 3, 0, kOneKey, with<reply_membership, false>, "Tells whether a member is there."},
  {"smembers", 2, kReturnsValues, kOneKey, smembers, "Lists all members."},
  {"smismember", -3, 0, kOneKey, with<reply_membership, true>, "SISMEMBER for several members."},
  {"smove", 4, kWrites, kTwoKeys, smove, "Moves a member to another set."},
  {"spop", -2, kWrites | kFrees | kReturnsValues, kOneKey, spop, "Takes members at random."},
  {"srandmember", -2, kReturnsValues, kOneKey, with<members::reply_random, kType>,
   "Picks members at random."},
  {"srem", -3, kWrites | kFrees, kOneKey, with<members::remove, kType>, "Deletes members."},
  {"sscan", -3, kReturnsValues, kOneKey, with<members::scan, kType>,
   "Goes through the members, some at a time."},
  {"sunion", -2, kReturnsValues, kAllKeys, with<reply_combined, Combination::unite>,
   "Gives the members that any of the sets has."},
  {"sunionstore", -3, kStores, kAllKeys, with<store_combined, Combination::unite>,
   "Stores the result of SUNION."},
};
// clang-format on

}  // namespace

std::span<const Command> table() {
  return kCommands;
}

}  // namespace gyre::sets
