#include "ring/planner/planner.hpp"

#include <algorithm>

#include "ring/planner/chains.hpp"
#include "ring/planner/handover.hpp"
#include "ring/planner/mixing.hpp"
#include "ring/walk.hpp"

namespace gyre {
namespace {

// Exact shares cost a cut for every node at every change, which only a small table can afford.
constexpr std::size_t kMostExactNodes = 32;
constexpr std::size_t kMostExactRanges = 512;

// A plan that has to move too much stops short of the share limits. The rest is kept for slight
// changes, which could not afford to bring a node back within them.
constexpr ShareLimits kUsualLimits{0.971, 1.0095};

// The nodes of `after` in order, then the leavers.
std::vector<QuotaStanding> standings(std::string_view dc, std::span<const Member> before,
                                     std::span<const Member> after, const Shares& held,
                                     const Shares& fair_before, const Shares& fair_after) {
  std::vector<const Member*> members = members_in(dc, after);
  for (const Member* member : members_in(dc, before)) {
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

LoadLevel part_of_fair(double part) {
  return [part](const Quota& node) { return node.fair * part; };
}

// Finishes what direct handover could not, at the same price, to within `band` of the fair shares.
void approach_aims(DraftTable& draft, std::span<const Quota> quotas, double band) {
  const auto high = [&](const Quota& node) { return std::max(node.aim, node.fair * (1 + band)); };
  const auto low = [&](const Quota& node) { return std::min(node.aim, node.fair * (1 - band)); };
  shift_along_chains(draft, quotas, {high, &Quota::aim, 1});
  shift_along_chains(draft, quotas, {&Quota::aim, low, 1});
}

// Leaves no vacancy, and no node past the floor or the ceiling.
void enforce(DraftTable& draft, std::span<const Quota> quotas, ShareLimits limits) {
  const LoadLevel floor = part_of_fair(limits.floor);
  const LoadLevel ceiling = part_of_fair(limits.ceiling);
  // Within each round, first the moves that correct two nodes at once, last those that only just
  // fit.
  for (const int dearest : {1, kAnyPrice}) {
    shift_along_chains(draft, quotas, {ceiling, floor, dearest});
    shift_along_chains(draft, quotas, {ceiling, &Quota::fair, dearest});
    shift_along_chains(draft, quotas, {ceiling, ceiling, dearest});
    shift_along_chains(draft, quotas, {&Quota::fair, floor, dearest});
    shift_along_chains(draft, quotas, {floor, floor, dearest});
  }
}

bool fits(const DraftTable& draft, double budget) {
  constexpr double kRounding = 100 * kDust;
  return draft.moved() <= budget + kRounding;
}

// Brings every node within `limits`, then gives up as much of the balance within them as it takes
// to move no more than `budget`. Where that is not enough, the result moves the least possible.
DraftTable settled(DraftTable draft, std::span<const Quota> quotas, ShareLimits limits,
                   double budget) {
  enforce(draft, quotas, limits);
  for (const auto& [floor, ceiling] : {ShareLimits{1 - kBand, 1 + kBand}, limits}) {
    if (fits(draft, budget)) break;
    shift_along_chains(draft, quotas, {part_of_fair(floor), part_of_fair(ceiling), -1, budget});
  }
  return draft;
}

// Goes past the usual limits only if that meets the budget, or saves a good deal.
DraftTable finished(const DraftTable& draft, std::span<const Quota> quotas, double budget) {
  DraftTable usual = settled(draft, quotas, kUsualLimits, budget);
  if (fits(usual, budget)) return usual;
  DraftTable stretched = settled(draft, quotas, kShareLimits, budget);
  if (fits(stretched, budget) || !fits(usual, kMovementLimit * stretched.moved())) return stretched;
  return usual;
}

}  // namespace

Layout plan_layout(const Layout& from, std::span<const Member> before,
                   std::span<const Member> after) {
  const auto nodes = members_in(from.dc, after);
  const Spread spread(nodes, from.replicas);
  const auto routes = routes_of({&from, from.tokens.empty() ? 0U : 1U}, before);
  const bool exact = nodes.size() <= kMostExactNodes && routes.size() <= kMostExactRanges;

  const Shares fair_before = fair_shares(from, before);
  const Shares fair_after = fair_shares(from, after);
  const double budget = kMovementLimit * total_increase(fair_before, fair_after);
  std::vector<Quota> quotas = set_quotas(
      standings(from.dc, before, after, ownership_of(routes), fair_before, fair_after), exact);
  quotas.resize(nodes.size());  // What leavers held is now vacant.

  DraftTable draft(routes, nodes, spread);
  hand_over(draft, quotas, !exact);
  approach_aims(draft, quotas, exact ? 0 : kBand);
  DraftTable plan = finished(draft, quotas, budget);
  mix_replica_sets(plan, from, nodes);
  return {from.dc, from.replicas, compile_tokens(plan.table(), nodes, spread)};
}

}  // namespace gyre
