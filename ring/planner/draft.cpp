#include "ring/planner/draft.hpp"

#include <algorithm>

#include "ring/support/invariant.hpp"

namespace gyre {

Opening::Opening(const Spread& spread, const NodeList& holders, NodeIndex donor)
    : spread_(spread), donor_(donor) {
  for (const NodeIndex holder : holders) {
    if (holder != donor && holder != kVacancy) others_.push_back(holder);
  }
  level_ = spread.next_level(others_);
}

DraftTable::DraftTable(std::span<const Route> routes, std::span<const Member* const> nodes,
                       const Spread& spread)
    : spread_(spread), loads_(nodes.size()) {
  const auto count = static_cast<RangeIndex>(routes.size());
  for (RangeIndex range = 0; range < count; ++range) {
    NodeList holders;
    for (const MemberNumber number : routes[range].current) {
      const auto node = std::ranges::lower_bound(nodes, number, {}, &Member::number);
      if (node == nodes.end() || (*node)->number != number) continue;
      holders.push_back(static_cast<NodeIndex>(node - nodes.begin()));
      loads_[holders.back()] += routes[range].range.fraction();
    }
    origins_.push_back(holders);
    holders.resize(spread.replicas(), kVacancy);
    const auto [first, last] = routes[range].range;
    ranges_.push_back({.first = first,
                       .keys = (last.value - first.value) / kKeyTokenStep + 1,
                       .neighbours = {(range + count - 1) % count, (range + 1) % count},
                       .origin = range,
                       .holders = std::move(holders)});
  }
}

RangeIndex DraftTable::replace(RangeIndex range, NodeIndex donor, NodeIndex gainer, double amount) {
  if (amount + kDust < size(range)) {
    // Cutting next to a range that the gainer holds saves tokens.
    const std::size_t side = contains(holders(neighbours(range)[0]), gainer) ? 0 : 1;
    range = cut(range, side, static_cast<std::uint64_t>(std::max(1.0, amount / kOneKey)));
  }
  const auto place = std::ranges::find(ranges_[range].holders, donor);
  INVARIANT(place != ranges_[range].holders.end());
  *place = gainer;
  if (donor != kVacancy) loads_[donor] -= size(range);
  if (gainer != kVacancy) loads_[gainer] += size(range);
  if (is_newcomer(range, donor)) moved_ -= size(range);
  if (is_newcomer(range, gainer)) moved_ += size(range);
  return range;
}

RangeIndex DraftTable::cut(RangeIndex range, std::size_t side, std::uint64_t keys) {
  const RangeIndex index = ranges();
  ranges_.push_back(Range(ranges_[range]));
  Range& rest = ranges_[range];
  Range& piece = ranges_[index];
  piece.keys = keys;
  rest.keys -= keys;
  if (side == 0) {
    rest.first.value += piece.keys * kKeyTokenStep;
  } else {
    piece.first.value += rest.keys * kKeyTokenStep;
  }
  piece.neighbours[1 - side] = range;
  ranges_[piece.neighbours[side]].neighbours[1 - side] = index;
  rest.neighbours[side] = index;
  return index;
}

std::vector<Assignment> DraftTable::table() const {
  std::vector<Assignment> table;
  table.reserve(ranges_.size());
  RangeIndex range = 0;
  while (ranges_[range].first != Token{}) range = neighbours(range)[0];
  for (; table.size() < ranges_.size(); range = neighbours(range)[1]) {
    INVARIANT(!contains(holders(range), kVacancy));
    table.push_back({ranges_[range].first, holders(range)});
  }
  return table;
}

}  // namespace gyre
