#include <cmath>
#include <string>
#include <vector>

#include "node/commands/collection.hpp"
#include "node/commands/families/arguments.hpp"
#include "node/commands/families/members.hpp"
#include "node/commands/families/numbers.hpp"
#include "node/commands/families/tables.hpp"

namespace gyre::hashes {
namespace {

constexpr KeyType kType = KeyType::hash;

// True if the field is new.
bool put_field(Collection& hash, std::string_view field, std::string_view value) {
  Item item{hash.key_of(field), value};
  const bool keeps_order = hash.size() < members::kMostInOrder;
  if (keeps_order) item.serial = static_cast<std::uint32_t>(hash.store.last_number + 1);
  const bool is_new = hash.items.put(item);
  if (is_new && keeps_order) ++hash.store.last_number;
  return is_new;
}

void set_fields(bool replies_count, Keys& keys, const Request& args, Reply& reply) {
  if (args.size() % 2 != 0) return reply.error(arity_error(lower_case(args[0])));
  Collection hash(keys, args[1], kType);
  const std::uint64_t before = hash.size();
  for (std::size_t i = 2; i < args.size(); i += 2) put_field(hash, args[i], args[i + 1]);
  replies_count ? reply_count(reply, hash.size() - before) : reply.ok();
  hash.save();
}

void hsetnx(Keys& keys, const Request& args, Reply& reply) {
  Collection hash(keys, args[1], kType);
  reply_flag(reply, hash.find(args[2]) == nullptr && put_field(hash, args[2], args[3]));
  hash.save();
}

// The values of the fields from args[2] on.
void reply_fields(Keys& keys, const Request& args, Reply& reply) {
  Collection hash(keys, args[1], kType);
  std::vector<Item> items(args.size() - 2);
  std::size_t bytes = 0;
  for (std::size_t i = 0; i < items.size(); ++i) {
    if (const Item* found = hash.find(args[i + 2])) items[i] = *found;
    bytes += items[i].value.size();
  }
  if (!keys.reserve(bytes)) return;
  hash.store.load_values(items);
  for (const Item& item : items) item.key.empty() ? reply.null() : reply.bulk(item.value);
}

void hmget(Keys& keys, const Request& args, Reply& reply) {
  reply.array(args.size() - 2);
  reply_fields(keys, args, reply);
}

void hexists(Keys& keys, const Request& args, Reply& reply) {
  reply_flag(reply, Collection(keys, args[1], kType).find(args[2]) != nullptr);
}

void hstrlen(Keys& keys, const Request& args, Reply& reply) {
  Collection hash(keys, args[1], kType);
  const Item* item = hash.find(args[2]);
  reply_count(reply, item != nullptr ? item->value_size() : 0);
}

void reply_all(bool fields, bool values, Keys& keys, const Request& args, Reply& reply) {
  Collection hash(keys, args[1], kType);
  auto items = values ? hash.read_values({0, hash.size()}) : hash.items.read_all();
  if (keys.failed()) return;
  members::arrange(kType, items);
  (fields && values) ? reply.map(items.size()) : reply.array(items.size());
  for (const Item& item : items) {
    if (fields) reply.bulk(member_of(item.key));
    if (values) reply.bulk(item.value);
  }
}

// Absence counts as zero. A value of several chunks is too long to be a number.
std::string_view number_in(Collection& hash, std::string_view field) {
  const Item* found = hash.find(field);
  if (found == nullptr) return "0";
  Item item = *found;
  if (item.outside_bytes <= kChunkBytes) hash.store.load_values({&item, 1});
  return item.value;
}

void hincrby(Keys& keys, const Request& args, Reply& reply) {
  const auto increment = read_integer(args[3], reply);
  if (!increment) return;
  Collection hash(keys, args[1], kType);
  const auto number = parse_integer(number_in(hash, args[2]));
  if (!number) return reply.error("ERR hash value is not an integer");
  const auto sum = add_integers(*number, *increment, reply);
  if (!sum) return;
  const std::string text = std::to_string(*sum);
  put_field(hash, args[2], text);
  hash.save();
  reply.integer(*sum);
}

void hincrbyfloat(Keys& keys, const Request& args, Reply& reply) {
  const auto increment = parse_long_double(args[3]);
  if (!increment) return reply.error(kNotAFloat);
  if (std::isinf(*increment)) return reply.error("ERR value is NaN or Infinity");
  Collection hash(keys, args[1], kType);
  const auto number = parse_long_double(number_in(hash, args[2]));
  if (!number) return reply.error("ERR hash value is not a float");
  const auto sum = add_floats(*number, *increment, reply);
  if (!sum) return;
  put_field(hash, args[2], *sum);
  hash.save();
  reply.bulk(*sum);
}

// clang-format off
constexpr Command kCommands[] = {
  {"hdel", -3, kWrites | kFrees, kOneKey, with<members::remove, kType>, "Deletes fields."},
  {"hexists", 3, 0, kOneKey, hexists, "Tells whether a field exists."},
  {"hget", 3, kReturnsValues, kOneKey, reply_fields, "Reads a field."},
  {"hgetall", 2, kReturnsValues, kOneKey, with<reply_all, true, true>,
   "Reads all fields and values."},
  {"hincrby", 4, kWrites, kOneKey, hincrby, "Adds to the integer in a field."},
  {"hincrbyfloat", 4, kWrites, kOneKey, hincrbyfloat,
   "Adds to the floating-point number in a field."},
  {"hkeys", 2, kReturnsValues, kOneKey, with<reply_all, true, false>, "Lists all fields."},
  {"hlen", 2, 0, kOneKey, with<members::reply_size, kType>, "Counts the fields."},
  {"hmget", -3, kReturnsValues, kOneKey, hmget, "Reads several fields."},
  {"hmset", -4, kWrites, kOneKey, with<set_fields, false>, "HSET that answers OK."},
  {"hrandfield", -2, kReturnsValues, kOneKey, with<members::reply_random, kType>,
   "Picks fields at random."},
  {"hscan", -3, kReturnsValues, kOneKey, with<members::scan, kType>,
   "Goes through the fields, some at a time."},
  {"hset", -4, kWrites, kOneKey, with<set_fields, true>, "Writes fields."},
  {"hsetnx", 4, kWrites, kOneKey, hsetnx, "Writes a field if it is absent."},
  {"hstrlen", 3, 0, kOneKey, hstrlen, "Gives the size of a field's value."},
  {"hvals", 2, kReturnsValues, kOneKey, with<reply_all, false, true>, "Lists all values."},
};
// clang-format on

}  // namespace

std::span<const Command> table() {
  return kCommands;
}

}  // namespace gyre::hashes
