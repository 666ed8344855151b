#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <zmq.hpp>

namespace boost::asio {
class io_context;
}

// Makes ZeroMQ's sockets fit an event loop. Nothing here blocks, or minds a signal.
namespace gyre {

// Closing it discards what it has not sent.
zmq::socket_t make_socket(zmq::context_t& context, zmq::socket_type type);

bool try_send(zmq::socket_t& socket, zmq::message_t& message, int flags = 0);
bool try_receive(zmq::socket_t& socket, zmq::message_t& message);
bool is_writable(zmq::socket_t& socket);

// Calls `serve` soon, and then whenever the socket may have changed.
//
// ZeroMQ signals only edges, and any call on the socket can swallow one. So nothing but `serve` may
// use the socket, and it may ask to wait only right after a call that found nothing to do.
class SocketWatch {
 public:
  enum class Next : std::uint8_t { wait, resume_after_others, stop };

  SocketWatch(boost::asio::io_context& io, zmq::socket_t& socket, std::function<Next()> serve);

 private:
  class State;
  std::shared_ptr<State> state_;  // Pending handlers hold it weakly.
};

// Only the side that finds the fault knows it. The other just sees the connection close.
inline constexpr int kHandshakeFailures = ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL |
                                          ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL |
                                          ZMQ_EVENT_HANDSHAKE_FAILED_AUTH;

// The connection events of a socket, which must outlive it. Read them regularly: they pile up.
class SocketMonitor {
 public:
  struct Event {
    std::uint16_t kind = 0;  // ZMQ_EVENT_*
    std::uint32_t detail = 0;
  };

  SocketMonitor(zmq::context_t& context, zmq::socket_t& socket, int kinds);
  ~SocketMonitor();
  SocketMonitor(const SocketMonitor&) = delete;
  SocketMonitor& operator=(const SocketMonitor&) = delete;

  std::optional<Event> next();
  zmq::socket_t& reader() { return reader_; }

 private:
  zmq::socket_t& socket_;
  zmq::socket_t reader_;
};

}  // namespace gyre
