#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "node/transport/environment.hpp"
#include "node/transport/pieces.hpp"
#include "ring/support/callback.hpp"

namespace gyre {

// Receives every peer's frames on the peer port, and decides who may connect.
class Listener {
 public:
  // Throws std::runtime_error with the cause and the remedy.
  Listener(TransportEnvironment& environment, const std::string& ip, std::uint16_t port,
           Callback<std::string_view> on_frame);

  // Call a few times a second.
  void maintain(SteadyClock::time_point now) { joiner_.expire(now); }

 private:
  void bind(const std::string& ip, std::uint16_t port);
  SocketWatch::Next deliver_frames();
  std::size_t receive_piece(const zmq::message_t& header);
  SocketWatch::Next answer_admission();
  SocketWatch::Next report_failure();

  TransportEnvironment& environment_;
  Callback<std::string_view> on_frame_;
  PieceJoiner joiner_;

  zmq::socket_t gate_;  // ZeroMQ asks it about each connection (ZAP, RFC 27).
  zmq::socket_t socket_;
  SocketMonitor monitor_;
  SocketWatch gate_watch_;
  SocketWatch socket_watch_;
  SocketWatch monitor_watch_;
};

}  // namespace gyre
