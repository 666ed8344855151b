#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "node/handoff/duties.hpp"
#include "node/runtime/scope.hpp"
#include "node/sync/sync.hpp"

namespace gyre {

// A span to fetch.
struct Piece {
  KeySpan span;
  std::vector<NodeId> sources;
  double keyspace_bytes = 0;  // An estimate, and positive.

  double bytes() const { return keyspace_bytes * fraction_of(span); }
};

// Asks each source once how large the keyspaces are. A stretch of a keyspace that is empty on a
// majority of its sources is synced by that alone, as if each had sent an empty page. Destroying it
// stops it.
class Sizer {
 public:
  // `done` runs later, with the other stretches in ascending order. It may destroy the sizer.
  Sizer(Sync& sync, std::vector<Stretch> stretches, Callback<std::vector<Piece>> done);

  // A source that has not answered, if there is one.
  NodeId awaited() const;

 private:
  void ask(NodeId source, Duration pause);
  bool has_heard_enough() const;
  void finish();

  Sync& sync_;
  std::vector<Stretch> stretches_;
  std::set<std::vector<NodeId>> replica_sets_;
  Callback<std::vector<Piece>> done_;
  std::map<NodeId, std::optional<std::map<Generation, std::uint64_t>>> answers_;
  bool heard_any_ = false;
  Scope scope_;
};

}  // namespace gyre
