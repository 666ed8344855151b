#pragma once

#include <string>

#include "tests/cluster/ring_stage.hpp"
#include "tests/cluster/stage.hpp"

// What the stories of handoff share.
namespace gyre {

inline constexpr int kJoiner = 3;

std::string letters(Random& random, std::size_t size);

// With keys k0, k1 and so on, and waits for the audits.
void fill(SimCluster& cluster, int keys, std::size_t value_bytes, const std::string& db = "0");

void set_limit(SimCluster& cluster, const std::string& mib_per_s);

// From netstats.
double bytes_of(SimCluster& cluster, int node, const char* figure);
nlohmann::json handoff_of(SimCluster& cluster, int node);

void await_records(SimCluster& cluster, int node, std::size_t count);
void finish_join(SimCluster& cluster, int members = 4);

}  // namespace gyre
