#pragma once

#include <utility>

#include "node/replication/coordinator.hpp"
#include "node/replication/replica.hpp"

namespace gyre {

// Owns the queues, promises and cache of a set of partitions. A node has one, which holds them all.
struct Shard {
  // `ceiling` is the stored PromiseCeiling, and `epoch` that of the stored ring.
  Shard(const Context& context, std::size_t cache_bytes, Epoch epoch, std::uint64_t ceiling,
        Coordinator::ClusterTime cluster_time)
      : partitions(context, cache_bytes, Ballot{epoch, ceiling}),
        replica(context, partitions, ceiling),
        coordinator(context, std::move(cluster_time)) {}

  Partitions partitions;
  Replica replica;
  Coordinator coordinator;
};

}  // namespace gyre
