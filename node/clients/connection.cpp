#include "node/clients/connection.hpp"

#include <fmt/core.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>

#include <boost/asio/post.hpp>

namespace gyre {
namespace {

namespace asio = boost::asio;
using boost::system::error_code;

constexpr Duration kLingerTime = 5s;
constexpr Duration kLingerPoll = 50ms;

}  // namespace

ClientConnection::ClientConnection(std::shared_ptr<ConnectionHost> host, Socket socket)
    : host_(std::move(host)), socket_(std::move(socket)), linger_timer_(host_->io) {
  session_.emplace(host_->sessions, [this] { pump_later(); });
}

void ClientConnection::introduce(bool cluster_aware) {
  if (!session_) return;
  error_code gone;
  const auto peer = socket_.remote_endpoint(gone);
  const std::string ip = peer.address().to_string();
  session_->introduce(
      {fmt::format("{}:{}", peer.address().is_v6() ? "[" + ip + "]" : ip, peer.port()),
       cluster_aware, [&io = host_->io, weak = weak_from_this()] {
         asio::post(io, [weak] {
           if (const auto self = weak.lock()) self->stop();
         });
       }});
}

void ClientConnection::pump() {
  if (!session_) return;
  Session& session = *session_;
  session.advance();
  write(session);
  if (session.should_close()) return linger();
  if (session.wants_input()) read();
}

void ClientConnection::stop(std::optional<std::string_view> cause) {
  if (!session_) return;
  cause ? session_->stop_with_error(*cause) : session_->stop();
  pump();
}

std::optional<std::string_view> ClientConnection::review() {
  const auto cause = session_ ? session_->review() : std::nullopt;
  if (cause) pump();
  return cause;
}

void ClientConnection::close() {
  session_.reset();
  linger_timer_.cancel();
  error_code ignored;
  socket_.close(ignored);
  host_->on_closed(shared_from_this());
}

// Operations finish in bursts. Waiting for the end of the burst sends its replies in one write.
void ClientConnection::pump_later() {
  asio::post(host_->io, [self = shared_from_this()] { self->pump(); });
}

void ClientConnection::read() {
  if (std::exchange(reading_, true)) return;
  socket_.async_read_some(asio::buffer(buffer_),
                          [self = shared_from_this()](const error_code& error, std::size_t size) {
                            self->on_read(error, size);
                          });
}

void ClientConnection::on_read(error_code error, std::size_t size) {
  reading_ = false;
  if (!socket_.is_open()) return;
  input_since_poll_ = true;
  if (session_) session_->receive({buffer_.data(), size});
  if (size == buffer_.size() && (!session_ || session_->wants_input())) {
    auto& more = host_->shared_buffer;
    size = socket_.read_some(asio::buffer(more, session_ ? session_->reserve_input() : more.size()),
                             error);
    if (error == asio::error::would_block) error.clear();
    if (session_) session_->receive({more.data(), size});
  }
  if (error) input_ended_ = true;
  if (!session_) return input_ended_ ? close() : read();
  if (input_ended_) session_->end_input();
  pump();
}

void ClientConnection::write(Session& session) {
  while (!awaiting_write_ && !session.output().empty()) {
    const auto bytes = session.output();
    error_code error;
    const std::size_t sent = socket_.write_some(asio::buffer(bytes), error);
    if (error && error != asio::error::would_block) {
      input_ended_ = true;
      session.end_input();
      return session.abandon();
    }
    session.consume_output(sent);
    if (sent == bytes.size()) continue;
    awaiting_write_ = true;
    socket_.async_wait(Socket::wait_write, [self = shared_from_this()](const error_code&) {
      self->awaiting_write_ = false;
      self->pump();
    });
  }
}

// Closing a socket with input still coming resets it, and the last replies may be lost. So input
// is discarded until the client closes too, or for a while.
void ClientConnection::linger() {
  error_code ignored;
  if (host_->draining && session_ && session_->asked_to_drain()) {
    // Left for the end of the process to close, which tells that client when it has come.
    socket_.release(ignored);
    return close();
  }
  if (input_ended_) return close();
  session_.reset();
  socket_.shutdown(Socket::shutdown_send, ignored);
  read();
  poll_linger(kLingerTime);
}

// A drain has its own deadline. An idle client never closes its end, and should not hold it up.
void ClientConnection::poll_linger(Duration left) {
  const bool quiet = !std::exchange(input_since_poll_, false);
  if (host_->draining ? (quiet || left <= 0s) && all_delivered() : left <= 0s) return close();
  linger_timer_.expires_after(kLingerPoll);
  linger_timer_.async_wait([self = shared_from_this(), left](const error_code&) {
    if (self->socket_.is_open()) self->poll_linger(left - kLingerPoll);
  });
}

bool ClientConnection::all_delivered() {
  int unacknowledged = 0;
  return ioctl(socket_.native_handle(), SIOCOUTQ, &unacknowledged) != 0 || unacknowledged == 0;
}

}  // namespace gyre
