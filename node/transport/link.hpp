#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "node/config/address.hpp"
#include "node/runtime/network.hpp"
#include "node/transport/endpoints.hpp"
#include "node/transport/environment.hpp"

namespace gyre {

// Sends frames to one peer on one lane, and drops those that it cannot send now. Only the very
// first connection is waited for, briefly and only until it is refused, so no frame outlives a
// peer's run.
class Link : public std::enable_shared_from_this<Link> {
 public:
  Link(TransportEnvironment& environment, Address address, Lane lane);

  // Call once, when a shared_ptr owns the link.
  void open();

  void send(std::string frame);

  // Call a few times a second. False once the link is no longer worth keeping.
  bool maintain(SteadyClock::time_point now);

  SteadyClock::time_point last_used() const { return last_used_; }

 private:
  enum class Phase : std::uint8_t { resolving, connecting, connected };

  class Loan;

  bool transmit(const std::shared_ptr<Loan>& loan);
  void connect(std::vector<IpAddress> candidates);
  void open_socket(const IpAddress& ip);
  void close_socket();
  SocketWatch::Next await_connection();
  void read_events();
  void stop_waiting();

  TransportEnvironment& environment_;
  Address address_;
  std::size_t byte_limit_;
  Resolver resolver_;

  Phase phase_ = Phase::resolving;
  std::size_t attempts_ = 0;
  SteadyClock::time_point created_ = SteadyClock::now();
  SteadyClock::time_point last_used_;
  std::optional<SteadyClock::time_point> failing_since_;

  zmq::socket_t socket_;
  std::optional<SocketMonitor> monitor_;  // These two only until it has connected.
  std::optional<SocketWatch> watch_;

  bool may_wait_ = true;
  std::vector<std::shared_ptr<Loan>> waiting_;

  QueuedBytes queued_bytes_;  // Here and inside ZeroMQ.

  std::uint64_t id_;
  std::uint32_t frames_in_pieces_ = 0;
};

}  // namespace gyre
