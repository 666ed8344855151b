#pragma once

#include <map>
#include <span>
#include <string_view>
#include <vector>

#include "ring/ring.hpp"

// What each node should hold, and how close a layout comes to that.
namespace gyre {

// Shares closer than this are equal: far above rounding errors, far below any node's share.
inline constexpr double kDust = 1e-12;

// For each node, the fraction of all keys of which it has a copy. Sums to the replica count.
using Shares = std::map<MemberNumber, double>;

// Zero for a node that is not listed.
double share_of(const Shares& shares, MemberNumber member);

std::vector<const Member*> members_in(std::string_view dc, std::span<const Member> members);

// Shares of the members of the layout's datacenter; its tokens play no part.
//
// They follow the weights as far as the walk allows. No node holds more than one copy. With at
// least as many racks as replicas no rack does either, and with fewer, each holds at least one.
// Likewise hosts.
Shares fair_shares(const Layout& layout, std::span<const Member> members);

// The sum of all increases from `before` to `after`.
double total_increase(const Shares& before, const Shares& after);

// The extremes, over all nodes, of the share held over the fair share.
struct Balance {
  double fullest = 1;  // The imbalance.
  double emptiest = 1;
  MemberNumber fullest_node{};
  MemberNumber emptiest_node{};
};

Balance measure_balance(const Layout& layout, std::span<const Member> members);

// In copies of the whole data.
struct Movement {
  double moved = 0;  // Placed on nodes that did not hold it.
  double least = 0;  // The sum of all increases in fair shares.

  // 1 when nothing had to move and nothing did.
  double ratio() const { return moved == least ? 1 : moved / least; }
};

Movement measure_movement(const Layout& from, std::span<const Member> before, const Layout& to,
                          std::span<const Member> after);

}  // namespace gyre
