#include "node/commands/collection.hpp"
#include "node/commands/families/arguments.hpp"
#include "node/commands/families/sort.hpp"
#include "node/commands/families/tables.hpp"
#include "node/commands/families/time_argument.hpp"
#include "node/commands/handlers.hpp"
#include "node/commands/keys.hpp"

namespace gyre::generic {
namespace {

void expire_by(TimeForm form, Keys& keys, const Request& args, Reply& reply) {
  bool if_unset = false;
  bool if_set = false;
  bool if_later = false;
  bool if_sooner = false;
  for (std::size_t i = 3; i < args.size(); ++i) {
    if (is_keyword(args[i], "nx")) {
      if_unset = true;
    } else if (is_keyword(args[i], "xx")) {
      if_set = true;
    } else if (is_keyword(args[i], "gt")) {
      if_later = true;
    } else if (is_keyword(args[i], "lt")) {
      if_sooner = true;
    } else {
      return reply.error(std::string("ERR Unsupported option ").append(excerpt(args[i])));
    }
  }
  if (if_unset && (if_set || if_later || if_sooner)) {
    return reply.error("ERR NX and XX, GT or LT options at the same time are not compatible");
  }
  if (if_later && if_sooner) {
    return reply.error("ERR GT and LT options at the same time are not compatible");
  }
  const auto time = TimeArgument{2, form, false}.read(keys, args, reply);
  if (!time) return;

  Key key = keys.open(args[1]);
  const Expiry old = key.expiry();
  // No expiry counts as later than any.
  const bool refused = old ? if_unset || (if_later && *time <= *old) || (if_sooner && *time >= *old)
                           : if_set || if_later;
  if (!key.exists() || refused) return reply.integer(0);
  key.set_expiry(time);
  reply.integer(1);
}

void reply_expiry(TimeForm form, Keys& keys, const Request& args, Reply& reply) {
  const Key key = keys.open(args[1]);
  const Expiry expiry = key.expiry();
  if (!expiry) return reply.integer(key.exists() ? -1 : -2);
  const std::int64_t time = *expiry - (form.from_now ? keys.now_ms() : 0);
  const bool rounds_up = 2 * (time % form.unit_ms) >= form.unit_ms;
  reply.integer(time / form.unit_ms + (rounds_up ? 1 : 0));
}

void del(Keys& keys, const Request& args, Reply& reply) {
  std::int64_t count = 0;
  for (std::size_t i = 1; i < args.size(); ++i) {
    Key key = keys.open(args[i]);
    if (key.exists()) ++count;
    key.erase();
  }
  reply.integer(count);
}

void exists(Keys& keys, const Request& args, Reply& reply) {
  std::int64_t count = 0;
  for (std::size_t i = 1; i < args.size(); ++i) {
    if (keys.open(args[i]).exists()) ++count;
  }
  reply.integer(count);
}

void type(Keys& keys, const Request& args, Reply& reply) {
  const Key key = keys.open(args[1]);
  reply.status(key.exists() ? type_name(key.type()) : "none");
}

void persist(Keys& keys, const Request& args, Reply& reply) {
  Key key = keys.open(args[1]);
  reply.integer(key.expiry() ? 1 : 0);
  key.set_expiry(std::nullopt);
}

void expire(Keys& keys, const Request& args, Reply& reply) {
  expire_by(kInSeconds, keys, args, reply);
}

void pexpire(Keys& keys, const Request& args, Reply& reply) {
  expire_by(kInMilliseconds, keys, args, reply);
}

void expireat(Keys& keys, const Request& args, Reply& reply) {
  expire_by(kAtSecond, keys, args, reply);
}

void pexpireat(Keys& keys, const Request& args, Reply& reply) {
  expire_by(kAtMillisecond, keys, args, reply);
}

void ttl(Keys& keys, const Request& args, Reply& reply) {
  reply_expiry(kInSeconds, keys, args, reply);
}

void pttl(Keys& keys, const Request& args, Reply& reply) {
  reply_expiry(kInMilliseconds, keys, args, reply);
}

void expiretime(Keys& keys, const Request& args, Reply& reply) {
  reply_expiry(kAtSecond, keys, args, reply);
}

void pexpiretime(Keys& keys, const Request& args, Reply& reply) {
  reply_expiry(kAtMillisecond, keys, args, reply);
}

// Whether the source now has the target's name.
bool move_key(Keys& keys, Key& source, std::string_view target_name, bool replaces) {
  if (!replaces && keys.open(target_name).exists()) return false;
  Key target = keys.open_anew(target_name);
  if (keys.reserve(source.small_value() ? 0 : source.size())) source.move_to(target);
  return true;
}

void rename(Keys& keys, const Request& args, Reply& reply) {
  Key source = keys.open(args[1]);
  if (!source.exists()) return reply.error(kNoSuchKey);
  if (args[1] != args[2]) move_key(keys, source, args[2], true);
  reply.ok();
}

void renamenx(Keys& keys, const Request& args, Reply& reply) {
  Key source = keys.open(args[1]);
  if (!source.exists()) return reply.error(kNoSuchKey);
  reply_flag(reply, move_key(keys, source, args[2], false));
}

void copy_collection(const Key& source, Key target) {
  Collection from(source, source.type());
  Collection to(std::move(target), source.type());
  const auto items = from.read_values({0, from.size()});
  const auto by_score = from.by_score.read_all();
  if (source.keys().failed()) return;
  for (const Item& item : items) to.items.insert_at(to.size(), item);
  for (const Item& item : by_score) to.by_score.put(item);
  to.store.last_number = from.store.last_number;  // Serials go on from there.
  to.save();
}

void copy(Keys& keys, const Request& args, Reply& reply) {
  bool replaces = false;
  for (std::size_t i = 3; i < args.size(); ++i) {
    if (is_keyword(args[i], "replace")) {
      replaces = true;
    } else if (is_keyword(args[i], "db") && ++i < args.size()) {
      const auto db = read_integer(args[i], reply);
      if (!db) return;
      if (*db != keys.db()) return reply.error("ERR copying to another keyspace is not supported");
    } else {
      return reply.error(kSyntaxError);
    }
  }
  if (args[1] == args[2]) return reply.error("ERR source and destination objects are the same");
  const Key source = keys.open(args[1]);
  if (!source.exists() || (!replaces && keys.open(args[2]).exists())) return reply.integer(0);
  if (source.type() != KeyType::string) {
    copy_collection(source, keys.open_anew(args[2]));
  } else if (keys.reserve(source.size())) {
    keys.open(args[2]).assign(source.read(0, source.size()), std::nullopt);
  }
  // A source in its last millisecond leaves no copy.
  keys.open(args[2]).set_expiry(source.expiry());
  reply.integer(1);
}

void object_encoding(Keys& keys, const Request& args, Reply& reply) {
  const Key key = keys.open(args[2]);
  if (!key.exists()) return reply.null();
  if (key.type() == KeyType::string) return reply.bulk(key.small_value() ? "embstr" : "raw");
  reply.bulk(Collection(key, key.type()).has_pages() ? "btree" : "listpack");
}

void memory_usage(Keys& keys, const Request& args, Reply& reply) {
  for (std::size_t i = 3; i < args.size(); i += 2) {
    if (!is_keyword(args[i], "samples") || i + 1 == args.size()) return reply.error(kSyntaxError);
    const auto samples = read_integer(args[i + 1], reply);
    if (!samples) return;
    if (*samples < 0) return reply.error(kSyntaxError);
  }
  const Key key = keys.open(args[2]);
  if (!key.exists()) return reply.null();
  const bool is_string = key.type() == KeyType::string;
  reply_count(reply, args[2].size() + 1 +
                         (is_string ? key.size() : Collection(key, key.type()).stored_bytes()));
}

constexpr ConnectionHandler* kOnlySubcommands = nullptr;

// clang-format off
constexpr Command kObject[] = {
  {"object|encoding", 3, 0, {.first = 2}, object_encoding, "Tells how a value is stored."},
  {"object|help", 2, 0, kNoKey, commands::help, "Lists the subcommands."},
};

constexpr Command kMemory[] = {
  {"memory|help", 2, 0, kNoKey, commands::help, "Lists the subcommands."},
  {"memory|usage", -3, 0, {.first = 2}, memory_usage,
   "Gives the bytes of a key and its value on one replica, before compression."},
};

constexpr Command kCommands[] = {
  {"copy", -3, kWrites | kReturnsValues, kTwoKeys, copy, "Copies a value to another key."},
  {"del", -2, kWrites | kFrees, kCountedKeys, del,
   "Deletes keys, atomically within each partition."},
  {"exists", -2, 0, kCountedKeys, exists, "Counts the given keys that exist."},
  {"expire", -3, kWrites, kOneKey, expire, "Makes a key expire in some seconds."},
  {"expireat", -3, kWrites, kOneKey, expireat, "Makes a key expire at a Unix time."},
  {"expiretime", 2, 0, kOneKey, expiretime, "Gives the Unix time at which a key expires."},
  {"memory", -2, 0, kNoKey, kOnlySubcommands, "Measures a key.", kMemory},
  {"object", -2, 0, kNoKey, kOnlySubcommands, "Inspects a key.", kObject},
  {"persist", 2, kWrites, kOneKey, persist, "Keeps a key from expiring."},
  {"pexpire", -3, kWrites, kOneKey, pexpire, "EXPIRE in milliseconds."},
  {"pexpireat", -3, kWrites, kOneKey, pexpireat, "EXPIREAT in milliseconds."},
  {"pexpiretime", 2, 0, kOneKey, pexpiretime, "EXPIRETIME in milliseconds."},
  {"pttl", 2, 0, kOneKey, pttl, "TTL in milliseconds."},
  {"rename", 3, kWrites | kReturnsValues, kTwoKeys, rename, "Renames a key."},
  {"renamenx", 3, kWrites | kReturnsValues, kTwoKeys, renamenx,
   "Renames a key if the new name is free."},
  {"sort", -2, kWrites | kReturnsValues, {.first = 1, .store_option = true}, sort,
   "Sorts a list, set or sorted set, and may store the result."},
  {"sort_ro", -2, kReturnsValues, kOneKey, sort_ro, "SORT without STORE."},
  {"touch", -2, 0, kCountedKeys, exists, "The same as EXISTS."},
  {"ttl", 2, 0, kOneKey, ttl, "Gives the seconds until a key expires."},
  {"type", 2, 0, kOneKey, type, "Names the type of a key's value."},
  {"unlink", -2, kWrites | kFrees, kCountedKeys, del, "The same as DEL."},
};
// clang-format on

}  // namespace

std::span<const Command> table() {
  return kCommands;
}

}  // namespace gyre::generic
