#include <fmt/core.h>

#include <limits>
#include <utility>

#include "node/commands/families/arguments.hpp"
#include "node/commands/families/lcs.hpp"
#include "node/commands/families/numbers.hpp"
#include "node/commands/families/tables.hpp"
#include "node/commands/families/time_argument.hpp"
#include "node/commands/keys.hpp"
#include "node/commands/string_editor.hpp"

namespace gyre::strings {
namespace {

// The options of SET and GETEX.
struct Options {
  bool if_absent = false;
  bool if_present = false;
  bool get = false;
  bool keep_ttl = false;
  bool persist = false;
  std::optional<TimeArgument> time;
};

std::optional<TimeForm> time_option(std::string_view word) {
  if (is_keyword(word, "ex")) return kInSeconds;
  if (is_keyword(word, "px")) return kInMilliseconds;
  if (is_keyword(word, "exat")) return kAtSecond;
  if (is_keyword(word, "pxat")) return kAtMillisecond;
  return std::nullopt;
}

// As in Redis, an option may be repeated, but not combined with its rivals.
std::optional<Options> parse_options(const Request& args, std::size_t first) {
  Options options;
  for (std::size_t i = first; i < args.size(); ++i) {
    if (is_keyword(args[i], "nx")) {
      options.if_absent = true;
    } else if (is_keyword(args[i], "xx")) {
      options.if_present = true;
    } else if (is_keyword(args[i], "get")) {
      options.get = true;
    } else if (is_keyword(args[i], "keepttl")) {
      options.keep_ttl = true;
    } else if (is_keyword(args[i], "persist")) {
      options.persist = true;
    } else {
      const auto form = time_option(args[i]);
      if (!form || ++i == args.size()) return std::nullopt;
      if (options.time && options.time->form != *form) return std::nullopt;
      options.time = TimeArgument{i, *form};
    }
  }
  if (options.if_absent && options.if_present) return std::nullopt;
  if (options.time && (options.keep_ttl || options.persist)) return std::nullopt;
  return options;
}

void store(Keys& keys, const Request& args, std::string_view value, const Options& options,
           Reply& reply) {
  Expiry expiry;
  if (options.time) {
    expiry = options.time->read(keys, args, reply);
    if (!expiry) return;
  }
  Key key = options.get ? keys.open(args[1], KeyType::string) : keys.open(args[1]);
  const bool refused = key.exists() ? options.if_absent : options.if_present;
  if (options.get) {
    key.reply_value(reply);
  } else if (refused) {
    reply.null();
  } else {
    reply.ok();
  }
  if (!refused) key.assign(value, options.keep_ttl ? key.expiry() : expiry);
}

// Absence counts as zero. A value in chunks is too long to be a number.
std::string_view number_text(const Key& key) {
  return key.exists() ? key.small_value().value_or("") : "0";
}

void store_number(Key& key, std::string_view text) {
  if (key.small_value() != text) key.assign(text, key.expiry());
}

void add(Keys& keys, std::string_view name, std::int64_t increment, Reply& reply) {
  Key key = keys.open(name, KeyType::string);
  const auto number = parse_integer(number_text(key));
  if (!number) return reply.error(kNotAnInteger);
  const auto sum = add_integers(*number, increment, reply);
  if (!sum) return;
  store_number(key, std::to_string(*sum));
  reply.integer(*sum);
}

void get(Keys& keys, const Request& args, Reply& reply) {
  keys.open(args[1], KeyType::string).reply_value(reply);
}

void set(Keys& keys, const Request& args, Reply& reply) {
  const auto options = parse_options(args, 3);
  if (!options || options->persist) return reply.error(kSyntaxError);
  store(keys, args, args[2], *options, reply);
}

void setnx(Keys& keys, const Request& args, Reply& reply) {
  Key key = keys.open(args[1]);
  reply.integer(key.exists() ? 0 : 1);
  if (!key.exists()) key.assign(args[2], std::nullopt);
}

void setex(Keys& keys, const Request& args, Reply& reply) {
  store(keys, args, args[3], {.time = TimeArgument{2, kInSeconds}}, reply);
}

void psetex(Keys& keys, const Request& args, Reply& reply) {
  store(keys, args, args[3], {.time = TimeArgument{2, kInMilliseconds}}, reply);
}

void getset(Keys& keys, const Request& args, Reply& reply) {
  store(keys, args, args[2], {.get = true}, reply);
}

void getdel(Keys& keys, const Request& args, Reply& reply) {
  Key key = keys.open(args[1], KeyType::string);
  key.reply_value(reply);
  key.erase();
}

void getex(Keys& keys, const Request& args, Reply& reply) {
  const auto options = parse_options(args, 2);
  if (!options || options->if_absent || options->if_present || options->get || options->keep_ttl) {
    return reply.error(kSyntaxError);
  }
  Key key = keys.open(args[1], KeyType::string);
  if (!key.exists()) return reply.null();
  Expiry expiry = options->persist ? std::nullopt : key.expiry();
  if (options->time) {
    expiry = options->time->read(keys, args, reply);
    if (!expiry) return;
  }
  key.reply_value(reply);
  key.set_expiry(expiry);
}

void mget(Keys& keys, const Request& args, Reply& reply) {
  std::size_t bytes = 0;
  for (std::size_t i = 1; i < args.size(); ++i) bytes += keys.open(args[i]).size();
  if (!keys.reserve(bytes)) return;
  reply.array(args.size() - 1);
  for (std::size_t i = 1; i < args.size(); ++i) keys.open(args[i]).reply_reserved_value(reply);
}

void assign_pairs(Keys& keys, const Request& args) {
  for (std::size_t i = 1; i < args.size(); i += 2) {
    keys.open(args[i]).assign(args[i + 1], std::nullopt);
  }
}

void mset(Keys& keys, const Request& args, Reply& reply) {
  assign_pairs(keys, args);
  reply.ok();
}

void msetnx(Keys& keys, const Request& args, Reply& reply) {
  for (std::size_t i = 1; i < args.size(); i += 2) {
    if (keys.open(args[i]).exists()) return reply.integer(0);
  }
  assign_pairs(keys, args);
  reply.integer(1);
}

void overwrite(StringEditor& string, std::uint64_t offset, std::string_view bytes, Reply& reply) {
  if (offset + bytes.size() > kMaxValueBytes) {
    return reply.error(
        fmt::format("ERR string exceeds maximum allowed size ({} MiB)", kMaxValueBytes / kMiB));
  }
  string.grow(offset + bytes.size());
  string.write(offset, bytes);
  reply_count(reply, string.size());
  string.save();
}

void append(Keys& keys, const Request& args, Reply& reply) {
  StringEditor string(keys, args[1]);
  overwrite(string, string.size(), args[2], reply);
}

void setrange(Keys& keys, const Request& args, Reply& reply) {
  const auto offset = read_integer(args[2], reply);
  if (!offset) return;
  if (*offset < 0) return reply.error("ERR offset is out of range");
  StringEditor string(keys, args[1]);
  if (args[3].empty()) return reply_count(reply, string.size());
  overwrite(string, *offset, args[3], reply);
}

void getrange(Keys& keys, const Request& args, Reply& reply) {
  const auto range = read_index_range(args, 2, reply);
  if (!range) return;
  const Key key = keys.open(args[1], KeyType::string);
  const Ranks part = range->is_backwards_from_end() ? Ranks{} : range->within_string(key.size());
  if (keys.reserve(part.size())) reply.bulk(key.read(part.begin, part.size()));
}

void strlen(Keys& keys, const Request& args, Reply& reply) {
  reply_count(reply, keys.open(args[1], KeyType::string).size());
}

void incr(Keys& keys, const Request& args, Reply& reply) {
  add(keys, args[1], 1, reply);
}

void decr(Keys& keys, const Request& args, Reply& reply) {
  add(keys, args[1], -1, reply);
}

void incrby(Keys& keys, const Request& args, Reply& reply) {
  const auto increment = parse_integer(args[2]);
  if (!increment) return reply.error(kNotAnInteger);
  add(keys, args[1], *increment, reply);
}

void decrby(Keys& keys, const Request& args, Reply& reply) {
  const auto decrement = parse_integer(args[2]);
  if (!decrement) return reply.error(kNotAnInteger);
  if (*decrement == std::numeric_limits<std::int64_t>::min()) {
    return reply.error("ERR decrement would overflow");
  }
  add(keys, args[1], -*decrement, reply);
}

void incrbyfloat(Keys& keys, const Request& args, Reply& reply) {
  Key key = keys.open(args[1], KeyType::string);
  const auto number = parse_long_double(number_text(key));
  const auto increment = parse_long_double(args[2]);
  if (!number || !increment) return reply.error(kNotAFloat);
  const auto sum = add_floats(*number, *increment, reply);
  if (!sum) return;
  store_number(key, *sum);
  reply.bulk(*sum);
}

// clang-format off
constexpr Command kCommands[] = {
  {"append", 3, kWrites, kOneKey, append, "Adds bytes to the end of a value."},
  {"decr", 2, kWrites, kOneKey, decr, "Subtracts one from an integer."},
  {"decrby", 3, kWrites, kOneKey, decrby, "Subtracts from an integer."},
  {"get", 2, kReturnsValues, kOneKey, get, "Reads a value."},
  {"getdel", 2, kWrites | kFrees | kReturnsValues, kOneKey, getdel,
   "Reads a value and deletes it."},
  {"getex", -2, kWrites | kReturnsValues, kOneKey, getex,
   "Reads a value and changes its expiry."},
  {"getrange", 4, kReturnsValues, kOneKey, getrange, "Reads part of a value."},
  {"getset", 3, kWrites | kReturnsValues, kOneKey, getset, "Reads a value and replaces it."},
  {"incr", 2, kWrites, kOneKey, incr, "Adds one to an integer."},
  {"incrby", 3, kWrites, kOneKey, incrby, "Adds to an integer."},
  {"incrbyfloat", 3, kWrites, kOneKey, incrbyfloat, "Adds to a floating-point number."},
  {"lcs", -3, kReturnsValues, kTwoKeys, lcs, "Finds the longest common subsequence of two values."},
  {"mget", -2, kReturnsValues, kListedKeys, mget,
   "Reads several values, atomically within each partition."},
  {"mset", -3, kWrites, kKeyValuePairs, mset,
   "Writes several values, atomically within each partition."},
  {"msetnx", -3, kWrites, {.first = 1, .last = -1, .step = 2}, msetnx,
   "Writes several values if all their keys are absent."},
  {"psetex", 4, kWrites, kOneKey, psetex, "Writes a value that lasts some milliseconds."},
  {"set", -3, kWrites | kGetOption, kOneKey, set, "Writes a value."},
  {"setex", 4, kWrites, kOneKey, setex, "Writes a value that lasts some seconds."},
  {"setnx", 3, kWrites, kOneKey, setnx, "Writes a value if the key is absent."},
  {"setrange", 4, kWrites, kOneKey, setrange, "Overwrites part of a value."},
  {"strlen", 2, 0, kOneKey, strlen, "Gives a value's size in bytes."},
  {"substr", 4, kReturnsValues, kOneKey, getrange, "The same as GETRANGE."},
};
// clang-format on

}  // namespace

std::span<const Command> table() {
  return kCommands;
}

}  // namespace gyre::strings
