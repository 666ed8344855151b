#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "node/commands/command.hpp"

// The commands on whole keyspaces, on the node's clients and on the cluster.
namespace gyre::commands {

// keyspace_commands.cpp
NodeHandler scan_keys, list_keys, dbsize, randomkey, flushdb, flushall;

// client_commands.cpp
ConnectionHandler client_list, client_info, client_kill, client_no_evict;

// cluster_commands.cpp
ConnectionHandler cluster_info, cluster_keyslot, cluster_myid, cluster_nodes, cluster_shards;
ConnectionHandler cluster_slots, cluster_time, wait_for_replicas, read_anywhere;

// server_commands.cpp
ConnectionHandler command_list;

// The MOVED error for a cluster-aware client, if another node advertises the partition's slot.
std::optional<std::string> redirection(Backend& backend, std::string_view partition);

}  // namespace gyre::commands
