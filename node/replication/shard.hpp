#pragma once

#include <utility>

#include "node/replication/coordinator.hpp"
#include "node/replication/replica.hpp"

namespace gyre {

// Owns the queues, promises and cache of a set of partitions. A node has one, which holds them all.
struct Shard {
  Shard(const Context& context, std::size_t cache_bytes, const Notes& notes,
        Coordinator::ClusterTime cluster_time, Stragglers::OnMissed on_missed)
      : partitions(context, cache_bytes),
        replica(context, partitions, notes),
        coordinator(context, std::move(cluster_time), std::move(on_missed)) {}

  Partitions partitions;
  Replica replica;
  Coordinator coordinator;
};

}  // namespace gyre
