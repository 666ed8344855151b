#include "node/transport/link.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <random>

#include "node/transport/pieces.hpp"
#include "ring/support/time.hpp"

namespace gyre {
namespace {

using Trouble = TroubleLog::Kind;

// Frames are dropped while this much is queued. The last one admitted may be of any size.
constexpr std::size_t kSmallLaneBytes = std::size_t{32} << 20U;
constexpr std::size_t kBulkLaneBytes = std::size_t{256} << 20U;

// While all links together hold this much, each gets only a little.
constexpr std::size_t kAllLinksBytes = std::size_t{384} << 20U;
constexpr std::size_t kScarceLaneBytes = std::size_t{1} << 20U;

constexpr int kMaxQueuedMessages = 8192;
constexpr std::size_t kMaxWaitingFrames = 256;

// ZeroMQ adds up to as much again at random.
constexpr int kReconnectMillis = 30;

// Without this, TCP would back off for minutes from a peer that lost power. It keeps the pauses
// between tries to a second, so a command sent as a partition heals gets through in its time.
constexpr int kUnacknowledgedMillis = 2000;

// ZeroMQ gives up for good after a protocol error, and a name may have moved, so start afresh.
constexpr auto kReopenAfter = 2s;

constexpr auto kLongestWait = 1s;
constexpr auto kCloseAfterIdle = 60s;

std::uint64_t random_id() {
  std::random_device device;
  return std::uniform_int_distribution<std::uint64_t>()(device);
}

}  // namespace

// Lends a frame to ZeroMQ without copying it, and counts it as queued until ZeroMQ is done.
class Link::Loan : public std::enable_shared_from_this<Loan> {
 public:
  Loan(std::string frame, QueuedBytes of_link, QueuedBytes of_all)
      : frame_(std::move(frame)), counters_{std::move(of_link), std::move(of_all)} {
    for (const auto& counter : counters_) *counter += frame_.capacity();
  }
  ~Loan() {
    for (const auto& counter : counters_) *counter -= frame_.capacity();
  }
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;

  std::size_t size() const { return frame_.size(); }

  zmq::message_t piece_at(std::size_t offset) {
    using Share = std::shared_ptr<Loan>;
    const auto release = [](void* /*data*/, void* hint) { delete static_cast<Share*>(hint); };
    return {frame_.data() + offset, std::min(kPieceBytes, size() - offset), release,
            new Share(shared_from_this())};
  }

