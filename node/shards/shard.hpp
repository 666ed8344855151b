#pragma once

#include <utility>

#include "node/replication/coordinator.hpp"
#include "node/replication/replica.hpp"
#include "node/shards/lobby.hpp"
#include "node/shards/strain_gauge.hpp"

namespace gyre {

struct ShardSettings {
  std::size_t cache_bytes = 0;
  std::uint64_t ceiling = 0;  // As stored.
};

// Owns the queues, promises and cache of a share of the node's partitions, on one thread.
struct Shard {
  Shard(const ThreadContext& context, ShardStore& store, const Pledges& pledges,
        const ShardSettings& settings, ShardHost& host)
      : partitions(context.runtime, store, settings.cache_bytes,
                   [&host](Task task) { host.run_for_node(std::move(task)); }),
        replica(context, store, partitions, pledges, settings.ceiling),
        coordinator(
            context, [&host] { return host.cluster_time().value_or(WallTime()); },
            [&host](NodeId node, std::string key) { host.on_missed(node, std::move(key)); }),
        gauge(context),
        lobby(context, host, coordinator) {}

  // For a client, as Backend::submit.
  void submit(std::uint32_t db, std::string_view partition, std::unique_ptr<Operation> operation) {
    if (on_submit) on_submit(db, partition);
    lobby.submit(db, partition, gauge.watch(std::move(operation)));
  }

  // Ignores a message that is for the node as a whole.
  void receive(NodeId from, Message& message) {
    if (auto* request = std::get_if<ReplicaRequest>(&message)) replica.receive(from, *request);
    if (auto* reply = std::get_if<ReplicaReply>(&message)) coordinator.receive(from, *reply);
  }

  Partitions partitions;
  Replica replica;
  Coordinator coordinator;
  StrainGauge gauge;
  Lobby lobby;
  Callback<std::uint32_t, std::string_view> on_submit;  // Set only while an operator samples.
};

}  // namespace gyre
