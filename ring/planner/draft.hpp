#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "ring/planner/compile.hpp"
#include "ring/planner/shares.hpp"
#include "ring/topology.hpp"

namespace gyre {

// Stands in for a node where a range lacks a replica.
inline constexpr NodeIndex kVacancy = std::numeric_limits<NodeIndex>::max();

using RangeIndex = std::uint32_t;

// The place that a replica, or a vacancy, would leave open in a range.
class Opening {
 public:
  Opening(const Spread& spread, const NodeList& holders, NodeIndex donor);

  bool admits(NodeIndex node) const {
    return node != donor_ && spread_.apart(node, others_, level_);
  }

 private:
  const Spread& spread_;
  NodeIndex donor_;
  NodeList others_;
  Level level_;
};

// A table of ranges being edited. Sizes and loads are fractions of all keys.
class DraftTable {
 public:
  // Starts from `routes`, with vacancies in place of replicas that are not among `nodes`.
  DraftTable(std::span<const Route> routes, std::span<const Member* const> nodes,
             const Spread& spread);

  const Spread& spread() const { return spread_; }
  double load(NodeIndex node) const { return loads_[node]; }
  double moved() const { return moved_; }  // What newcomers hold.

  // Indexes are stable, and not in ring order.
  RangeIndex ranges() const { return static_cast<RangeIndex>(ranges_.size()); }
  double size(RangeIndex range) const { return static_cast<double>(ranges_[range].keys) * kOneKey; }
  const std::array<RangeIndex, 2>& neighbours(RangeIndex range) const {
    return ranges_[range].neighbours;
  }

  // One entry per replica. Invalidated by `replace`.
  const NodeList& holders(RangeIndex range) const { return ranges_[range].holders; }

  // The nodes that have the range's data already.
  const NodeList& old_holders(RangeIndex range) const { return origins_[ranges_[range].origin]; }

  bool is_newcomer(RangeIndex range, NodeIndex node) const {
    return node != kVacancy && !contains(old_holders(range), node);
  }

  Opening opening(RangeIndex range, NodeIndex donor) const {
    return {spread_, holders(range), donor};
  }

  // The only edit: puts `gainer` in the place of `donor` in up to `amount` of the range. Returns
  // the edited range, which is a new one if `range` had to be cut.
  RangeIndex replace(RangeIndex range, NodeIndex donor, NodeIndex gainer, double amount);

  // There must be no vacancy left.
  std::vector<Assignment> table() const;

 private:
  static constexpr double kOneKey = 0x1p-64 * kKeyTokenStep;

  struct Range {
    Token first;
    std::uint64_t keys = 0;
    std::array<RangeIndex, 2> neighbours{};  // Before and after, around the ring.
    std::uint32_t origin = 0;
    NodeList holders;
  };

  RangeIndex cut(RangeIndex range, std::size_t side, std::uint64_t keys);

  const Spread& spread_;
  std::vector<Range> ranges_;
  std::vector<NodeList> origins_;
  std::vector<double> loads_;
  double moved_ = 0;
};

}  // namespace gyre
