#pragma once

#include "node/commands/handlers.hpp"
#include "node/commands/server_handlers.hpp"

// The part of the command table for commands that name no key.
namespace gyre::commands {

// For a command that is nothing without a subcommand, as its arity says.
inline constexpr ConnectionHandler* kOnlySubcommands = nullptr;

// clang-format off
inline constexpr Command kKeyspace[] = {
  {"dbsize", 1, 0, {}, dbsize, "Counts the keys, by scanning them."},
  {"flushall", -1, kWrites | kFrees, {}, flushall, "Empties every keyspace."},
  {"flushdb", -1, kWrites | kFrees, {}, flushdb, "Empties the keyspace."},
  {"keys", 2, 0, {}, list_keys, "Lists the keys that match a pattern."},
  {"randomkey", 1, 0, {}, randomkey, "Picks a key, though not uniformly."},
  {"scan", -2, 0, {}, scan_keys, "Lists some keys, and where to go on."},
};

inline constexpr Command kClient[] = {
  {"client|getname", 2, 0, {}, client_getname, "Gives the connection's name."},
  {"client|help", 2, 0, {}, help, "Lists the subcommands."},
  {"client|id", 2, 0, {}, client_id, "Gives the connection's number on this node."},
  {"client|info", 2, 0, {}, client_info, "Describes the connection."},
  {"client|kill", -3, kAdmin, {}, client_kill, "Closes connections to this node."},
  {"client|list", -2, kAdmin, {}, client_list, "Describes the connections to this node."},
  {"client|no-evict", 3, kAdmin, {}, client_no_evict,
   "Keeps the connection open even if it stalls on memory that others need."},
  {"client|setinfo", 4, 0, {}, client_setinfo, "Announces the client's library."},
  {"client|setname", 3, 0, {}, client_setname, "Names the connection."},
};

inline constexpr Command kConnection[] = {
  {"auth", -2, kBeforeAuth, {}, auth, "Presents the password."},
  {"client", -2, 0, {}, kOnlySubcommands, "Describes and manages connections.", kClient},
  {"echo", 2, 0, {}, echo, "Answers with its argument."},
  {"hello", -1, kBeforeAuth, {}, hello, "Chooses RESP2 or RESP3."},
  {"ping", -1, 0, {}, ping, "Answers PONG, or with its argument."},
  {"quit", -1, kBeforeAuth | kInMulti, {}, quit, "Closes the connection."},
  {"reset", 1, kBeforeAuth | kInMulti, {}, reset, "Makes the connection like a new one."},
  {"select", 2, 0, {}, select, "Chooses a keyspace by its number."},
};

inline constexpr Command kClusterParts[] = {
  {"cluster|help", 2, 0, {}, help, "Lists the subcommands."},
  {"cluster|info", 2, 0, {}, cluster_info, "Sums up the slots and the nodes."},
  {"cluster|keyslot", 3, 0, {}, cluster_keyslot, "Gives a key's slot."},
  {"cluster|myid", 2, 0, {}, cluster_myid, "Gives this node's id."},
  {"cluster|nodes", 2, 0, {}, cluster_nodes, "Lists the nodes and their slots, as text."},
  {"cluster|shards", 2, 0, {}, cluster_shards, "Lists the nodes and their slots."},
  {"cluster|slots", 2, 0, {}, cluster_slots, "Lists the ranges of slots and their nodes."},
};

inline constexpr Command kCluster[] = {
  {"cluster", -2, 0, {}, kOnlySubcommands, "Serves cluster-aware clients, on their port.",
   kClusterParts},
  {"readonly", 1, 0, {}, read_anywhere, "Changes nothing: reads always reach a majority."},
  {"readwrite", 1, 0, {}, read_anywhere, "Changes nothing: every node takes writes."},
  {"wait", 3, 0, {}, wait_for_replicas,
   "Counts the copies beyond the first that every acknowledged write has."},
};
// clang-format on

}  // namespace gyre::commands
