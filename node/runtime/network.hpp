#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace gyre {

// Each lane is its own connection, so that bulk never delays small commands or gossip.
enum class Lane : std::uint8_t { small, bulk };

inline constexpr std::size_t kMaxFrameBytes = std::size_t{320} << 20U;

// Carries frames to other nodes. Event-loop thread only.
class Network {
 public:
  virtual ~Network() = default;

  // Never blocks. A frame arrives whole or not at all; it may be lost, delayed or reordered.
  // `address` is the node's HOST:PORT, and may be any text that a peer claimed.
  virtual void send(const std::string& address, Lane lane, std::string frame) = 0;
};

}  // namespace gyre
