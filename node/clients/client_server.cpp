#include "node/clients/client_server.hpp"

#include <fmt/core.h>
#include <linux/sockios.h>
#include <spdlog/spdlog.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <stdexcept>
#include <unordered_set>
#include <utility>
#include <vector>

// Asio 1.74 needs <utility> before it.
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>

#include "node/commands/session.hpp"
#include "node/resp/request.hpp"

namespace gyre {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;

// Naming the executor spares each operation a type-erased one.
using Executor = asio::io_context::executor_type;
using Socket = asio::basic_stream_socket<tcp, Executor>;

constexpr Duration kDrainTime = 5s;
constexpr Duration kLingerTime = 5s;
constexpr Duration kLingerPoll = 50ms;
constexpr Duration kAcceptPause = 50ms;

// Connections past the limit that are being told so. Further ones wait to be accepted.
constexpr std::size_t kMaxRefusals = 32;

// A quarter of the descriptors, up to 1,024, is left to storage and peers, which cannot do without.
std::size_t connection_limit() {
  rlimit files{};
  if (getrlimit(RLIMIT_NOFILE, &files) != 0) return kMaxConnections;
  return std::min<rlim_t>(kMaxConnections,
                          files.rlim_cur - std::min<rlim_t>(files.rlim_cur / 4, 1024));
}

std::string_view listen_remedy(const error_code& error) {
  if (error == asio::error::address_in_use) {
    return "stop the program that uses this port, or choose another with --listen";
  }
  if (error == asio::error::access_denied) return "choose a port above 1023 with --listen";
  if (error == asio::error::no_descriptors) return "raise the limit on open files (ulimit -n)";
  return "give --listen an address of this machine";
}

}  // namespace

class ClientServer::Impl : public std::enable_shared_from_this<Impl> {
 public:
  Impl(asio::io_context& io, Backend& backend, std::optional<std::string> password)
      : io_(io),
        host_{.backend = backend,
              .password = std::move(password),
              .max_connections = connection_limit()},
        acceptor_(io),
        accept_timer_(io),
        drain_timer_(io) {}

  std::uint16_t port() const { return host_.port; }
  void listen(const std::string& ip, std::uint16_t port);
  void drain(Task done);
  void close();

 private:
  class Connection;

  void accept();
  void accept_later();
  void serve(Socket socket);
  void on_closed(const std::shared_ptr<Connection>& connection);
  void finish_drain_if_idle();
  void close_connections();
  std::vector<std::shared_ptr<Connection>> snapshot() const {
    return {connections_.begin(), connections_.end()};
  }

  asio::io_context& io_;
  SessionHost host_;
  tcp::acceptor acceptor_;
  asio::steady_timer accept_timer_;
  asio::steady_timer drain_timer_;
  std::unordered_set<std::shared_ptr<Connection>> connections_;
  bool accept_failing_ = false;
  bool draining_ = false;
  Task drained_;

  // For what does not fit a connection's own small buffer.
  std::array<char, 256 * kKiB> shared_buffer_;
};

