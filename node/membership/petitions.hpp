#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "node/membership/course.hpp"

namespace gyre {

// Puts `request` among a node's own, in place of any of that kind on that subject.
void add_request(std::vector<ChangeRequest>& requests, const ChangeRequest& request);

// Ends the requests that this node took: when the ring has dealt with them, or when they have
// become wrong, as when two nodes asked at once to be the one that can be spared.
class Petitions {
 public:
  Petitions(const Context& context, const Gossiper& gossiper)
      : context_(context), gossiper_(gossiper) {}

  // Returns whether it dropped any.
  bool prune(std::vector<ChangeRequest>& requests, const Course& course);

 private:
  std::optional<Hindrance> objection_to(const ChangeRequest& request, const Course& course) const;

  Context context_;
  const Gossiper& gossiper_;
  std::map<NodeId, Instant> objected_since_;  // By subject.
};

}  // namespace gyre
