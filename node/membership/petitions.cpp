#include "node/membership/petitions.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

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
  const bool pending = std::ranges::count(course.wishes().requests, request) > 0;
  if (!pending || request.kind == ChangeRequest::Kind::lose) return std::nullopt;
  if (context_.standing.topology->ring().joint) return std::nullopt;
  for (const Agenda::Hold& hold : course.feasible_agenda().holds) {
    if (hold.subject == request.subject && !hold.waits) return hold.hindrance;
  }
  return std::nullopt;
}

bool Petitions::prune(std::vector<ChangeRequest>& requests, const Course& course) {
  const Topology& topology = *context_.standing.topology;
  const Instant now = context_.runtime.now();
  const auto earlier = std::exchange(objected_since_, {});
  const auto withdraw = [&](const ChangeRequest& request, const Hindrance& cause) {
    context_.runtime.log(Severity::warning, fmt::format("withdrew the change asked for node {}: {}",
                                                        name_of(request.subject, gossiper_),
                                                        explain(cause, gossiper_)));
    return true;
  };
  const Refutation refutation(requests, gossiper_);
  const auto dropped = std::erase_if(requests, [&](const ChangeRequest& request) {
    const Member* subject = topology.member(request.subject);
    if (!is_open(request, topology.ring(), subject)) return true;
    if (const NodeId alive = refutation.of(request)) {
      const bool begun = subject->state == MemberState::leaving;
      return begun || withdraw(request, {Hindrance::Cause::is_up, alive});
    }
    const auto objection = objection_to(request, course);
    if (!objection) return false;
    const Instant since = earlier.contains(request.subject) ? earlier.at(request.subject) : now;
    if (now - since >= kWithdrawAfter) return withdraw(request, *objection);
    objected_since_[request.subject] = since;
    return false;
  });
  return dropped > 0;
}

}  // namespace gyre
