#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "ring/ids.hpp"
#include "ring/support/time.hpp"

namespace gyre {

// Where cluster-aware clients should send each slot. It is advice: any node can serve any key.
struct SlotMap {
  struct Server {
    NodeId id;
    std::string host;
    std::uint16_t port = 0;  // That for cluster-aware clients.
    bool up = false;

    bool operator==(const Server&) const = default;
  };

  struct Range {
    unsigned first = 0;
    unsigned last = 0;
    std::size_t server = 0;  // Among `servers`.
  };

  Epoch epoch = 0;
  NodeId self;
  std::vector<Server> servers;
  std::vector<Range> ranges;  // Ascending, and covering every slot.

  // The fewest replicas that have a write when it is acknowledged.
  std::size_t least_copies = 0;

  // Until then other nodes may go by the ring before this one, and would send a client back.
  Instant redirects_from = Instant::min();

  const Server& server_of(unsigned slot) const {
    return servers[std::ranges::lower_bound(ranges, slot, {}, &Range::last)->server];
  }
};

}  // namespace gyre
