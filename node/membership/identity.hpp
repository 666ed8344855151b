#pragma once

#include <optional>
#include <string>

#include "storage/notes.hpp"

namespace gyre {

// What the operator said of this node. Once it has a cluster, whatever is left out keeps its stored
// value.
struct Description {
  std::optional<std::string> cluster_name;
  std::optional<std::string> dc;
  std::optional<std::string> rack;
  std::optional<std::string> host;
  std::optional<double> weight;
  std::string default_host = "localhost";
};

// The identity for this start: new with `fresh_id` if none is stored, else with the next boot.
Identity next_identity(const Notes& notes, const Description& description, NodeId fresh_id);

// Why a node with this identity may not run on these notes or in this ring, with the remedy.
std::optional<std::string> find_conflict(const Identity& identity, const Notes& notes);
std::optional<std::string> find_conflict(const Identity& identity, const Ring& ring);

}  // namespace gyre
