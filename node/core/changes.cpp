#include "node/core/changes.hpp"

#include <absl/strings/numbers.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "node/core/plans.hpp"

namespace gyre {
namespace {

using Kind = ChangeRequest::Kind;
using Cause = Hindrance::Cause;

constexpr double kLeastMibPerSecond = 0.01;
constexpr double kMostMibPerSecond = 1'000'000;

enum class Mode : std::uint8_t { plan, start, force };

Mode mode_of(const AdminRequest& request) {
  const std::string& word = request.arguments.front();
  if (word == "plan") return Mode::plan;
  if (word == "start") return Mode::start;
  if (word == "force") return Mode::force;
  throw Refused(fmt::format("a ring change takes plan, start or force, not {}", in_quotes(word)));
}

NodeId id_from(const std::string& text) {
  if (const auto id = parse_node_id(text)) return *id;
  throw Refused(
      fmt::format("{} is not a node's id. Take the Host ID from `gyre status`.", in_quotes(text)));
}

double weight_from(const std::string& text) {
  double weight = 0;
  if (!absl::SimpleAtod(text, &weight)) {
    throw Refused(fmt::format("the weight {} is not a number", in_quotes(text)));
  }
  if (const auto flaw = weight_flaw(weight)) throw Refused(*flaw);
  return weight;
}

ClusterView view_for_change(const Administered& node) {
  if (node.membership.removed()) throw Refused("this node has already left its cluster");
  return view_of(node);
}

const Member& settled_self(const ClusterView& view) {
  const Member* member = view.topology.member(view.gossiper.self().id);
  if (member == nullptr || member->state == MemberState::joining) {
    throw Refused(
        "this node is still joining. Wait until `gyre status` shows it as UN, or cancel the join "
        "with `gyre abort`.");
  }
  return *member;
}

// Asking again, to watch the progress, does not take the force back.
bool has_forced(const std::vector<ChangeRequest>& requests, const ChangeRequest& again) {
  return std::ranges::any_of(requests, [&](const ChangeRequest& earlier) {
    return earlier.forced && earlier.kind == again.kind && earlier.subject == again.subject &&
           earlier.weight == again.weight;
  });
}

// Answers with the plan and, unless that is all that was asked for or it is refused, makes the
// requests.
void conclude(AdminRequest& request, const Plan& plan, std::vector<ChangeRequest> requests) {
  const Mode mode = mode_of(request);
  Membership& membership = request.node.membership;
  membership.publish_load(request.node.context.store.approximate_bytes());
  AdminReply reply = success(plan_report(view_of(request.node), plan));
  if (mode == Mode::plan) return request.done(std::move(reply));
  if (plan.refusal && !(plan.forcible && mode == Mode::force)) throw Refused(*plan.refusal);
  if (membership.identity().requests.size() + requests.size() > kMostRequests) {
    throw Refused(fmt::format("one node holds at most {} open requests", kMostRequests));
  }
  const auto& open = membership.identity().requests;
  for (ChangeRequest& made : requests) {
    made.made_in = request.node.context.standing.epoch();
    if (const NodeState* subject = membership.gossiper()->find(made.subject)) {
      made.boot = subject->boot;
      made.revision = subject->revision;
    }
    made.forced = mode == Mode::force || has_forced(open, made);
  }
  membership.request(requests,
                     [reply = std::move(reply), done = std::move(request.done)]() mutable {
                       done(std::move(reply));
                     });
}

// The stable ring from which the next change will begin.
Ring next_footing(const ClusterView& view) {
  const Ring& ring = view.topology.ring();
  if (!ring.joint) return ring;
  return view.course.absentees().empty() ? commit_transition(ring) : undo_transition(ring);
}

// Plans `wishes` as if forced, and says why `subjects` would be refused if not.
Plan plan_wishes(const ClusterView& view, const char* verb, const Ring& footing, Wishes wishes,
                 const std::vector<NodeId>& subjects) {
  const auto hold_in = [&](const Agenda& agenda) -> const Agenda::Hold* {
    const auto hold =
        std::ranges::find_first_of(agenda.holds, subjects, {}, &Agenda::Hold::subject);
    return hold == agenda.holds.end() ? nullptr : &*hold;
  };
  const Agenda unforced = admit_wishes(footing, wishes);
  bool waits_for_gainers = true;
  for (ChangeRequest& request : wishes.requests) {
    if (std::ranges::count(subjects, request.subject) == 0 || request.forced) continue;
    request.forced = true;
    waits_for_gainers = request.kind == Kind::remove;
  }
  const Agenda forced = admit_wishes(footing, wishes);
  if (const auto* hold = hold_in(forced)) throw Refused(explain(hold->hindrance, view.gossiper));

  Plan plan{verb, subjects.front(), Topology(begin_transition(footing, forced.change))};
  const auto hindrance = find_hindrance(plan.joint, wishes.down);
  if (!view.course.has_voting_majority()) {
    plan.refusal = kNoVotingMajority;
  } else if (hindrance && hindrance->cause == Cause::no_majority) {
    plan.refusal = explain(*hindrance, view.gossiper);
  } else if (const auto* hold = hold_in(unforced)) {
    plan.refusal = explain(hold->hindrance, view.gossiper);
    plan.forcible = true;
  } else if (hindrance && !waits_for_gainers) {
    plan.refusal = explain(*hindrance, view.gossiper) + " With --force, the change waits for it.";
    plan.forcible = true;
  }
  if (hindrance && hindrance->cause == Cause::gainer_down) {
    plan.warnings.push_back("The change would wait: " + explain(*hindrance, view.gossiper));
  }
  if (view.topology.ring().joint) {
    plan.warnings.emplace_back(
        "Another change is running. This one follows it, unless the two are merged.");
  }
  return plan;
}

// `requests` are of one kind.
void change_members(AdminRequest& request, const char* verb, std::vector<ChangeRequest> requests) {
  const ClusterView view = view_of(request.node);
  const Ring footing = next_footing(view);
  Wishes wishes = gather_wishes(footing, view.gossiper);
  std::vector<NodeId> subjects;
  for (const ChangeRequest& made : requests) {
    if (find_member(footing.members, made.subject) == nullptr) continue;
    subjects.push_back(made.subject);
    if (!has_forced(wishes.requests, made)) add_request(wishes.requests, made);
  }
  if (!subjects.empty()) {
    return conclude(request, plan_wishes(view, verb, footing, std::move(wishes), subjects),
                    std::move(requests));
  }
  // The running change takes them out already, or they are its dead joiners.
  const NodeId subject = requests.front().subject;
  const bool undoes = view.topology.member(subject)->state == MemberState::joining;
  conclude(request, {.verb = verb, .subject = subject, .joint = view.topology, .undoes = undoes},
           std::move(requests));
}

}  // namespace

void preview_join(AdminRequest& request) {
  if (mode_of(request) != Mode::plan) throw Refused("a node joins by being started");
  const auto words = request.arguments.subspan(1);
  const ClusterView view = view_for_change(request.node);
  const Ring footing = next_footing(view);
  const auto given = [&](std::size_t i) {
    return words[i].empty() ? std::nullopt : std::optional(words[i]);
  };
  Description description{.dc = given(1), .rack = given(2), .host = words[3]};
  if (given(4)) description.weight = weight_from(words[4]);
  if (words.size() > 5) description.replaces = id_from(words[5]);

  Candidate joiner{kPreviewedJoiner, next_identity({}, description, {}).profile,
                   description.replaces};
  if (const auto conflict = find_replacement_conflict(joiner.id, description, footing)) {
    throw Refused(*conflict);
  }
  if (const Member* dead = find_member(footing.members, joiner.replaces)) {
    joiner.profile = inherited_profile(description, joiner.profile.host, *dead);
  }
  if (const auto flaw = find_flaw(joiner.profile)) throw Refused(*flaw);
  if (const auto flaw = name_flaw("address", words[0])) throw Refused(*flaw);

  for (const auto& [id, state] : view.gossiper.nodes()) {
    if (state.address != words[0] || state.down || id == joiner.replaces) continue;
    throw Refused(fmt::format("a node is running at {} already", state.address));
  }

  Wishes wishes = gather_wishes(footing, view.gossiper);
  wishes.joins.push_back(joiner);
  Plan plan = plan_wishes(view, "join", footing, std::move(wishes), {joiner.id});
  if (const Layout& layout = footing.placements.front().current.front();
      layout.dc != joiner.profile.dc) {
    plan.warnings.push_back(fmt::format(
        "The node would serve commands but hold no data, as that is all in datacenter {}.",
        layout.dc));
  }
  plan.joiner_address = words[0];
  conclude(request, plan, {});
}

void decommission(AdminRequest& request) {
  const Member& self = settled_self(view_for_change(request.node));
  change_members(request, "decommission", {{.kind = Kind::leave, .subject = self.id}});
}

void reweight(AdminRequest& request) {
  const ClusterView view = view_for_change(request.node);
  const Member& self = settled_self(view);
  if (view.is_leaving(self)) throw Refused("this node is leaving. `gyre abort` cancels that.");
  change_members(
      request, "reweight",
      {{.kind = Kind::reweight, .subject = self.id, .weight = weight_from(request.arguments[1])}});
}

void remove_nodes(AdminRequest& request) {
  const ClusterView view = view_for_change(request.node);
  const Member* self = view.topology.member(view.gossiper.self().id);
  if (self != nullptr && view.is_leaving(*self)) {
    throw Refused("this node is leaving, and the request would leave with it. Ask another node.");
  }
  std::vector<ChangeRequest> requests;
  for (const std::string& word : request.arguments.subspan(1)) {
    const NodeId id = id_from(word);
    if (view.topology.member(id) == nullptr) {
      throw Refused(fmt::format("node {} is {}", to_string(id),
                                find_parting(view.topology.ring(), id)
                                    ? "out of the cluster already"
                                    : "not a member. Take the Host ID from `gyre status`."));
    }
    if (view.is_up(id)) throw Refused(explain({Cause::is_up, id}, view.gossiper));
    add_request(requests, {.kind = Kind::remove, .subject = id});
  }
  change_members(request, "removenode", std::move(requests));
}

void abort_change(AdminRequest& request) {
  const ClusterView view = view_for_change(request.node);
  const Ring& ring = view.topology.ring();
  if (view.course.is_settled()) throw Refused("no ring change is running or waiting");
  if (std::ranges::any_of(ring.members, &Member::lost) || !view.course.written_off().empty()) {
    throw Refused("a recovery cannot be aborted");
  }
  Plan plan{.verb = "abort", .joint = view.topology, .undoes = true};
  if (!ring.joint) plan.joint = Topology(begin_transition(ring, {}));
  if (!view.course.has_voting_majority()) plan.refusal = kNoVotingMajority;
  if (!view.course.agenda().empty()) {
    plan.warnings.emplace_back("The changes that wait for their turn are cancelled too.");
  }
  conclude(request, plan, {{.kind = Kind::abort}});
}

void recover(AdminRequest& request) {
  const ClusterView view = view_for_change(request.node);
  const Topology stable(without_transition(view.topology.ring()));
  const std::set<NodeId> down = gather_wishes(stable.ring(), view.gossiper).down;
  if (down.empty()) throw Refused("there is nothing to recover from: all members are up");
  const std::vector<NodeId> dead(down.begin(), down.end());
  const Ring bereft = declare_lost(stable.ring(), dead);
  if (find_flaw(bereft)) {
    throw Refused("no node that holds data is up, so there is nothing to go on from");
  }

  std::set<NodeId> confirmed;
  for (const std::string& word : request.arguments.subspan(1)) confirmed.insert(id_from(word));
  std::vector<ChangeRequest> requests;
  for (const NodeId id : dead) {
    if (mode_of(request) != Mode::plan && !confirmed.contains(id)) {
      throw Refused(fmt::format("node {} is down too, but was not named. Look at the plan again.",
                                name_of(id, view.gossiper)));
    }
    requests.push_back({.kind = Kind::lose, .subject = id});
  }
  Wishes wishes = gather_wishes(bereft, view.gossiper);
  wishes.requests.clear();
  Plan plan{.verb = "recover",
            .joint = Topology(begin_transition(bereft, admit_wishes(bereft, wishes).change))};
  if (view.course.has_voting_majority() && exposure_of(stable, down).without_majority == 0) {
    plan.refusal =
        "there is nothing to recover from: the ring and every key have a majority. A dead node is "
        "taken out with `gyre removenode`, which loses nothing.";
    plan.forcible = true;
  }
  conclude(request, plan, std::move(requests));
}

void set_stream_throughput(AdminRequest& request) {
  Membership& membership = request.node.membership;
  const auto answer = [&membership] {
    return success({{"mib_per_s", mib_per_s(membership.identity().stream_limit)}});
  };
  if (request.arguments.empty()) return request.done(answer());
  view_for_change(request.node);
  double mib = 0;
  if (!absl::SimpleAtod(request.arguments.front(), &mib) ||
      !(mib == 0 || (mib >= kLeastMibPerSecond && mib <= kMostMibPerSecond))) {
    throw Refused(fmt::format("the limit {} is neither 0, for none, nor from {} to {} MiB/s",
                              in_quotes(request.arguments.front()), kLeastMibPerSecond,
                              kMostMibPerSecond));
  }
  membership.set_stream_limit(
      std::llround(mib * (1U << 20U)),
      [answer, done = std::move(request.done)]() mutable { done(answer()); });
}

}  // namespace gyre
