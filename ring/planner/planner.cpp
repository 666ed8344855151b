#include "ring/planner/planner.hpp"

#include <algorithm>

#include "ring/support/random.hpp"

namespace gyre {

Layout plan_layout(const Layout& from, std::span<const Member>, std::span<const Member> after) {
  Layout layout{from.dc, from.replicas, {}};
  for (const Member& member : after) {
    if (member.profile.dc != from.dc) continue;
    Random random(static_cast<std::uint64_t>(member.number));
    for (int i = 0; i < 1 + 16 * member.profile.weight; ++i) {
      layout.tokens.push_back({{random.next()}, member.number});
    }
  }
  std::ranges::sort(layout.tokens, {}, &VirtualNode::token);
  return layout;
}

}  // namespace gyre
