#include "ring/planner/mixing.hpp"

#include <algorithm>
#include <optional>
#include <set>
#include <utility>

#include "ring/support/random.hpp"

namespace gyre {
namespace {

// Among more nodes, what one leaver cannot hand over fits within the limits on shares.
constexpr std::size_t kMostMixedNodes = 48;

// A table cut finer than this is not worth further tokens.
constexpr std::size_t kMostRangesPerNode = 64;

// A domain due less than this part of a leaver's share finds the ranges for it by chance.
constexpr double kLargeClaim = 0.15;

// Ranges to spare make up for what later plans disturb.
constexpr double kMargin = 1.05;

// A swap may cost tokens, so it must lower the strain by this part of an average share.
constexpr double kLeastRelief = 1e-4;

constexpr int kPartnersDrawn = 32;
constexpr std::size_t kMostChecks = 400'000;  // Of an heir against a place: a few milliseconds.

// What the nodes of one rack, host or node would need of each other node, if that one left.
struct Heir {
  NodeList nodes;
  std::vector<double> lacking;  // By leaver: what it is due, less the ranges that it could take.
};

std::set<NodeList> domains_of(const Spread& spread) {
  std::set<NodeList> domains;
  for (const Level level : kLevels) {
    std::vector<NodeList> members(spread.domains(level));
    for (NodeIndex node = 0; node < spread.nodes(); ++node) {
      members[spread.domain(node, level)].push_back(node);
    }
    domains.insert(members.begin(), members.end());
  }
  return domains;
}

// Whether the node is all there is of a domain that is in every range. Its place is then open to
// anyone when it leaves.
bool is_indispensable(NodeIndex node, const Spread& spread) {
  NodeList others;
  for (NodeIndex other = 0; other < spread.nodes(); ++other) {
    if (other != node) others.push_back(other);
  }
  return std::ranges::any_of(kLevels, [&](Level level) {
    return spread.domains(level) <= spread.replicas() && spread.apart(node, others, level);
  });
}

std::vector<Heir> large_heirs(const DraftTable& draft, const Layout& layout,
                              std::span<const Member* const> nodes) {
  std::vector<Heir> heirs;
  for (const NodeList& domain : domains_of(draft.spread())) {
    heirs.push_back({domain, std::vector<double>(nodes.size())});
  }
  for (NodeIndex leaver = 0; leaver < nodes.size(); ++leaver) {
    if (is_indispensable(leaver, draft.spread())) continue;
    std::vector<Member> rest;
    for (const Member* node : nodes) {
      if (node != nodes[leaver]) rest.push_back(*node);
    }
    const Shares fair = fair_shares(layout, rest);
    for (Heir& heir : heirs) {
      if (contains(heir.nodes, leaver)) continue;
      double due = 0;
      for (const NodeIndex node : heir.nodes)
        due += fair.at(nodes[node]->number) - draft.load(node);
      if (due > kLargeClaim * draft.load(leaver)) heir.lacking[leaver] = kMargin * due;
    }
  }
  std::erase_if(heirs, [](const Heir& heir) { return std::ranges::max(heir.lacking) == 0; });
  return heirs;
}

// A local search that lowers the strain: the sum of the squares of what heirs lack, each over the
// leaver's share. It is least where all leavers fall short by the same part of their shares.
class Mixer {
 public:
  Mixer(DraftTable& draft, std::vector<Heir> heirs)
      : draft_(draft), heirs_(std::move(heirs)), random_(draft.ranges()) {
    for (const Heir& heir : heirs_) {
      for (NodeIndex node = 0; node < heir.lacking.size(); ++node) strain_ += strain(heir, node);
    }
    for (RangeIndex range = 0; range < draft.ranges(); ++range) {
      count(draft.holders(range), draft.size(range));
    }
  }

  void run() {
    const Spread& spread = draft_.spread();
    const double least_relief =
        kLeastRelief * static_cast<double>(spread.replicas()) / static_cast<double>(spread.nodes());
    for (bool swapped = true; std::exchange(swapped, false);) {
      const std::vector<Place> places = new_places();
      for (const Place& place : places) {
        if (strain_ < least_relief || checks_ > kMostChecks) return;
        if (const auto partner = best_partner(place, places, least_relief)) {
          swap(place, *partner);
          swapped = true;
        }
      }
    }
  }

