#include <fmt/core.h>

#include <set>

#include "node/commands/server_handlers.hpp"
#include "node/commands/session.hpp"

namespace gyre::commands {
namespace {

using Card = ClientDirectory::Card;

// Which connections a command is about.
struct ClientFilter {
  std::set<std::int64_t> ids;  // Empty for any.
  std::optional<std::string_view> address;
  std::optional<std::uint64_t> spared;
  bool none = false;

  bool admits(std::uint64_t id, const Card& card) const {
    return !none && id != spared && (ids.empty() || ids.contains(static_cast<std::int64_t>(id))) &&
           address.value_or(card.origin.address) == card.origin.address;
  }

  // Every connection is a normal one. False, having replied, if Redis has no such type.
  bool take_type(std::string_view type, Reply& reply) {
    none = !is_keyword(type, "normal");
    for (const char* known : {"normal", "master", "replica", "slave", "pubsub"}) {
      if (is_keyword(type, known)) return true;
    }
    reply.error(fmt::format("ERR Unknown client type '{}'", excerpt(type)));
    return false;
  }
};

void describe_clients(const ConnectionState& connection, const ClientFilter& filter, Reply& reply) {
  const Instant now = connection.host.backend.now();
  std::string text;
  connection.host.counts->directory.for_each([&](std::uint64_t id, const Card& card) {
    if (!filter.admits(id, card)) return;
    text += fmt::format(
        "id={} addr={} name={} age={} flags={} db={} sub=0 psub=0 multi=-1 user=default resp={} "
        "lib-name={} lib-ver={}\n",
        id, card.origin.address, card.name, (now - card.opened) / 1s, card.no_evict ? 'e' : 'N',
        card.db, static_cast<int>(card.protocol), card.library, card.library_version);
  });
  reply.text(text);
}

std::int64_t stop_clients(const ConnectionState& connection, const ClientFilter& filter) {
  std::int64_t stopped = 0;
  connection.host.counts->directory.for_each([&](std::uint64_t id, Card& card) {
    if (!filter.admits(id, card) || !card.origin.stop) return;
    std::exchange(card.origin.stop, nullptr)();
    ++stopped;
  });
  return stopped;
}

}  // namespace

void client_info(ConnectionState& connection, const Request& /*args*/, Reply& reply) {
  describe_clients(connection, {.ids = {static_cast<std::int64_t>(connection.id)}}, reply);
}

void client_list(ConnectionState& connection, const Request& args, Reply& reply) {
  ClientFilter filter;
  if (args.size() == 4 && is_keyword(args[2], "type")) {
    if (!filter.take_type(args[3], reply)) return;
  } else if (args.size() > 3 && is_keyword(args[2], "id")) {
    for (std::size_t i = 3; i < args.size(); ++i) {
      const auto id = parse_integer(args[i]);
      if (!id) return reply.error("ERR Invalid client ID");
      filter.ids.insert(*id);
    }
  } else if (args.size() != 2) {
    return reply.error(kSyntaxError);
  }
  describe_clients(connection, filter, reply);
}

void client_kill(ConnectionState& connection, const Request& args, Reply& reply) {
  if (args.size() == 3) {
    if (stop_clients(connection, {.address = args[2]}) == 0)
      return reply.error("ERR No such client");
    return reply.ok();
  }
  if (args.size() % 2 != 0) return reply.error(kSyntaxError);
  ClientFilter filter{.spared = connection.id};
  for (std::size_t i = 2; i < args.size(); i += 2) {
    const std::string_view value = args[i + 1];
    if (is_keyword(args[i], "id")) {
      const std::int64_t id = parse_integer(value).value_or(0);
      if (id < 1) return reply.error("ERR client-id should be greater than 0");
      filter.ids = {id};
    } else if (is_keyword(args[i], "addr")) {
      filter.address = value;
    } else if (is_keyword(args[i], "type")) {
      if (!filter.take_type(value, reply)) return;
    } else if (is_keyword(args[i], "skipme") && is_keyword(value, "no")) {
      filter.spared.reset();
    } else if (!is_keyword(args[i], "skipme") || !is_keyword(value, "yes")) {
      return reply.error(kSyntaxError);
    }
  }
  reply.integer(stop_clients(connection, filter));
}

void client_no_evict(ConnectionState& connection, const Request& args, Reply& reply) {
  if (!is_keyword(args[2], "on") && !is_keyword(args[2], "off")) return reply.error(kSyntaxError);
  connection.no_evict = is_keyword(args[2], "on");
  reply.ok();
}

}  // namespace gyre::commands
