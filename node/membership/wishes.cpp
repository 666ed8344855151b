#include "node/membership/wishes.hpp"

namespace gyre {

using Kind = ChangeRequest::Kind;

bool is_open(const ChangeRequest& request, const Ring& ring) {
  if (request.made_in < ring.aborted) return false;
  if (request.kind == Kind::abort) return request.made_in >= ring.committed;
  const Member* subject = find_member(ring.members, request.subject);
  return subject != nullptr && !subject->lost;
}

std::vector<NodeId> Wishes::subjects(Kind kind) const {
  std::vector<NodeId> ids;
  for (const ChangeRequest& request : requests) {
    if (request.kind == kind) ids.push_back(request.subject);
  }
  return ids;
}

Wishes gather_wishes(const Ring& ring, const Gossiper& gossiper) {
  Wishes wishes;
  std::set<NodeId> members;
  for (const Member& member : ring.members) {
    members.insert(member.id);
    const NodeState* state = gossiper.find(member.id);
    if (member.lost || state == nullptr || state->down) wishes.down.insert(member.id);
  }
  for (const auto& [id, state] : gossiper.nodes()) {
    if (!members.contains(id) && !state.down && !find_parting(ring, id)) {
      wishes.joins.push_back({id, state.profile, state.replaces});
    }
    for (const ChangeRequest& request : state.requests) {
      if (!is_open(request, ring)) continue;
      if (request.kind == Kind::reweight &&
          find_member(ring.members, request.subject)->profile.weight == request.weight) {
        continue;
      }
      wishes.requests.push_back(request);
    }
  }
  return wishes;
}

std::string name_of(NodeId node, const Gossiper& gossiper) {
  const NodeState* state = gossiper.find(node);
  return state != nullptr ? state->address : to_string(node);
}

}  // namespace gyre
