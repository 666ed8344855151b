#pragma once

#include <memory>
#include <vector>

#include "node/keyspaces/slot_plan.hpp"
#include "node/membership/membership.hpp"
#include "node/runtime/slot_map.hpp"

namespace gyre {

// Keeps the node's SlotMap up with the ring and with gossip, for as long as it is asked for.
class SlotChart {
 public:
  SlotChart(const Context& context, const Membership& membership)
      : context_(context), membership_(membership) {}

  // Null before the first ring. Cheap enough for every command.
  std::shared_ptr<const SlotMap> map();

 private:
  void draw(std::vector<SlotMap::Server> servers);

  Context context_;
  const Membership& membership_;
  std::shared_ptr<const Topology> topology_;
  std::vector<SlotRun> plan_;
  std::shared_ptr<const SlotMap> map_;
  Instant next_look_ = Instant::min();
  Instant redirects_from_ = Instant::min();
};

}  // namespace gyre
