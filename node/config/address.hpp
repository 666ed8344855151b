#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "node/runtime/cluster_port.hpp"

namespace gyre {

inline constexpr std::uint16_t kDefaultPort = 7379;

// Nodes talk to each other this far above their client port.
inline constexpr std::uint16_t kPeerPortOffset = 10000;

// A node's one address: its client port, from which its other ports follow.
struct Address {
  std::string host;  // A name or an IP address, without brackets.
  std::uint16_t port = kDefaultPort;

  // HOST:PORT, or [HOST]:PORT for IPv6.
  std::string text() const;
  std::uint16_t peer_port() const { return static_cast<std::uint16_t>(port + kPeerPortOffset); }
  std::uint16_t cluster_port() const {
    return static_cast<std::uint16_t>(port + kClusterPortOffset);
  }

  bool operator==(const Address&) const = default;
};

// Reads HOST:PORT, [IPV6]:PORT or a host alone. Throws std::invalid_argument naming the cause.
Address parse_address(std::string_view text);

}  // namespace gyre
