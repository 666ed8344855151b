#include "node/commands/handlers.hpp"
#include "node/commands/keys.hpp"
#include "node/commands/time_argument.hpp"

namespace gyre::commands {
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

}  // namespace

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
  reply.status(keys.open(args[1]).exists() ? "string" : "none");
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

}  // namespace gyre::commands
