#include "node/transport/listener.hpp"

#include <fmt/format.h>

#include <array>
#include <stdexcept>
#include <vector>

#include "node/config/address.hpp"
#include "node/runtime/network.hpp"
#include "node/transport/endpoints.hpp"
#include "ring/support/invariant.hpp"

namespace gyre {
namespace {

using Next = SocketWatch::Next;

// Per connection, and each up to kPieceBytes. Beyond it TCP holds the sender back, and the sender
// drops.
constexpr int kMaxReceivedMessages = 16;

// After this much, timers and clients get their turn.
constexpr int kFramesPerTurn = 64;
constexpr std::size_t kBytesPerTurn = std::size_t{4} << 20U;

// ZeroMQ applies its size limit to the encrypted frame.
constexpr std::size_t kCurveOverhead = 33;

constexpr int kHandshakeMillis = 5000;
constexpr int kPendingConnections = 1024;
constexpr int kKeepaliveSeconds = 30;

// The parts of a ZAP request.
constexpr std::size_t kRequestId = 1;
constexpr std::size_t kClientKey = 6;

bool is_key(const zmq::message_t& raw, const std::string& z85) {
  std::array<char, 41> text{};
  return raw.size() == 32 &&
         zmq_z85_encode(text.data(), raw.data<std::uint8_t>(), raw.size()) != nullptr &&
         z85 == text.data();
}

}  // namespace

Listener::Listener(TransportEnvironment& environment, const std::string& ip, std::uint16_t port,
                   Callback<std::string_view> on_frame)
    : environment_(environment),
      on_frame_(std::move(on_frame)),
      gate_(make_socket(*environment.context, zmq::socket_type::rep)),
      socket_(make_socket(*environment.context, zmq::socket_type::pull)),
      monitor_(*environment.context, socket_, kHandshakeFailures),
      gate_watch_(environment.io, gate_, [this] { return answer_admission(); }),
      socket_watch_(environment.io, socket_, [this] { return deliver_frames(); }),
      monitor_watch_(environment.io, monitor_.reader(), [this] { return report_failure(); }) {
  gate_.bind("inproc://zeromq.zap.01");

  // Even without keys: else ZeroMQ takes any bytes for its oldest protocol, and delivers them.
  socket_.set(zmq::sockopt::zap_domain, "gyre");
  if (const auto& keys = environment.keys) {
    socket_.set(zmq::sockopt::curve_server, true);
    socket_.set(zmq::sockopt::curve_secretkey, keys->secret_key);
  }
  socket_.set(zmq::sockopt::rcvhwm, kMaxReceivedMessages);
  socket_.set(zmq::sockopt::maxmsgsize, static_cast<std::int64_t>(kPieceBytes + kCurveOverhead));
  socket_.set(zmq::sockopt::handshake_ivl, kHandshakeMillis);
  socket_.set(zmq::sockopt::backlog, kPendingConnections);
  // This side never writes, so nothing else would reveal a peer that vanished.
  socket_.set(zmq::sockopt::tcp_keepalive, 1);
  socket_.set(zmq::sockopt::tcp_keepalive_idle, kKeepaliveSeconds);
  socket_.set(zmq::sockopt::tcp_keepalive_intvl, kKeepaliveSeconds);
  bind(ip, port);
}

void Listener::bind(const std::string& ip, std::uint16_t port) {
  const auto failure = [&](std::string_view cause, std::string_view remedy) {
    return std::runtime_error(
        fmt::format("cannot listen for peers on {:?}, port {} (the node's port + {}): {}. {}", ip,
                    port, kPeerPortOffset, cause, remedy));
  };
  constexpr std::string_view kGiveOwnAddress = "Give --listen an address of this machine";

  boost::system::error_code malformed;
  const IpAddress address = boost::asio::ip::make_address(ip, malformed);
  if (malformed) throw failure("that is no IP address", kGiveOwnAddress);
  if (!environment_.keys && !address.is_loopback()) {
    throw failure("listening beyond loopback needs secrets",
                  "Run `gyre keygen DIR` and pass --secrets DIR");
  }
  try {
    socket_.set(zmq::sockopt::ipv6, address.is_v6());
    socket_.bind(zmq_endpoint(address, port));
  } catch (const zmq::error_t& error) {
    throw failure(error.what(), error.num() == EADDRINUSE
                                    ? "Stop the program that uses it, or give --listen another port"
                                    : kGiveOwnAddress);
  }
}

Next Listener::deliver_frames() {
  zmq::message_t frame;
  std::size_t bytes = 0;
  for (int count = 0; count < kFramesPerTurn && bytes < kBytesPerTurn; ++count) {
    if (!try_receive(socket_, frame)) return Next::wait;
    bytes += frame.size();
    if (frame.more()) {
      bytes += receive_piece(frame);
    } else {
      on_frame_(frame.to_string_view());
    }
  }
  return Next::resume_after_others;
}

// The parts of a message arrive together. No peer sends more than two.
std::size_t Listener::receive_piece(const zmq::message_t& header) {
  zmq::message_t piece;
  int parts = 1;
  while (try_receive(socket_, piece)) {
    ++parts;
    if (!piece.more()) break;
  }
  if (parts != 2) return 0;
  const auto frame =
      joiner_.add(header.to_string_view(), piece.to_string_view(), SteadyClock::now());
  if (frame) on_frame_(*frame);
  return piece.size();
}

Next Listener::answer_admission() {
  std::vector<zmq::message_t> request;
  do {
    if (!try_receive(gate_, request.emplace_back())) return Next::wait;
  } while (request.back().more());
  INVARIANT(request.size() > kRequestId);

  const auto& keys = environment_.keys;
  const bool admitted =
      !keys || (request.size() > kClientKey && is_key(request[kClientKey], keys->public_key));
  // Version, request id, status code and text, user id, metadata.
  const std::array<std::string_view, 6> reply{
      "1.0", request[kRequestId].to_string_view(), admitted ? "200" : "400", "", "", ""};
  for (const std::string_view& part : reply) {
    zmq::message_t message(part);
    try_send(gate_, message, &part == &reply.back() ? 0 : ZMQ_SNDMORE);
  }
  return Next::resume_after_others;
}

Next Listener::report_failure() {
  const auto event = monitor_.next();
  if (!event) return Next::wait;
  environment_.log.warn(TroubleLog::Kind::incoming_handshake,
                        fmt::format("a handshake on the peer port failed: {}",
                                    explain_handshake(*event, environment_.keys.has_value())));
  return Next::resume_after_others;
}

}  // namespace gyre