// Moves bytes between a socket and its session.
class ClientServer::Impl::Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(std::shared_ptr<Impl> server, Socket socket)
      : server_(std::move(server)), socket_(std::move(socket)), linger_timer_(server_->io_) {
    session_.emplace(server_->host_, [this] { pump_later(); });
  }

  void pump() {
    if (!session_) return;
    Session& session = *session_;
    session.advance();
    write(session);
    if (session.should_close()) return linger();
    if (session.wants_input()) read();
  }

  void stop(std::optional<std::string_view> cause = std::nullopt) {
    if (!session_) return;
    cause ? session_->stop_with_error(*cause) : session_->stop();
    pump();
  }

  void close() {
    session_.reset();
    linger_timer_.cancel();
    error_code ignored;
    socket_.close(ignored);
    server_->on_closed(shared_from_this());
  }

 private:
  // Operations finish in bursts. Waiting for the end of the burst sends its replies in one write.
  void pump_later() {
    asio::post(server_->io_, [self = shared_from_this()] { self->pump(); });
  }

  void read() {
    if (std::exchange(reading_, true)) return;
    socket_.async_read_some(asio::buffer(buffer_),
                            [self = shared_from_this()](const error_code& error, std::size_t size) {
                              self->on_read(error, size);
                            });
  }

  void on_read(error_code error, std::size_t size) {
    reading_ = false;
    if (!socket_.is_open()) return;
    if (session_) session_->receive({buffer_.data(), size});
    if (size == buffer_.size() && (!session_ || session_->wants_input())) {
      auto& more = server_->shared_buffer_;
      size = socket_.read_some(asio::buffer(more), error);
      if (error == asio::error::would_block) error.clear();
      if (session_) session_->receive({more.data(), size});
    }
    if (error) input_ended_ = true;
    if (!session_) return input_ended_ ? close() : read();
    if (input_ended_) session_->end_input();
    pump();
  }

  void write(Session& session) {
    while (!awaiting_write_ && !session.output().empty()) {
      const auto bytes = session.output();
      error_code error;
      const std::size_t sent = socket_.write_some(asio::buffer(bytes), error);
      if (error && error != asio::error::would_block) {
        // The client is gone. What it started still finishes, so that an MSET is not cut short.
        input_ended_ = true;
        session.stop();
        session.consume_output(bytes.size());
        continue;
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
  void linger() {
    if (input_ended_) return close();
    error_code ignored;
    if (server_->draining_ && session_->asked_to_drain()) {
      // Left for the end of the process to close, which tells that client when it has come.
      socket_.release(ignored);
      return close();
    }
    session_.reset();
    socket_.shutdown(Socket::shutdown_send, ignored);
    read();
    poll_linger(kLingerTime);
  }

  void poll_linger(Duration left) {
    if (left <= 0s || (server_->draining_ && all_delivered())) return close();
    linger_timer_.expires_after(kLingerPoll);
    linger_timer_.async_wait([self = shared_from_this(), left](const error_code&) {
      if (self->socket_.is_open()) self->poll_linger(left - kLingerPoll);
    });
  }

  // An idle client never closes its end, and should not hold up a drain.
  bool all_delivered() {
    int unacknowledged = 0;
    return ioctl(socket_.native_handle(), SIOCOUTQ, &unacknowledged) != 0 || unacknowledged == 0;
  }

  std::shared_ptr<Impl> server_;
  Socket socket_;
  asio::steady_timer linger_timer_;
  std::optional<Session> session_;  // Absent while lingering, and once closed.
  bool reading_ = false;
  bool awaiting_write_ = false;
  bool input_ended_ = false;
  std::array<char, 4 * kKiB> buffer_;
};

void ClientServer::Impl::listen(const std::string& ip, std::uint16_t port) {
  try {
    const tcp::endpoint endpoint(asio::ip::make_address(ip), port);
    acceptor_ = tcp::acceptor(io_, endpoint);
    host_.port = acceptor_.local_endpoint().port();
  } catch (const boost::system::system_error& failure) {
    const bool is_v6 = ip.find(':') != std::string::npos;
    throw std::runtime_error(fmt::format("cannot listen for clients on {}:{}: {}; {}",
                                         is_v6 ? "[" + ip + "]" : ip, port,
                                         failure.code().message(), listen_remedy(failure.code())));
  }
  if (host_.max_connections < kMaxConnections) {
    spdlog::warn("the limit on open files (ulimit -n) leaves room for only {} clients",
                 host_.max_connections);
  }
  accept();
}

void ClientServer::Impl::accept() {
  if (connections_.size() >= host_.max_connections + kMaxRefusals) return accept_later();
  acceptor_.async_accept(io_.get_executor(),
                         [this, self = shared_from_this()](const error_code& error, Socket socket) {
                           if (!acceptor_.is_open()) return;
                           const bool was_failing = std::exchange(accept_failing_, error.failed());
                           if (error) {
                             if (!was_failing)
                               spdlog::warn("cannot accept clients for now: {}", error.message());
                             return accept_later();
                           }
                           serve(std::move(socket));
                           accept();
                         });
}

void ClientServer::Impl::accept_later() {
  accept_timer_.expires_after(kAcceptPause);
  accept_timer_.async_wait([this, self = shared_from_this()](const error_code&) {
    if (acceptor_.is_open()) accept();
  });
}

void ClientServer::Impl::serve(Socket socket) {
  error_code error;
  socket.non_blocking(true, error);
  if (!error) socket.set_option(tcp::no_delay(true), error);
  if (!error) socket.set_option(Socket::keep_alive(true), error);
  if (error) return;
  const auto connection = std::make_shared<Connection>(shared_from_this(), std::move(socket));
  connections_.insert(connection);
  if (host_.open_sessions <= host_.max_connections) return connection->pump();
  connection->stop(
      fmt::format("max number of clients reached: the limit is {}", host_.max_connections));
}

void ClientServer::Impl::on_closed(const std::shared_ptr<Connection>& connection) {
  connections_.erase(connection);
  finish_drain_if_idle();
}

void ClientServer::Impl::drain(Task done) {
  error_code ignored;
  acceptor_.close(ignored);
  draining_ = true;
  drained_ = std::move(done);
  drain_timer_.expires_after(kDrainTime);
  drain_timer_.async_wait(
      [self = shared_from_this()](const error_code&) { self->close_connections(); });
  // The caller may be serving a command of one of these sessions.
  asio::post(io_, [this, self = shared_from_this()] {
    for (const auto& connection : snapshot()) connection->stop();
    finish_drain_if_idle();
  });
}

void ClientServer::Impl::finish_drain_if_idle() {
  if (!drained_ || !connections_.empty()) return;
  drain_timer_.cancel();
  asio::post(io_, std::exchange(drained_, nullptr));
}

void ClientServer::Impl::close_connections() {
  for (const auto& connection : snapshot()) connection->close();
}

void ClientServer::Impl::close() {
  error_code ignored;
  acceptor_.close(ignored);
  accept_timer_.cancel();
  drain_timer_.cancel();
  drained_ = nullptr;
  close_connections();
}

ClientServer::ClientServer(asio::io_context& io, const std::string& ip, std::uint16_t port,
                           Backend& backend, std::optional<std::string> password)
    : impl_(std::make_shared<Impl>(io, backend, std::move(password))) {
  impl_->listen(ip, port);
}

ClientServer::~ClientServer() {
  impl_->close();
}

std::uint16_t ClientServer::port() const {
  return impl_->port();
}

void ClientServer::drain(Task done) {
  impl_->drain(std::move(done));
}

}  // namespace gyre
