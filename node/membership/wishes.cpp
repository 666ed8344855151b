#include "node/membership/wishes.hpp"

#include <map>
#include <utility>

namespace gyre {

using Kind = ChangeRequest::Kind;

bool is_open(const ChangeRequest& request, const Ring& ring, const Member* subject) {
  if (request.made_in < ring.aborted && request.kind != Kind::lose) return false;
  if (request.kind != Kind::abort) return subject != nullptr && !subject->lost;
  // The one epoch more lets it catch a change that was just beginning, or being set aside.
  return request.made_in >= ring.committed && request.made_in <= ring.epoch &&
         ring.stage() <= request.made_in + 1;
}

Refutation::Refutation(std::span<const ChangeRequest> requests, const Gossiper& gossiper)
    : gossiper_(gossiper) {
  for (const ChangeRequest& request : requests) {
    if (request.kind == Kind::lose && has_lived(request)) not_lost_ = request.subject;
  }
}

NodeId Refutation::of(const ChangeRequest& request) const {
  if (request.kind == Kind::lose) return not_lost_;
  return request.kind == Kind::remove && has_lived(request) ? request.subject : NodeId();
}

bool Refutation::has_lived(const ChangeRequest& request) const {
  const NodeState* state = gossiper_.find(request.subject);
  return state != nullptr &&
         std::pair(state->boot, state->revision) > std::pair(request.boot, request.revision);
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
  std::map<NodeId, const Member*> members;
  for (const Member& member : ring.members) {
    members[member.id] = &member;
    const NodeState* state = gossiper.find(member.id);
    if (member.lost || state == nullptr || state->down) wishes.down.insert(member.id);
  }
  const auto member = [&](NodeId id) {
    const auto found = members.find(id);
    return found == members.end() ? nullptr : found->second;
  };
  for (const auto& [id, state] : gossiper.nodes()) {
    const Member* asker = member(id);
    // A state of boot 0 is only remembered from before this node's start.
    if (asker == nullptr && !state.down && state.boot != 0 && !find_parting(ring, id)) {
      wishes.joins.push_back({id, state.profile, state.replaces});
    }
    if (asker != nullptr && asker->lost) continue;
    const Refutation refutation(state.requests, gossiper);
    for (const ChangeRequest& request : state.requests) {
      const Member* subject = member(request.subject);
      if (!is_open(request, ring, subject) || refutation.of(request)) continue;
      if (request.kind == Kind::reweight && subject->profile.weight == request.weight) continue;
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
