#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "node/config/secrets.hpp"
#include "node/runtime/network.hpp"
#include "ring/support/callback.hpp"

namespace boost::asio {
class io_context;
}

namespace gyre {

// Frames over ZeroMQ: one socket that receives, and one that sends per peer and lane.
// With keys, peers are authenticated and encrypted; without, it connects only to loopback.
// Event-loop thread only. Destroy it before `io`, and not from within `on_frame`.
class ZmqNetwork final : public Network {
 public:
  // Throws std::runtime_error with the cause and the remedy if it cannot listen.
  // `on_frame` is never called from within send(). Its view is valid until it returns.
  ZmqNetwork(boost::asio::io_context& io, const std::string& listen_ip, std::uint16_t peer_port,
             std::optional<PeerKeys> keys, Callback<std::string_view> on_frame,
             unsigned workers = 0);

  // For one of those workers, which only sends.
  ZmqNetwork(boost::asio::io_context& io, const ZmqNetwork& main);

  ~ZmqNetwork() override;
  ZmqNetwork(const ZmqNetwork&) = delete;
  ZmqNetwork& operator=(const ZmqNetwork&) = delete;

  void send(const std::string& address, Lane lane, std::string frame) override;

 private:
  class Impl;
  std::shared_ptr<Impl> impl_;  // Pending handlers hold it weakly.
};

}  // namespace gyre
