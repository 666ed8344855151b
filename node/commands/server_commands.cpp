#include <fmt/core.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "node/commands/glob.hpp"
#include "node/commands/handlers.hpp"
#include "node/commands/server_handlers.hpp"
#include "node/commands/session.hpp"
#include "node/runtime/cluster_port.hpp"
#include "node/version.hpp"

namespace gyre::commands {
namespace {

// These commands do much work or give a long reply for each argument.
constexpr std::size_t kMaxNames = 1024;

bool check_name_count(const Request& args, Reply& reply) {
  if (args.size() <= kMaxNames + 2) return true;
  reply.error(fmt::format("ERR too many arguments: the limit here is {}", kMaxNames));
  return false;
}

// Finds "get", and also "client|id".
const Command* find_by_full_name(std::string_view name) {
  const auto bar = name.find('|');
  const Command* command = find_command(name.substr(0, bar));
  if (command == nullptr || bar == std::string_view::npos) return command;
  return find_subcommand(*command, name.substr(bar + 1));
}

std::vector<const Command*> all_commands() {
  std::vector<const Command*> all;
  for (const auto& group : command_table()) {
    for (const auto& command : group.commands) all.push_back(&command);
  }
  return all;
}

// The commands named after the subcommand, with null for an unknown one; all if none is named.
std::vector<const Command*> named_commands(const Request& args) {
  if (args.size() <= 2) return all_commands();
  std::vector<const Command*> named;
  for (std::size_t i = 2; i < args.size(); ++i) named.push_back(find_by_full_name(args[i]));
  return named;
}

std::string_view group_of(const Command& command) {
  const auto name = command.name.substr(0, command.name.find('|'));
  for (const auto& group : command_table()) {
    for (const auto& member : group.commands) {
      if (member.name == name) return group.name;
    }
  }
  return {};
}

void write_info(const Command& command, Reply& reply) {
  const bool has_keys = command.keys.first != 0;
  std::vector<std::string_view> flags;
  if (has_keys) flags.emplace_back(command.has(kWrites) ? "write" : "readonly");
  if (command.has(kAdmin)) flags.emplace_back("admin");
  if (command.has(kBeforeAuth)) flags.emplace_back("no_auth");
  if (command.has(kBlocks)) flags.emplace_back("blocking");
  if (command.keys.are_movable()) flags.emplace_back("movablekeys");
  const KeyPositions fixed = command.keys.fixed_part();

  reply.array(10);
  reply.bulk(command.name);
  reply.integer(command.arity);
  reply.set(flags.size());
  for (const auto flag : flags) reply.status(flag);
  reply.integer(static_cast<std::int64_t>(fixed.first));
  reply.integer(fixed.last != 0 ? fixed.last : static_cast<std::int64_t>(fixed.first));
  reply.integer(fixed.first != 0 ? static_cast<std::int64_t>(fixed.step) : 0);
  reply.set(0);  // ACL categories.
  reply.set(0);  // Tips.
  reply.set(0);  // Key specifications: the three positions above say it all.
  reply.array(command.subcommands.size());
  for (const auto& subcommand : command.subcommands) write_info(subcommand, reply);
}

void write_docs(const Command& command, Reply& reply) {
  reply.bulk(command.name);
  reply.map(command.subcommands.empty() ? 2 : 3);
  reply.bulk("summary");
  reply.bulk(command.summary);
  reply.bulk("group");
  reply.bulk(group_of(command));
  if (command.subcommands.empty()) return;
  reply.bulk("subcommands");
  reply.map(command.subcommands.size());
  for (const auto& subcommand : command.subcommands) write_docs(subcommand, reply);
}

bool any_argument(const Request& args, std::size_t first, const auto& matches) {
  for (std::size_t i = first; i < args.size(); ++i) {
    if (matches(args[i])) return true;
  }
  return false;
}

bool names_setting(std::string_view pattern, const char* name) {
  return pattern.size() <= kKiB && matches_glob(lower_case(pattern), name);
}

int port_of(const ConnectionState& connection) {
  return connection.host.port + (connection.cluster_aware ? kClusterPortOffset : 0);
}

// Redis numbers its databases without gaps, so this counts up to the first.
std::uint32_t count_databases(const Backend& backend) {
  constexpr std::uint32_t kMostCounted = 1024;
  std::uint32_t count = 0;
  while (count < kMostCounted && backend.has_keyspace(count)) ++count;
  return count;
}

}  // namespace

void command_info(ConnectionState& /*connection*/, const Request& args, Reply& reply) {
  if (!check_name_count(args, reply)) return;
  const auto named = named_commands(args);
  reply.array(named.size());
  for (const Command* command : named) {
    if (command == nullptr) {
      reply.null();
    } else {
      write_info(*command, reply);
    }
  }
}

void command_count(ConnectionState& /*connection*/, const Request& /*args*/, Reply& reply) {
  reply.integer(std::ssize(all_commands()));
}

void command_list(ConnectionState& /*connection*/, const Request& /*args*/, Reply& reply) {
  std::vector<std::string_view> names;
  for (const Command* command : all_commands()) {
    names.push_back(command->name);
    for (const auto& subcommand : command->subcommands) names.push_back(subcommand.name);
  }
  reply.array(names.size());
  for (const auto name : names) reply.bulk(name);
}

void command_docs(ConnectionState& /*connection*/, const Request& args, Reply& reply) {
  if (!check_name_count(args, reply)) return;
  auto named = named_commands(args);
  std::erase(named, nullptr);
  reply.map(named.size());
  for (const Command* command : named) write_docs(*command, reply);
}

void command_getkeys(ConnectionState& /*connection*/, const Request& args, Reply& reply) {
  Request call;
  for (std::size_t i = 2; i < args.size(); ++i) call.add_argument(args[i]);
  const Command* command = find_command(call[0]);
  if (command != nullptr && !command->subcommands.empty() && call.size() > 1) {
    command = find_subcommand(*command, call[1]);
  }
  if (command == nullptr) return reply.error("ERR Invalid command specified");
  const KeyPositions& keys = command->keys;
  if (keys.first == 0) return reply.error("ERR The command has no key arguments");
  if (!command->accepts_count(call.size())) {
    return reply.error("ERR Invalid number of arguments specified for command");
  }
  if (keys.count_at != 0 && keys.counted(call) == 0) {
    return reply.error("ERR Invalid arguments specified for command");
  }
  std::vector<std::string_view> names;
  keys.for_each(call, [&](std::string_view key) { names.push_back(key); });
  reply.array(names.size());
  for (const auto name : names) reply.bulk(name);
}

void help(ConnectionState& /*connection*/, const Request& args, Reply& reply) {
  const Command& command = *find_command(args[0]);
  reply.array(2 * command.subcommands.size());
  for (const auto& subcommand : command.subcommands) {
    reply.status(upper_case(subcommand.name.substr(command.name.size() + 1)));
    reply.status(fmt::format("    {}", subcommand.summary));
  }
}

void info(ConnectionState& connection, const Request& args, Reply& reply) {
  SessionHost& host = connection.host;
  host.publish_counts();
  const ClientCounts& counts = *host.counts;
  const Duration uptime = host.backend.now() - host.started;
  const std::pair<std::string_view, std::string> sections[] = {
      {"Server",
       fmt::format("redis_version:{}\r\nserver_name:gyre\r\ngyre_version:{}\r\n"
                   "redis_mode:{}\r\ntcp_port:{}\r\nuptime_in_seconds:{}\r\nuptime_in_days:{}\r\n",
                   kRedisVersion, kVersion, connection.cluster_aware ? "cluster" : "standalone",
                   port_of(connection), uptime / 1s, uptime / 24h)},
      {"Clients", fmt::format("connected_clients:{}\r\nmaxclients:{}\r\n",
                              counts.open_sessions.load(), host.max_connections)},
      {"Memory",
       fmt::format("maxmemory:0\r\nmaxmemory_policy:noeviction\r\nmem_clients_normal:{}\r\n",
                   counts.held_bytes.load())},
      {"Persistence", "loading:0\r\n"},
      {"Stats", fmt::format("total_connections_received:{}\r\ntotal_commands_processed:{}\r\n"
                            "evicted_clients:{}\r\n",
                            counts.total_sessions.load(), counts.total_commands.load(),
                            counts.evicted_sessions.load())},
      {"Replication", "role:master\r\nconnected_slaves:0\r\n"},
      {"Cluster", fmt::format("cluster_enabled:{:d}\r\n", connection.cluster_aware)},
  };
  const auto asked_for = [&](std::string_view name) {
    return any_argument(args, 1, [&](std::string_view word) { return is_keyword(word, name); });
  };
  const bool all =
      args.size() == 1 || asked_for("default") || asked_for("all") || asked_for("everything");
  std::string text;
  for (const auto& [title, lines] : sections) {
    if (!all && !asked_for(title)) continue;
    text += fmt::format("{}# {}\r\n{}", text.empty() ? "" : "\r\n", title, lines);
  }
  reply.text(text);
}

void config_get(ConnectionState& connection, const Request& args, Reply& reply) {
  if (!check_name_count(args, reply)) return;
  const SessionHost& host = connection.host;
  std::vector<std::pair<const char*, std::string>> settings = {
      {"appendfsync", "always"},
      {"appendonly", "yes"},
      {"cluster-enabled", connection.cluster_aware ? "yes" : "no"},
      {"cluster-require-full-coverage", "no"},
      {"databases", std::to_string(count_databases(host.backend))},
      {"maxclients", std::to_string(host.max_connections)},
      {"maxmemory", "0"},
      {"maxmemory-policy", "noeviction"},
      {"port", std::to_string(port_of(connection))},
      {"proto-max-bulk-len", std::to_string(kMaxValueBytes)},
      {"save", ""},
      {"timeout", "0"},
  };
  std::erase_if(settings, [&](const auto& setting) {
    return !any_argument(
        args, 2, [&](std::string_view pattern) { return names_setting(pattern, setting.first); });
  });
  reply.map(settings.size());
  for (const auto& [name, value] : settings) {
    reply.bulk(name);
    reply.bulk(value);
  }
}

void admin(ConnectionState& connection, const Request& args, Callback<std::string> done) {
  std::vector<std::string> words;
  for (std::size_t i = 1; i < args.size(); ++i) words.emplace_back(args[i]);
  connection.host.backend.administer(words,
                                     [done = std::move(done)](const AdminReply& answer) mutable {
                                       if (!answer.ok)
                                         return done(error_reply("ERR " + answer.text));
                                       std::string out;
                                       Reply(out, Protocol::resp2).bulk(answer.text);
                                       done(std::move(out));
                                     });
}

}  // namespace gyre::commands
