#include "ring/planner/chains.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <optional>

#include "ring/support/invariant.hpp"

namespace gyre {
namespace {

// A chain's cost counts its price first, then its links.
using Cost = std::int64_t;
constexpr Cost kLinkCost = 1;
constexpr Cost kMoveCost = Cost{1} << 32U;
constexpr Cost kUnreachable = std::numeric_limits<Cost>::max() / 2;

Cost price_of(Cost cost) {
  return cost >> 32U;
}

// One phase of a minimum-cost flow in the manner of Dinic: finds each node's cost of reaching a
// node with room, then uses up all the chains that have exactly that cost.
class Phase {
 public:
  Phase(DraftTable& draft, std::span<const Quota> quotas, const Shift& shift)
      : draft_(draft), quotas_(quotas), shift_(shift), nodes_(quotas.size()) {}

  // Tells whether anything moved.
  bool run() {
    for (RangeIndex range = 0; range < draft_.ranges(); ++range) {
      for (const NodeIndex holder : draft_.holders(range)) at(holder).untried.push_back(range);
    }
    std::vector<NodeIndex> sources;
    if (!vacancy_.untried.empty()) sources.push_back(kVacancy);
    for (NodeIndex node = 0; node < nodes_.size(); ++node) {
      if (excess(node) > kDust) sources.push_back(node);
      if (room(node) > kDust) at(node).cost = 0;
    }
    if (sources.empty() || std::ranges::count(nodes_, 0, &Node::cost) == 0) return false;
    for (std::size_t rounds = 0; lower_costs(); ++rounds) {
      // More would take a circular chain that saves movement.
      INVARIANT(rounds <= nodes_.size());
    }

    std::ranges::stable_sort(sources, {}, [&](NodeIndex node) { return at(node).cost; });
    if (at(sources.front()).cost == kUnreachable) return false;
    price_ = price_of(at(sources.front()).cost);
    if (price_ > shift_.dearest || affordable() <= kDust) return false;
    for (NodeIndex node = 0; node < nodes_.size(); ++node) by_cost_[at(node).cost].push_back(node);
    for (const NodeIndex source : sources) {
      if (price_of(at(source).cost) == price_) drain(source);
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
    return node == kVacancy ? 1 : draft_.load(node) - shift_.keep(quotas_[node]);
  }
  double room(NodeIndex node) const { return shift_.fill(quotas_[node]) - draft_.load(node); }

  // How much load may still travel at this phase's price.
  double affordable() const {
    if (!shift_.until_moved || price_ == 0) return 1;
    return (*shift_.until_moved - draft_.moved()) / static_cast<double>(price_);
  }

  Cost removal_cost(RangeIndex range, NodeIndex donor) const {
    return kLinkCost - (draft_.is_newcomer(range, donor) ? kMoveCost : 0);
  }

  // The cheapest newcomer to any opening is one of these: the first node that an opening admits,
  // in any order, is among those that the spread picks in that order.
  NodeList cheapest_newcomers() {
    NodeList order;
    for (NodeIndex node = 0; node < nodes_.size(); ++node) order.push_back(node);
    std::ranges::sort(order, {}, [&](NodeIndex node) { return std::pair(at(node).cost, node); });
    return draft_.spread().pick(order);
  }

  // One round of Bellman-Ford. Tells whether any cost fell.
  bool lower_costs() {
    const NodeList newcomers = cheapest_newcomers();
    bool lowered = false;
    for (RangeIndex range = 0; range < draft_.ranges(); ++range) {
      for (const NodeIndex donor : draft_.holders(range)) {
        Cost& best = at(donor).cost;
        const Cost removal = removal_cost(range, donor);
        const auto consider = [&](NodeIndex gainer, Cost placing) {
          const Cost cost = removal + placing + at(gainer).cost;
          if (at(gainer).cost == kUnreachable || cost >= best) return;
          if (!draft_.opening(range, donor).admits(gainer)) return;
          best = cost;
          lowered = true;
        };
        for (const NodeIndex gainer : draft_.old_holders(range)) {
          if (!contains(draft_.holders(range), gainer)) consider(gainer, 0);
        }
        for (const NodeIndex gainer : newcomers) consider(gainer, kMoveCost);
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
    const auto newcomers = by_cost_.find(rest - kMoveCost);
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
    std::erase(by_cost_[at(node).cost], node);
    at(node).cost = kUnreachable;
  }

  void drain(NodeIndex source) {
    std::vector<Link> chain;
    while (std::min(excess(source), affordable()) > kDust) {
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
    double amount =
        std::min({excess(chain.front().donor), room(chain.back().gainer), affordable()});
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
  const Shift& shift_;
  std::vector<Node> nodes_;
  Node vacancy_;
  std::map<Cost, std::vector<NodeIndex>> by_cost_;
  Cost price_ = 0;
};

}  // namespace

void shift_along_chains(DraftTable& draft, std::span<const Quota> quotas, const Shift& shift) {
  while (Phase(draft, quotas, shift).run()) {
  }
}

}  // namespace gyre