 private:
  struct Place {
    RangeIndex range;
    NodeIndex node;
  };

  // Only data that moves anyway can go elsewhere for free.
  std::vector<Place> new_places() {
    std::vector<Place> places;
    for (RangeIndex range = 0; range < draft_.ranges(); ++range) {
      for (const NodeIndex node : draft_.holders(range)) {
        if (draft_.is_newcomer(range, node)) places.push_back({range, node});
      }
    }
    random_.shuffle(places);
    return places;
  }

  // Enters `size` more of the keys, or fewer if it is negative, as held by `holders`.
  void count(const NodeList& holders, double size) {
    checks_ += holders.size() * heirs_.size();
    for (const NodeIndex leaver : holders) {
      const Opening opening(draft_.spread(), holders, leaver);
      for (Heir& heir : heirs_) {
        if (std::ranges::none_of(heir.nodes,
                                 [&](NodeIndex node) { return opening.admits(node); })) {
          continue;
        }
        strain_ -= strain(heir, leaver);
        heir.lacking[leaver] -= size;
        strain_ += strain(heir, leaver);
      }
    }
  }

  double strain(const Heir& heir, NodeIndex leaver) const {
    const double lacking = std::max(0.0, heir.lacking[leaver]);
    return lacking * lacking / draft_.load(leaver);
  }

  double overlap(Place one, Place other) const {
    return std::min(draft_.size(one.range), draft_.size(other.range));
  }

  void count_swap(Place one, Place other, double size) {
    for (const auto& [place, node] : {std::pair(one, other.node), std::pair(other, one.node)}) {
      NodeList holders = draft_.holders(place.range);
      count(holders, -size);
      std::ranges::replace(holders, place.node, node);
      count(holders, size);
    }
  }

  bool can_swap_freely(Place one, Place other) const {
    const auto price = [&](Place place, NodeIndex node) {
      return int{draft_.is_newcomer(place.range, node)} -
             int{draft_.is_newcomer(place.range, place.node)};
    };
    const auto fits = [&](Place place, NodeIndex node) {
      return contains(draft_.holders(place.range), place.node) &&
             draft_.opening(place.range, place.node).admits(node);
    };
    return price(one, other.node) + price(other, one.node) == 0 && fits(one, other.node) &&
           fits(other, one.node);
  }

  std::optional<Place> best_partner(Place place, std::span<const Place> places, double relief) {
    std::optional<Place> best;
    for (int draw = 0; draw < kPartnersDrawn; ++draw) {
      // Two newcomers change places, or one takes another range from the node that it replaced.
      const auto range = draw % 2 == 0 ? random_.pick(places).range
                                       : static_cast<RangeIndex>(random_.below(draft_.ranges()));
      for (const NodeIndex node : draft_.holders(range)) {
        const Place partner{range, node};
        if (!can_swap_freely(place, partner)) continue;
        const double before = strain_;
        count_swap(place, partner, overlap(place, partner));
        if (before - strain_ > relief) {
          relief = before - strain_;
          best = partner;
        }
        count_swap(place, partner, -overlap(place, partner));
      }
    }
    return best;
  }

  void swap(Place one, Place other) {
    const double size = overlap(one, other);
    count_swap(one, other, size);
    draft_.replace(one.range, one.node, other.node, size);
    draft_.replace(other.range, other.node, one.node, size);
  }

  DraftTable& draft_;
  std::vector<Heir> heirs_;
  Random random_;
  double strain_ = 0;
  std::size_t checks_ = 0;
};

}  // namespace

void mix_replica_sets(DraftTable& draft, const Layout& layout,
                      std::span<const Member* const> nodes) {
  if (nodes.size() > kMostMixedNodes || draft.ranges() > kMostRangesPerNode * nodes.size()) return;
  Mixer(draft, large_heirs(draft, layout, nodes)).run();
}

}  // namespace gyre