 private:
  std::string frame_;
  std::array<QueuedBytes, 2> counters_;
};

Link::Link(TransportEnvironment& environment, Address address, Lane lane)
    : environment_(environment),
      address_(std::move(address)),
      byte_limit_(lane == Lane::bulk ? kBulkLaneBytes : kSmallLaneBytes),
      resolver_(environment.io),
      queued_bytes_(std::make_shared<std::atomic<std::size_t>>(0)),
      id_(random_id()) {}

void Link::open() {
  close_socket();
  phase_ = Phase::resolving;
  failing_since_.reset();

  // Lookups share one thread, so a literal address must not queue behind a slow name.
  boost::system::error_code not_literal;
  const IpAddress ip = boost::asio::ip::make_address(address_.host, not_literal);
  if (!not_literal) {
    connect({ip});
    return;
  }
  resolver_.async_resolve(
      address_.host, "0", kResolveFlags,
      [weak = weak_from_this()](const boost::system::error_code& error,
                                const Resolver::results_type& results) {
        const auto self = weak.lock();
        if (!self) return;
        if (error) {
          self->environment_.log.warn(
              Trouble::unresolved,
              fmt::format("cannot resolve the peer {:?}: {}. Check its spelling, and DNS",
                          self->address_.text(), error.message()));
        }
        self->connect(in_order_of_preference(results));
      });
}

void Link::send(std::string frame) {
  last_used_ = SteadyClock::now();
  const bool scarce = *environment_.queued_bytes >= kAllLinksBytes;
  if (*queued_bytes_ >= (scarce ? kScarceLaneBytes : byte_limit_)) {
    // A broken connection's frames are released only when the socket is next used.
    if (phase_ == Phase::connected) is_writable(socket_);
    return;
  }
  auto loan = std::make_shared<Loan>(std::move(frame), queued_bytes_, environment_.queued_bytes);
  if (phase_ != Phase::connected) {
    if (may_wait_ && waiting_.size() < kMaxWaitingFrames) waiting_.push_back(std::move(loan));
  } else if (transmit(loan)) {
    failing_since_.reset();
  } else if (!failing_since_) {
    failing_since_ = last_used_;
  }
}

bool Link::transmit(const std::shared_ptr<Loan>& loan) {
  if (loan->size() <= kPieceBytes) {
    auto whole = loan->piece_at(0);
    return try_send(socket_, whole);
  }
  PieceHeader place;
  place.link = id_;
  place.frame = ++frames_in_pieces_;
  place.frame_bytes = static_cast<std::uint32_t>(loan->size());
  for (std::size_t offset = 0; offset < loan->size(); offset += kPieceBytes) {
    place.offset = static_cast<std::uint32_t>(offset);
    zmq::message_t header(&place, sizeof place);
    auto piece = loan->piece_at(offset);
    if (!try_send(socket_, header, ZMQ_SNDMORE) || !try_send(socket_, piece)) return false;
  }
  return true;
}

bool Link::maintain(SteadyClock::time_point now) {
  if (phase_ == Phase::connected) {
    monitor_.reset();
    if (failing_since_ && is_writable(socket_)) failing_since_.reset();
  }
  read_events();
  if (now - created_ >= kLongestWait) stop_waiting();
  if (failing_since_ && now - *failing_since_ >= kReopenAfter) {
    if (now - last_used_ >= kReopenAfter) return false;
    open();
  }
  return now - last_used_ < kCloseAfterIdle;
}

void Link::connect(std::vector<IpAddress> candidates) {
  phase_ = Phase::connecting;
  failing_since_ = SteadyClock::now();
  const auto forbidden = [&](const IpAddress& ip) {
    return !environment_.keys && !ip.is_loopback();
  };
  if (std::erase_if(candidates, forbidden) > 0 && candidates.empty()) {
    environment_.log.warn(Trouble::not_loopback,
                          fmt::format("will not connect to the peer {:?} without secrets, as it is "
                                      "not on loopback. Run `gyre keygen DIR`, copy DIR to every "
                                      "node and start each with --secrets DIR",
                                      address_.text()));
  }
  if (candidates.empty()) {
    stop_waiting();
    return;
  }
  try {
    open_socket(candidates[attempts_++ % candidates.size()]);
  } catch (const zmq::error_t& error) {
    close_socket();
    environment_.log.warn(Trouble::no_socket,
                          fmt::format("cannot open a socket to the peer {:?}: {}. If files have "
                                      "run out, raise the limit (ulimit -n)",
                                      address_.text(), error.what()));
  }
}

void Link::open_socket(const IpAddress& ip) {
  socket_ = make_socket(*environment_.context, zmq::socket_type::push);
  socket_.set(zmq::sockopt::immediate, true);  // Queue nothing while there is no connection.
  socket_.set(zmq::sockopt::sndhwm, kMaxQueuedMessages);
  socket_.set(zmq::sockopt::reconnect_ivl, kReconnectMillis);
  socket_.set(zmq::sockopt::tcp_maxrt, kUnacknowledgedMillis);
  socket_.set(zmq::sockopt::maxmsgsize, std::int64_t{4096});  // Only the handshake comes back.
  socket_.set(zmq::sockopt::ipv6, ip.is_v6());
  if (const auto& keys = environment_.keys) {
    socket_.set(zmq::sockopt::curve_serverkey, keys->public_key);
    socket_.set(zmq::sockopt::curve_publickey, keys->public_key);
    socket_.set(zmq::sockopt::curve_secretkey, keys->secret_key);
  }
  monitor_.emplace(*environment_.context, socket_, ZMQ_EVENT_CONNECT_RETRIED | kHandshakeFailures);
  socket_.connect(zmq_dial_endpoint(ip, address_.peer_port()));
  watch_.emplace(environment_.io, socket_, [this] { return await_connection(); });
}

void Link::close_socket() {
  watch_.reset();
  monitor_.reset();
  socket_.close();
}

SocketWatch::Next Link::await_connection() {
  if (!is_writable(socket_)) return SocketWatch::Next::wait;
  read_events();
  for (const auto& loan : waiting_) transmit(loan);
  stop_waiting();
  phase_ = Phase::connected;
  failing_since_.reset();
  attempts_ = 0;
  return SocketWatch::Next::stop;
}

void Link::read_events() {
  if (!monitor_) return;
  while (const auto event = monitor_->next()) {
    stop_waiting();
    if (event->kind == ZMQ_EVENT_CONNECT_RETRIED) continue;
    environment_.log.warn(
        Trouble::outgoing_handshake,
        fmt::format("the handshake with the peer {:?} failed: {}", address_.text(),
                    explain_handshake(*event, environment_.keys.has_value())));
  }
}

void Link::stop_waiting() {
  may_wait_ = false;
  waiting_.clear();
}

}  // namespace gyre
