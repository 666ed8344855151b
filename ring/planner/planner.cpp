#include "ring/planner/planner.hpp"

#include <algorithm>

#include "ring/planner/chains.hpp"
#include "ring/planner/handover.hpp"
#include "ring/walk.hpp"

namespace gyre {
namespace {

// Exact shares cost a cut for every node at every change, which only a small table can afford.
constexpr std::size_t kMostExactNodes = 32;
constexpr std::size_t kMostExactRanges = 512;

// The nodes of `after` in order, then the leavers.
std::vector<QuotaStanding> standings(const Layout& from, std::span<const Route> routes,
                                     std::span<const Member> before,
                                     std::span<const Member> after) {
  const Shares held = ownership_of(routes);
  const Shares fair_before = fair_shares(from, before);
  const Shares fair_after = fair_shares(from, after);
  std::vector<const Member*> members = members_in(from.dc, after);
  for (const Member* member : members_in(from.dc, before)) {
    if (!fair_after.contains(member->number)) members.push_back(member);
  }
  std::vector<QuotaStanding> standings;
  standings.reserve(members.size());
  for (const Member* member : members) {
    standings.push_back({member, share_of(held, member->number),
                         share_of(fair_before, member->number),
                         share_of(fair_after, member->number)});
  }
  return standings;
}

// Finishes what direct handover could not, without waste, to within `band` of the fair shares.
void approach_aims(DraftTable& draft, std::span<const Quota> quotas, double band) {
  const auto high = [&](const Quota& node) { return std::max(node.aim, node.fair * (1 + band)); };
  const auto low = [&](const Quota& node) { return std::min(node.aim, node.fair * (1 - band)); };
  shift_along_chains(draft, quotas, high, &Quota::aim, Waste::forbidden);
  shift_along_chains(draft, quotas, &Quota::aim, low, Waste::forbidden);
}

// Leaves no vacancy, and no node past the floor or the ceiling.
void enforce_limits(DraftTable& draft, std::span<const Quota> quotas) {
  const auto ceiling = [](const Quota& node) { return node.fair * kShareCeiling; };
  const auto floor = [](const Quota& node) { return node.fair * kShareFloor; };
  // Within each round, first the moves that correct two nodes at once, last those that only just
  // fit.
  for (const Waste waste : {Waste::forbidden, Waste::least}) {
    shift_along_chains(draft, quotas, ceiling, floor, waste);
    shift_along_chains(draft, quotas, ceiling, &Quota::fair, waste);
    shift_along_chains(draft, quotas, ceiling, ceiling, waste);
    shift_along_chains(draft, quotas, &Quota::fair, floor, waste);
    shift_along_chains(draft, quotas, floor, floor, waste);
  }
}

}  // namespace

Layout plan_layout(const Layout& from, std::span<const Member> before,
                   std::span<const Member> after) {
  const auto nodes = members_in(from.dc, after);
  const Spread spread(nodes, from.replicas);
  const auto routes = routes_of({&from, from.tokens.empty() ? 0U : 1U}, before);
  const bool exact = nodes.size() <= kMostExactNodes && routes.size() <= kMostExactRanges;

  std::vector<Quota> quotas = set_quotas(standings(from, routes, before, after), exact);
  quotas.resize(nodes.size());  // What leavers held is now vacant.

  DraftTable draft(routes, nodes, spread);
  hand_over(draft, quotas, !exact);
  approach_aims(draft, quotas, exact ? 0 : kBand);
  enforce_limits(draft, quotas);
  return {from.dc, from.replicas, compile_tokens(draft.table(), nodes, spread)};
}

}  // namespace gyre
