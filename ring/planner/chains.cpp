#include "ring/planner/chains.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <optional>

namespace gyre {
namespace {

// A chain's cost counts its waste first, then its links.
using Cost = std::int64_t;
constexpr Cost kLinkCost = 1;
constexpr Cost kWasteCost = Cost{1} << 32U;
constexpr Cost kUnreachable = std::numeric_limits<Cost>::max() / 2;

// One phase of a minimum-cost flow in the manner of Dinic: finds each node's cost of reaching a
// node with room, then uses up all the chains that have exactly that cost.
class Phase {
 public:
  Phase(DraftTable& draft, std::span<const Quota> quotas, const LoadLevel& keep,
        const LoadLevel& fill)
      : draft_(draft), quotas_(quotas), keep_(keep), fill_(fill), nodes_(quotas.size()) {}

  // Tells whether anything moved.
  bool run(Waste waste) {
    for (RangeIndex range = 0; range < draft_.ranges(); ++range) {
      for (const NodeIndex holder : draft_.holders(range)) at(holder).untried.push_back(range);
    }
    std::vector<NodeIndex> sources;
    if (!vacancy_.untried.empty()) sources.push_back(kVacancy);
    for (NodeIndex node = 0; node < nodes_.size(); ++node) {
      if (excess(node) > kDust) sources.push_back(node);
      if (room(node) > kDust) at(node).cost = 0;
    }
    if (sources.empty()) return false;
    while (lower_costs(waste == Waste::forbidden ? kWasteCost : kUnreachable)) {
    }

    std::ranges::stable_sort(sources, {}, [&](NodeIndex node) { return at(node).cost; });
    const Cost cheapest = at(sources.front()).cost;
    if (cheapest == kUnreachable) return false;
    for (NodeIndex node = 0; node < nodes_.size(); ++node) {
      by_cost_[at(node).cost + placing_cost(node)].push_back(node);
    }
    for (const NodeIndex source : sources) {
      if (at(source).cost / kWasteCost == cheapest / kWasteCost) drain(source);
    }
    return true;
  }

 private:
  struct Node {
    Cost cost = kUnreachable;
    std::vector<RangeIndex> untried;  // Ranges that it held when the phase began.
  };

  struct Link {
    RangeIndex range;
    NodeIndex donor;
    NodeIndex gainer;
  };

  Node& at(NodeIndex node) { return node == kVacancy ? vacancy_ : nodes_[node]; }

  double excess(NodeIndex node) const {
    return node == kVacancy ? 1 : draft_.load(node) - keep_(quotas_[node]);
  }
  double room(NodeIndex node) const { return fill_(quotas_[node]) - draft_.load(node); }

  Cost removal_cost(RangeIndex range, NodeIndex donor) const {
    const bool wasteful = contains(draft_.old_holders(range), donor) && quotas_[donor].gaining;
    return kLinkCost + (wasteful ? kWasteCost : 0);
  }

  // In a range that the node did not hold before.
  Cost placing_cost(NodeIndex gainer) const { return quotas_[gainer].gaining ? 0 : kWasteCost; }

  // The cheapest newcomer to any opening is one of these: the first node that an opening admits,
  // in any order, is among those that the spread picks in that order.
  NodeList cheapest_newcomers() {
    NodeList order;
    for (NodeIndex node = 0; node < nodes_.size(); ++node) order.push_back(node);
    std::ranges::sort(order, {}, [&](NodeIndex node) {
      return std::pair(at(node).cost + placing_cost(node), node);
    });
    return draft_.spread().pick(order);
  }

  // One round of Bellman-Ford, for costs below `limit`. Tells whether any cost fell.
  bool lower_costs(Cost limit) {
    const NodeList newcomers = cheapest_newcomers();
    bool lowered = false;
    for (RangeIndex range = 0; range < draft_.ranges(); ++range) {
      for (const NodeIndex donor : draft_.holders(range)) {
        Cost& best = at(donor).cost;
        const Cost removal = removal_cost(range, donor);
        if (removal >= std::min(best, limit)) continue;
        const Opening opening = draft_.opening(range, donor);
        const auto consider = [&](NodeIndex gainer, Cost placing) {
          const Cost cost = removal + placing + at(gainer).cost;
          if (cost >= std::min(best, limit) || !opening.admits(gainer)) return;
          best = cost;
          lowered = true;
        };
        for (const NodeIndex gainer : draft_.old_holders(range)) consider(gainer, 0);
        for (const NodeIndex gainer : newcomers) consider(gainer, placing_cost(gainer));
      }
    }
    return lowered;
  }

  std::optional<NodeIndex> next_gainer(RangeIndex range, NodeIndex donor) {
    if (!contains(draft_.holders(range), donor)) return {};
    const Cost rest = at(donor).cost - removal_cost(range, donor);
    const Opening opening = draft_.opening(range, donor);
    for (const NodeIndex gainer : draft_.old_holders(range)) {
      if (at(gainer).cost == rest && opening.admits(gainer)) return gainer;
    }
    const auto newcomers = by_cost_.find(rest);
    if (newcomers == by_cost_.end()) return {};
    for (const NodeIndex gainer : newcomers->second) {
      if (opening.admits(gainer)) return gainer;
    }
    return {};
  }

  std::optional<Link> next_link(NodeIndex donor) {
    for (auto& untried = at(donor).untried; !untried.empty(); untried.pop_back()) {
      if (const auto gainer = next_gainer(untried.back(), donor)) {
        return Link{untried.back(), donor, *gainer};
      }
    }
    return {};
  }

  // No chain of this phase passes through the node any more.
  void retire(NodeIndex node) {
    std::erase(by_cost_[at(node).cost + placing_cost(node)], node);
    at(node).cost = kUnreachable;
  }

  void drain(NodeIndex source) {
    std::vector<Link> chain;
    while (excess(source) > kDust) {
      const NodeIndex end = chain.empty() ? source : chain.back().gainer;
      if (at(end).cost == 0 && room(end) > kDust) {
        shift(chain);
        chain.clear();
      } else if (const auto link = next_link(end)) {
        chain.push_back(*link);
      } else if (chain.empty()) {
        return;
      } else {
        retire(end);
        chain.pop_back();
      }
    }
  }

  void shift(const std::vector<Link>& chain) {
    double amount = std::min(excess(chain.front().donor), room(chain.back().gainer));
    for (const Link& link : chain) {
      // Links in one range get separate parts of it, since together they might break the spread.
      const auto uses = std::ranges::count(chain, link.range, &Link::range);
      amount = std::min(amount, draft_.size(link.range) / static_cast<double>(uses));
    }
    for (const auto& [range, donor, gainer] : chain) {
      // A range too small to cut went whole to an earlier link.
      if (!contains(draft_.holders(range), donor) || !draft_.opening(range, donor).admits(gainer)) {
        return;
      }
      draft_.replace(range, donor, gainer, amount);
    }
  }

  DraftTable& draft_;
  std::span<const Quota> quotas_;
  const LoadLevel& keep_;
  const LoadLevel& fill_;
  std::vector<Node> nodes_;
  Node vacancy_;
  std::map<Cost, std::vector<NodeIndex>> by_cost_;  // Including the cost of placing them.
};

}  // namespace

void shift_along_chains(DraftTable& draft, std::span<const Quota> quotas, const LoadLevel& keep,
                        const LoadLevel& fill, Waste waste) {
  while (Phase(draft, quotas, keep, fill).run(waste)) {
  }
}

}  // namespace gyre
