#include "node/membership/petitions.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace gyre {
namespace {

// Longer than gossip takes to find out who is up after a start.
constexpr Duration kWithdrawAfter = 5s;

}  // namespace

void add_request(std::vector<ChangeRequest>& requests, const ChangeRequest& request) {
  std::erase_if(requests, [&](const ChangeRequest& earlier) {
    return earlier.kind == request.kind && earlier.subject == request.subject;
  });
  requests.push_back(request);
}

std::optional<Hindrance> Petitions::objection_to(const ChangeRequest& request,
                                                 const Course& course) const {
  using Kind = ChangeRequest::Kind;
  const Topology& topology = *context_.standing.topology;
  if (request.kind == Kind::lose || request.kind == Kind::remove) {
    const bool begun = topology.member(request.subject)->state == MemberState::leaving;
    if (!begun && !course.wishes().down.contains(request.subject)) {
      return Hindrance{Hindrance::Cause::is_up, request.subject};
    }
  }
  const bool pending = std::ranges::count(course.wishes().requests, request) > 0;
  if (topology.ring().joint || request.kind == Kind::lose || !pending) return std::nullopt;
  for (const Agenda::Hold& hold : course.feasible_agenda().holds) {
    if (hold.subject == request.subject && !hold.waits) return hold.hindrance;
  }
  return std::nullopt;
}

bool Petitions::prune(std::vector<ChangeRequest>& requests, const Course& course) {
  const Instant now = context_.runtime.now();
  const bool overdue = objected_since_ && now - *objected_since_ >= kWithdrawAfter;
  bool objected = false;
  const auto dropped = std::erase_if(requests, [&](const ChangeRequest& request) {
    if (!is_open(request, context_.standing.topology->ring())) return true;
    const auto objection = objection_to(request, course);
    objected = objected || objection;
    if (!objection || !overdue) return false;
    context_.runtime.log(Severity::warning, fmt::format("withdrew the change asked for node {}: {}",
                                                        name_of(request.subject, gossiper_),
                                                        explain(*objection, gossiper_)));
    return true;
  });
  objected_since_ =
      objected && !overdue ? std::optional(objected_since_.value_or(now)) : std::nullopt;
  return dropped > 0;
}

}  // namespace gyre
