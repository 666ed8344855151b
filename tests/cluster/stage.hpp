#pragma once

#include <functional>
#include <optional>
#include <string>

#include "node/wire/messages.hpp"
#include "tests/simulator/sim_cluster.hpp"

// What the stories of repair use to set a scene, and to look at it without repairing it.
namespace gyre {

// Of a key's entry in keyspace 0: its head, or its row if it has a hash tag.
std::string record_key_of(Machine& machine, std::string_view key);
std::optional<Record> stored(Machine& machine, std::string_view key);
std::size_t stored_records(const Machine& machine);

// A key of which `node` is no replica.
std::string key_not_on(SimCluster& cluster, int node);

// It has no damaged span.
bool is_whole(SimCluster& cluster, int node);

// Whether all machines store the same keys and versions.
bool converged(SimCluster& cluster);

// Looks every 50 ms. Returns whether it came to hold.
bool eventually(SimCluster& cluster, Duration limit, const std::function<bool()>& holds);

// Runs `command` for the keys `prefix`0, `prefix`1 and so on. Throws if one fails.
void for_keys(SimCluster& cluster, int via, const std::string& command, const std::string& prefix,
              int count, const Words& arguments = {});

// A figure of netstats, summed over the running machines.
std::uint64_t netstat(SimCluster& cluster, const char* name);

// Hands a machine a call as if from itself, and lets it act.
void inject(SimCluster& cluster, int node, SyncRequest request);

// Has `nodes`, or else all, purge the key's tombstone, which they must have, as an audit would
// after the grace. For races that must be run within a command's timeout.
void purge_now(SimCluster& cluster, std::string_view key, std::vector<int> nodes = {});

// Null unless the message is a call with such a request.
template <typename Request>
const Request* call_of(const Message& message) {
  const auto* call = std::get_if<SyncCall>(std::get_if<SyncMessage>(&message));
  return call != nullptr ? std::get_if<Request>(&call->request) : nullptr;
}

template <typename Request>
bool is_call(const Message& message) {
  return call_of<Request>(message) != nullptr;
}

}  // namespace gyre
