#pragma once

#include "node/core/admin_request.hpp"

// The verbs behind `gyre toppartitions`. Each tells of this node alone.
namespace gyre {

// Counts the commands that this node coordinates for so long, by partition.
void sample_partitions(AdminRequest& request, std::uint32_t db, Duration time);

// Reads all that this node stores of the keyspace.
void weigh_partitions(AdminRequest& request, Generation keyspace);

}  // namespace gyre
