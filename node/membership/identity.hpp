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
  NodeId replaces;  // Zero, or a dead member whose place it is to take.
};

// The identity for this start: new with `fresh_id` if none is stored, else with the next boot.
Identity next_identity(const Notes& notes, const Description& description, NodeId fresh_id);

// Why a node with this identity may not run on these notes or in this ring, with the remedy.
std::optional<std::string> find_conflict(const Identity& identity, const Notes& notes);
std::optional<std::string> find_conflict(const Identity& identity, const Ring& ring);

// The profile with which a node so described would take the place of `dead`.
Profile inherited_profile(const Description& description, const std::string& host,
                          const Member& dead);

// Why the node `id` cannot do the replacing that its description asks for, with the remedy.
std::optional<std::string> find_replacement_conflict(NodeId id, const Description& description,
                                                     const Ring& ring);

// Why `next` puts the node out, if not in good order. That includes a recovery that never knew of
// it. `self` is the node in its present ring, if it is a member.
std::optional<Parting> find_expulsion(const Ring& next, NodeId id, const Member* self);

// What to tell a node whose data directory is, or was, also in use at `address`.
std::string explain_twin(const std::string& address);

// What to tell a node that was put out in its absence. It stops, but keeps its data, which may be
// the last copy of something. Empty for a node that has left in good order.
std::optional<std::string> explain_expulsion(Parting parting);

}  // namespace gyre
