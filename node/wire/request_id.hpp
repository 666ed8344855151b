#pragma once

#include <cstdint>

#include "ring/support/fields.hpp"

namespace gyre {

// Pairs replies with a request. No serial repeats, also across restarts.
struct RequestId {
  std::uint32_t slot = 0;  // Where the asker keeps the request.
  std::uint64_t serial = 0;
  std::uint32_t shard = 0;
  GYRE_FIELDS(slot, serial, shard)

  bool operator==(const RequestId&) const = default;
};

}  // namespace gyre
