#pragma once

#include <span>

#include "node/commands/command.hpp"

// The commands on keys. Each family's table is beside its handlers.
namespace gyre {

// A handler for the command table, out of one that takes something first.
template <auto handler, auto... first>
void with(Keys& keys, const Request& args, Reply& reply) {
  handler(first..., keys, args, reply);
}

// clang-format off
namespace strings { std::span<const Command> table(); }
namespace bits { std::span<const Command> table(); }
namespace hashes { std::span<const Command> table(); }
namespace lists { std::span<const Command> table(); }
namespace sets { std::span<const Command> table(); }
namespace sorted_sets { std::span<const Command> table(); }
namespace generic { std::span<const Command> table(); }
// clang-format on

}  // namespace gyre
