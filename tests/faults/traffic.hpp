#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tests/faults/testbed.hpp"

// What clients do during faults, and how the cluster is judged afterwards.
namespace gyre {

// Reads, writes and deletes of contended keys, and a stream of keys that are written once. A key
// with a hash tag is a row, and any other a head.
//
// The contended keys are a window that moves on, so the checker's work grows only in step with the
// run's length. Now and then a command goes back to an old key, whose tombstone may be long gone.
WorkloadOptions mixed_traffic(std::uint64_t seed, Duration pause);

// Reads every key of the history through every node, and adds those calls to it. Returns how many
// of the keys exist. Throws if a read fails.
std::size_t read_everything(const Testbed& testbed, std::vector<Call>& history);

// Names a write-once key that was acknowledged and later read as anything else, if there is one.
std::optional<std::string> find_lost_write(const std::vector<Call>& history);

// Waits, without reading any key, until no node has a tombstone and all racks hold equally many
// keys: `keys`, if given. A rack holds one of each key's three copies.
void await_convergence(Testbed& testbed, std::optional<std::size_t> keys = std::nullopt);

}  // namespace gyre
