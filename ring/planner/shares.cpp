#include "ring/planner/shares.hpp"

#include <algorithm>
#include <limits>
#include <tuple>

#include "ring/spread.hpp"
#include "ring/walk.hpp"

namespace gyre {
namespace {

// The datacenter, a rack, a host or a node.
struct Domain {
  double least = 0;
  double most = std::numeric_limits<double>::infinity();
  const Member* node = nullptr;
  std::vector<Domain> parts;

  // Its share if a unit of weight earned `rate`. Continuous, and never falls as `rate` rises.
  double share_at(double rate) const { return std::clamp(unbounded_share_at(rate), least, most); }

  double unbounded_share_at(double rate) const {
    double share = node == nullptr ? 0 : rate * node->profile.weight;
    for (const Domain& part : parts) share += part.share_at(rate);
    return share;
  }
};

Domain tree_of(std::span<const Member* const> nodes, const Spread& spread) {
  Domain root;
  std::array<std::map<std::uint32_t, std::size_t>, kLevels.size()> positions;
  for (NodeIndex node = 0; node < nodes.size(); ++node) {
    Domain* domain = &root;
    for (const Level level : kLevels) {
      const auto [position, is_new] = positions[static_cast<std::size_t>(level)].try_emplace(
          spread.domain(node, level), domain->parts.size());
      if (is_new) domain->parts.emplace_back();
      domain = &domain->parts[position->second];
      if (spread.domains(level) >= spread.replicas()) domain->most = 1;
      if (spread.domains(level) <= spread.replicas()) domain->least = 1;
    }
    domain->node = nodes[node];
  }
  return root;
}

// Bisects for the rate at which the domain's parts add up to `share`.
double rate_for(const Domain& domain, double share) {
  double low = 0;
  double high = 1 / kLeastWeight;
  for (;;) {
    const double middle = (low + high) / 2;
    if (middle == low || middle == high) return high;
    const double sum = domain.unbounded_share_at(middle);
    if (sum == share) return middle;
    (sum < share ? low : high) = middle;
  }
}

void divide(const Domain& domain, double share, Shares& shares) {
  if (domain.node != nullptr) {
    shares[domain.node->number] = share;
  } else if (domain.parts.size() == 1) {
    divide(domain.parts.front(), share, shares);
  } else {
    const double rate = rate_for(domain, share);
    for (const Domain& part : domain.parts) divide(part, part.share_at(rate), shares);
  }
}

}  // namespace

double share_of(const Shares& shares, MemberNumber member) {
  const auto found = shares.find(member);
  return found == shares.end() ? 0 : found->second;
}

std::vector<const Member*> members_in(std::string_view dc, std::span<const Member> members) {
  std::vector<const Member*> found;
  for (const Member& member : members) {
    if (member.profile.dc == dc) found.push_back(&member);
  }
  return found;
}

Shares fair_shares(const Layout& layout, std::span<const Member> members) {
  const auto nodes = members_in(layout.dc, members);
  const Spread spread(nodes, layout.replicas);
  Shares shares;
  divide(tree_of(nodes, spread), static_cast<double>(spread.replicas()), shares);
  return shares;
}

double total_increase(const Shares& before, const Shares& after) {
  double sum = 0;
  for (const auto& [member, share] : after) {
    const double increase = share - share_of(before, member);
    if (increase > kDust) sum += increase;
  }
  return sum;
}

Balance measure_balance(const Layout& layout, std::span<const Member> members) {
  const Shares held = ownership_of(routes_of({&layout, 1}, members));
  Balance balance{0, std::numeric_limits<double>::infinity()};
  for (const auto& [member, fair] : fair_shares(layout, members)) {
    const double ratio = share_of(held, member) / fair;
    if (ratio > balance.fullest)
      std::tie(balance.fullest, balance.fullest_node) = std::pair(ratio, member);
    if (ratio < balance.emptiest)
      std::tie(balance.emptiest, balance.emptiest_node) = std::pair(ratio, member);
  }
  return balance;
}

Movement measure_movement(const Layout& from, std::span<const Member> before, const Layout& to,
                          std::span<const Member> after) {
  Movement movement;
  for (const Route& route : difference(routes_of({&from, 1}, before), routes_of({&to, 1}, after))) {
    for (const MemberNumber member : route.next) {
      if (route.gained_by(member)) movement.moved += route.range.fraction();
    }
  }
  movement.least = total_increase(fair_shares(from, before), fair_shares(to, after));
  return movement;
}

}  // namespace gyre
