#pragma once

#include <functional>
#include <string_view>

#include "node/cli/connection.hpp"
#include "node/cli/console.hpp"

namespace gyre {

// How one answer to `status` stands to what is awaited.
enum class Sighting {
  done,
  under_way,
  unheard_of,  // A request spreads by gossip, so only the node that took it is sure to know it.
};

// `first_hand` means that the status comes from the node that was asked first. May throw.
using Judge = std::function<Sighting(const Json& status, bool first_hand)>;

// Shows progress until `judge` finds a status done, and returns that. It asks `first`, and whenever
// that fails, as when the node has left, one of `nodes`. It skips answers that lag behind an
// earlier one, and throws once none has told of the change for three times the target's timeout.
Json follow(const Target& first, const Json& nodes, std::string_view keyspace, const Judge& judge,
            const Console& console);

// `earlier` is a plan or a status. The second throws std::runtime_error if so.
bool aborted_since(const Json& earlier, const Json& status);
void fail_if_aborted_since(const Json& earlier, const Json& status);

}  // namespace gyre
