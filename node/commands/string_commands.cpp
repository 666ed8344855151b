#include <absl/strings/ascii.h>
#include <fmt/core.h>

#include <array>
#include <cerrno>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <utility>

#include "node/commands/handlers.hpp"
#include "node/commands/keys.hpp"
#include "node/commands/time_argument.hpp"

namespace gyre::commands {
namespace {

// Redis's bound, with the terminator. The largest long double fits, written in full.
constexpr std::size_t kMaxFloatBytes = 5 * kKiB;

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
  Key key = keys.open(args[1]);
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
  Key key = keys.open(name);
  const auto number = parse_integer(number_text(key));
  if (!number) return reply.error(kNotAnInteger);
  std::int64_t sum = 0;
  if (__builtin_add_overflow(*number, increment, &sum)) {
    return reply.error("ERR increment or decrement would overflow");
  }
  store_number(key, std::to_string(sum));
  reply.integer(sum);
}

// Redis's floats are strtold's, hexadecimal and "inf" included.
std::optional<long double> parse_float(std::string_view text) {
  if (text.empty() || text.size() >= kMaxFloatBytes ||
      absl::ascii_isspace(static_cast<unsigned char>(text[0]))) {
    return std::nullopt;
  }
  const std::string terminated(text);
  char* end = nullptr;
  errno = 0;
  const long double number = std::strtold(terminated.c_str(), &end);
  const bool out_of_range = errno == ERANGE && (std::isinf(number) || number == 0);
  if (end != terminated.c_str() + terminated.size() || out_of_range || std::isnan(number)) {
    return std::nullopt;
  }
  return number;
}

// Not through fmt, whose version 9 gives too many digits for a tiny long double.
std::string float_text(long double number) {
  std::array<char, kMaxFloatBytes> digits{};
  std::snprintf(digits.data(), digits.size(), "%.17Lf", number);
  std::string text = digits.data();
  text.erase(text.find_last_not_of('0') + 1);
  if (text.ends_with('.')) text.pop_back();
  return text == "-0" ? "0" : text;
}

}  // namespace

void get(Keys& keys, const Request& args, Reply& reply) {
  keys.open(args[1]).reply_value(reply);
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
  Key key = keys.open(args[1]);
  key.reply_value(reply);
  key.erase();
}

void getex(Keys& keys, const Request& args, Reply& reply) {
  const auto options = parse_options(args, 2);
  if (!options || options->if_absent || options->if_present || options->get || options->keep_ttl) {
    return reply.error(kSyntaxError);
  }
  Key key = keys.open(args[1]);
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
  reply.array(args.size() - 1);
  for (std::size_t i = 1; i < args.size(); ++i) keys.open(args[i]).reply_value(reply);
}

void mset(Keys& keys, const Request& args, Reply& reply) {
  for (std::size_t i = 1; i < args.size(); i += 2) {
    keys.open(args[i]).assign(args[i + 1], std::nullopt);
  }
  reply.ok();
}

void append(Keys& keys, const Request& args, Reply& reply) {
  Key key = keys.open(args[1]);
  const std::size_t size = key.size() + args[2].size();
  if (size > kMaxValueBytes) {
    return reply.error(
        fmt::format("ERR string exceeds maximum allowed size ({} MiB)", kMaxValueBytes / kMiB));
  }
  key.append(args[2]);
  reply.integer(static_cast<std::int64_t>(size));
}

void strlen(Keys& keys, const Request& args, Reply& reply) {
  reply.integer(static_cast<std::int64_t>(keys.open(args[1]).size()));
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
  Key key = keys.open(args[1]);
  const auto number = parse_float(number_text(key));
  const auto increment = parse_float(args[2]);
  if (!number || !increment) return reply.error("ERR value is not a valid float");
  const long double sum = *number + *increment;
  if (!std::isfinite(sum)) return reply.error("ERR increment would produce NaN or Infinity");
  const std::string text = float_text(sum);
  store_number(key, text);
  reply.bulk(text);
}

}  // namespace gyre::commands
