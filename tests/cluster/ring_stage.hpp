#pragma once

#include <string>
#include <vector>

#include "tests/simulator/sim_cluster.hpp"

// What the stories of ring changes share.
namespace gyre {

// A third of these keys have hash tags.
inline constexpr int kKeys = 300;
std::string key_name(int i);
void set_all(SimCluster& cluster, int via, const std::string& value);
long count_holding(SimCluster& cluster, int via, const std::string& value);

// In all running machines, once they have had a moment to delete what they do not own.
int copies_stored(SimCluster& cluster);

int join(SimCluster& cluster);
void decommission(SimCluster& cluster, int node, int members_after);

// Also waits until gossip has found them dead.
void kill(SimCluster& cluster, const std::vector<int>& nodes);

NodeId id_of(SimCluster& cluster, int node);
Ring ring_at(SimCluster& cluster, int node);

// The reply to a `GYRE.ADMIN` request, which ends with the id of `about` if that is given.
std::string ask(SimCluster& cluster, int via, const std::string& request, int about = -1);
std::string recover(SimCluster& cluster, int via, const std::vector<int>& dead,
                    const std::string& mode = "start");
bool accepted(const std::string& reply);

void block_handoff(SimCluster& cluster, int only_of = -1);
void unblock_handoff(SimCluster& cluster);
void await_joint(SimCluster& cluster, int node);
std::string stall_at(SimCluster& cluster, int node);

bool mentions(const std::string& text, const char* part);
bool has_warned(const Machine& machine, const char* part);

}  // namespace gyre
