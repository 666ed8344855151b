#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "node/config/secrets.hpp"
#include "node/transport/sockets.hpp"

namespace gyre {

using SteadyClock = std::chrono::steady_clock;

// Logs each kind of trouble only now and then, since every retry meets it again.
class TroubleLog {
 public:
  enum class Kind : std::uint8_t {
    bad_address,
    unresolved,
    not_loopback,
    no_socket,
    outgoing_handshake,
    incoming_handshake,
    oversize,
  };

  void warn(Kind kind, const std::string& message);

 private:
  std::map<Kind, SteadyClock::time_point> quiet_until_;
};

// Bytes that wait to be sent. ZeroMQ's I/O thread lowers it, perhaps after its owner is gone.
using QueuedBytes = std::shared_ptr<std::atomic<std::size_t>>;

// What the sockets of one network share.
struct TransportEnvironment {
  boost::asio::io_context& io;
  std::optional<PeerKeys> keys;
  std::shared_ptr<zmq::context_t> context;                                   // The process has one.
  QueuedBytes queued_bytes = std::make_shared<std::atomic<std::size_t>>(0);  // Of all its links.
  TroubleLog log;
};

// The likely cause of a failed handshake, and its remedy.
std::string_view explain_handshake(const SocketMonitor::Event& failure, bool have_keys);

}  // namespace gyre
