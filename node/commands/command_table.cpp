#include <absl/container/flat_hash_map.h>
#include <fmt/core.h>

#include "node/commands/command.hpp"
#include "node/commands/families/tables.hpp"
#include "node/commands/handlers.hpp"
#include "node/commands/server_table.hpp"

namespace gyre {
namespace {

namespace run = commands;

constexpr std::size_t kExcerptBytes = 128;

// For a command that is nothing without a subcommand, as its arity says.
constexpr ConnectionHandler* kNoHandler = nullptr;

// clang-format off
constexpr Command kTransactions[] = {
  {"discard", 1, kInMulti, kNoKey, run::discard, "Ends a refused transaction."},
  {"exec", 1, kInMulti, kNoKey, run::exec, "Ends a refused transaction, with an error."},
  {"multi", 1, 0, kNoKey, run::multi, "Is refused, as is all that follows until EXEC or DISCARD."},
};

constexpr Command kCommand[] = {
  {"command|count", 2, 0, kNoKey, run::command_count, "Counts the commands."},
  {"command|docs", -2, 0, kNoKey, run::command_docs, "Gives the summaries of commands."},
  {"command|getkeys", -3, 0, kNoKey, run::command_getkeys, "Picks the keys out of a command."},
  {"command|help", 2, 0, kNoKey, run::help, "Lists the subcommands."},
  {"command|info", -2, 0, kNoKey, run::command_info, "Gives the arity and keys of commands."},
  {"command|list", 2, 0, kNoKey, run::command_list, "Names the commands."},
};

constexpr Command kConfig[] = {
  {"config|get", -3, kAdmin, kNoKey, run::config_get, "Gives the settings that match patterns."},
  {"config|help", 2, 0, kNoKey, run::help, "Lists the subcommands."},
};

constexpr Command kServer[] = {
  {"command", -1, 0, kNoKey, run::command_info, "Describes the commands.", kCommand},
  {"config", -2, 0, kNoKey, kNoHandler, "Describes Gyre in Redis's settings.", kConfig},
  {"gyre.admin", -2, kAdmin, kNoKey, run::admin, "Serves the gyre tool, in JSON."},
  {"info", -1, 0, kNoKey, run::info, "Describes this node."},
  {"time", 1, 0, kNoKey, run::cluster_time, "Gives the cluster's time, by which keys expire."},
};

const CommandGroup kTable[] = {
  {"string", strings::table()},
  {"bitmap", bits::table()},
  {"hash", hashes::table()},
  {"list", lists::table()},
  {"set", sets::table()},
  {"sorted-set", sorted_sets::table()},
  {"generic", generic::table()},
  {"keyspace", run::kKeyspace},
  {"connection", run::kConnection},
  {"cluster", run::kCluster},
  {"transactions", kTransactions},
  {"server", kServer},
};
// clang-format on

std::string unknown_command_error(const Request& args) {
  std::string quoted;
  for (std::size_t i = 1; i < args.size() && quoted.size() < kExcerptBytes; ++i) {
    quoted += fmt::format("'{}' ", args[i].substr(0, kExcerptBytes - quoted.size()));
  }
  return fmt::format("ERR unknown command '{}', with args beginning with: {}", excerpt(args[0]),
                     quoted);
}

}  // namespace

bool Command::accepts_count(std::size_t arguments) const {
  const auto count = static_cast<int>(arguments);
  return (arity >= 0 ? count == arity : count >= -arity) &&
         (keys.step == 1 || (arguments - keys.first) % keys.step == 0);
}

bool Command::returns_values(const Request& args) const {
  if (has(kGetOption)) {
    for (auto i = static_cast<std::size_t>(-arity); i < args.size(); ++i) {
      if (is_keyword(args[i], "get")) return true;
    }
  }
  return has(kReturnsValues);
}

std::span<const CommandGroup> command_table() {
  return kTable;
}

const Command* find_command(std::string_view name) {
  static const auto by_name = [] {
    absl::flat_hash_map<std::string, const Command*> index;
    for (const auto& group : kTable) {
      for (const auto& command : group.commands) index[std::string(command.name)] = &command;
    }
    return index;
  }();
  const auto found = by_name.find(lower_case(excerpt(name)));
  return found == by_name.end() ? nullptr : found->second;
}

const Command* find_subcommand(const Command& command, std::string_view name) {
  for (const auto& subcommand : command.subcommands) {
    if (is_keyword(name, subcommand.name.substr(command.name.size() + 1))) return &subcommand;
  }
  return nullptr;
}

const Command* resolve_command(const Request& args, std::string& error) {
  const Command* command = find_command(args[0]);
  if (command == nullptr) {
    error = unknown_command_error(args);
    return nullptr;
  }
  if (!command->subcommands.empty() && args.size() > 1) {
    command = find_subcommand(*command, args[1]);
    if (command == nullptr) {
      error = fmt::format("ERR unknown subcommand '{}'. Try {} HELP.", excerpt(args[1]),
                          upper_case(args[0]));
      return nullptr;
    }
  }
  if (command->accepts_count(args.size())) return command;
  error = arity_error(command->name);
  return nullptr;
}

std::string_view excerpt(std::string_view word) {
  return word.substr(0, kExcerptBytes);
}

std::string arity_error(std::string_view command) {
  return fmt::format("ERR wrong number of arguments for '{}' command", command);
}

}  // namespace gyre
