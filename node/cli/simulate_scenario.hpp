#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "node/cli/connection.hpp"
#include "ring/transition.hpp"

namespace gyre {

inline constexpr std::size_t kMostScenarioBytes = std::size_t{1} << 20U;
inline constexpr std::size_t kMostSimulatedNodes = 2000;  // At one time.
inline constexpr std::size_t kMostSimulatedSteps = 1000;

// A cluster and the changes to make to it, none of which has an obstacle.
struct Scenario {
  std::optional<Ring> live;  // Stable, with one layout. Without it, `founders` start a cluster.
  std::vector<Candidate> founders;
  std::uint32_t replicas = kDefaultReplicas;
  std::vector<Change> steps;

  std::map<NodeId, std::string> names;     // Of every node that ever takes part.
  std::map<std::string, NodeId> real_ids;  // Of the live nodes, which answer to these too.

  // An id for a further node.
  NodeId enrol(std::string name) {
    const NodeId id{1, names.size()};
    names.emplace(id, std::move(name));
    return id;
  }
};

// The tokens in force in the cluster of `target`, with no steps. Nodes are named by address.
// Says on `notes` what it leaves out.
Scenario fetch_scenario(const Target& target, std::ostream& notes);

// Adds the steps of a TOML file, and its founders unless the scenario is live. Throws UsageError,
// naming the line.
void read_scenario(const std::string& path, Scenario& scenario);

}  // namespace gyre
