#include <fmt/core.h>
#include <sodium/crypto_hash_sha256.h>
#include <sodium/utils.h>

#include <algorithm>
#include <array>
#include <utility>

#include "node/commands/handlers.hpp"
#include "node/commands/session.hpp"

namespace gyre::commands {
namespace {

constexpr std::size_t kMaxNameBytes = kKiB;

// Comparing digests takes a time that reveals neither the password nor its length.
bool is_password(std::string_view guess, std::string_view password) {
  const auto digest = [](std::string_view text) {
    std::array<unsigned char, crypto_hash_sha256_BYTES> bytes{};
    crypto_hash_sha256(bytes.data(), reinterpret_cast<const unsigned char*>(text.data()),
                       text.size());
    return bytes;
  };
  return sodium_memcmp(digest(guess).data(), digest(password).data(), crypto_hash_sha256_BYTES) ==
         0;
}

// These two reply only with an error, and then return false.

bool log_in(ConnectionState& connection, std::string_view user, std::string_view guess,
            Reply& reply) {
  const auto& password = connection.host.password;
  if (user != "default" || (password && !is_password(guess, *password))) {
    reply.error("WRONGPASS invalid username-password pair or user is disabled.");
    return false;
  }
  connection.authenticated = true;
  return true;
}

bool check_name(std::string_view what, std::string_view name, Reply& reply) {
  if (name.size() > kMaxNameBytes) {
    reply.error(fmt::format("ERR {} cannot be longer than {} bytes.", what, kMaxNameBytes));
    return false;
  }
  if (std::any_of(name.begin(), name.end(), [](char byte) { return byte < '!' || byte > '~'; })) {
    reply.error(fmt::format("ERR {} cannot contain spaces, newlines or special characters.", what));
    return false;
  }
  return true;
}

void describe_server(const ConnectionState& connection, Reply& reply) {
  reply.map(7);
  reply.bulk("server");
  reply.bulk("gyre");
  reply.bulk("version");
  reply.bulk(kRedisVersion);
  reply.bulk("proto");
  reply.integer(static_cast<std::int64_t>(connection.protocol));
  reply.bulk("id");
  reply.integer(static_cast<std::int64_t>(connection.id));
  reply.bulk("mode");
  reply.bulk(connection.cluster_aware ? "cluster" : "standalone");
  reply.bulk("role");
  reply.bulk("master");
  reply.bulk("modules");
  reply.array(0);
}

}  // namespace

void hello(ConnectionState& connection, const Request& args, Reply& reply) {
  Protocol protocol = connection.protocol;
  if (args.size() > 1) {
    const auto version = parse_integer(args[1]);
    if (!version) return reply.error("ERR Protocol version is not an integer or out of range");
    if (*version != 2 && *version != 3) return reply.error("NOPROTO unsupported protocol version");
    protocol = static_cast<Protocol>(*version);
  }
  std::optional<std::size_t> user_at;
  std::optional<std::string_view> name;
  for (std::size_t i = 2; i < args.size(); ++i) {
    if (is_keyword(args[i], "auth") && i + 2 < args.size()) {
      user_at = i + 1;
      i += 2;
    } else if (is_keyword(args[i], "setname") && i + 1 < args.size()) {
      name = args[++i];
      if (!check_name("Client names", *name, reply)) return;
    } else {
      return reply.error(fmt::format("ERR Syntax error in HELLO option '{}'", excerpt(args[i])));
    }
  }
  if (user_at && !log_in(connection, args[*user_at], args[*user_at + 1], reply)) return;
  if (!connection.authenticated) {
    return reply.error(
        "NOAUTH HELLO must be called with the client already authenticated, otherwise the HELLO "
        "<proto> AUTH <user> <pass> option can be used to authenticate the client and select the "
        "RESP protocol version at the same time");
  }
  if (name) connection.name = *name;
  connection.protocol = protocol;
  reply.set_protocol(protocol);
  describe_server(connection, reply);
}

void auth(ConnectionState& connection, const Request& args, Reply& reply) {
  if (args.size() > 3) return reply.error(kSyntaxError);
  if (args.size() == 2 && !connection.host.password) {
    return reply.error(
        "ERR AUTH <password> called without any password configured for the default user. Are you "
        "sure your configuration is correct?");
  }
  const std::string_view user = args.size() == 3 ? args[1] : "default";
  if (log_in(connection, user, args[args.size() - 1], reply)) reply.ok();
}

void ping(ConnectionState& /*connection*/, const Request& args, Reply& reply) {
  if (args.size() > 2) return reply.error(arity_error("ping"));
  if (args.size() == 2) return reply.bulk(args[1]);
  reply.status("PONG");
}

void echo(ConnectionState& /*connection*/, const Request& args, Reply& reply) {
  reply.bulk(args[1]);
}

void select(ConnectionState& connection, const Request& args, Reply& reply) {
  const auto db = parse_integer(args[1]);
  if (!db) return reply.error(kNotAnInteger);
  if (!std::in_range<std::int32_t>(*db)) {
    return reply.error("ERR value is out of range, value must between -2147483648 and 2147483647");
  }
  if (*db < 0 || !connection.host.backend.has_keyspace(static_cast<std::uint32_t>(*db))) {
    return reply.error("ERR DB index is out of range");
  }
  connection.db = static_cast<std::uint32_t>(*db);
  reply.ok();
}

void quit(ConnectionState& connection, const Request& /*args*/, Reply& reply) {
  connection.quit = true;
  reply.ok();
}

void reset(ConnectionState& connection, const Request& /*args*/, Reply& reply) {
  connection.protocol = Protocol::resp2;
  connection.db = 0;
  connection.name.clear();
  connection.authenticated = !connection.host.password;
  connection.in_multi = false;
  connection.no_evict = false;
  reply.status("RESET");
}

// Clients send a whole transaction before reading this error. Were its commands run one by one,
// they would take effect while the client reports a failure.
void multi(ConnectionState& connection, const Request& /*args*/, Reply& reply) {
  connection.in_multi = true;
  reply.error(
      "ERR MULTI is not supported, and no command runs until EXEC or DISCARD; use a pipeline "
      "without a transaction");
}

void exec(ConnectionState& connection, const Request& /*args*/, Reply& reply) {
  if (!std::exchange(connection.in_multi, false)) return reply.error("ERR EXEC without MULTI");
  reply.error("EXECABORT Transaction discarded because of previous errors.");
}

void discard(ConnectionState& connection, const Request& /*args*/, Reply& reply) {
  if (!std::exchange(connection.in_multi, false)) return reply.error("ERR DISCARD without MULTI");
  reply.ok();
}

void client_id(ConnectionState& connection, const Request& /*args*/, Reply& reply) {
  reply.integer(static_cast<std::int64_t>(connection.id));
}

void client_getname(ConnectionState& connection, const Request& /*args*/, Reply& reply) {
  if (connection.name.empty()) return reply.null();
  reply.bulk(connection.name);
}

void client_setname(ConnectionState& connection, const Request& args, Reply& reply) {
  if (!check_name("Client names", args[2], reply)) return;
  connection.name = args[2];
  reply.ok();
}

void client_setinfo(ConnectionState& connection, const Request& args, Reply& reply) {
  if (!is_keyword(args[2], "lib-name") && !is_keyword(args[2], "lib-ver")) {
    return reply.error(fmt::format("ERR Unrecognized option '{}'", excerpt(args[2])));
  }
  if (!check_name(args[2], args[3], reply)) return;
  connection.host.counts->directory.edit(connection.id, [&](ClientDirectory::Card& card) {
    (is_keyword(args[2], "lib-name") ? card.library : card.library_version) = args[3];
  });
  reply.ok();
}

}  // namespace gyre::commands
