#include "node/clients/client_server.hpp"

#include <fmt/core.h>
#include <netinet/tcp.h>
#include <spdlog/spdlog.h>
#include <sys/resource.h>

#include <algorithm>
#include <map>
#include <stdexcept>
#include <unordered_set>
#include <utility>
#include <vector>

// Asio 1.74 needs <utility> before it.
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>

#include "node/clients/connection.hpp"

namespace gyre {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;
using Connection = ClientConnection;
using Socket = Connection::Socket;

constexpr Duration kAcceptPause = 50ms;

// The kernel's memory for TCP is shared with the links to peers. Left alone, it would take
// megabytes for each client that does not read.
constexpr int kUnsentKernelBytes = 256 * kKiB;

// Connections past the limit that are being told so. Further ones wait to be accepted.
constexpr std::size_t kMaxRefusals = 32;

// A quarter of the descriptors is left to storage and peers, which cannot do without.
std::size_t connection_limit() {
  rlimit files{};
  if (getrlimit(RLIMIT_NOFILE, &files) != 0) return kMaxConnections;
  return std::min<rlim_t>(kMaxConnections, files.rlim_cur - files.rlim_cur / 4);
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

class ClientServer::Impl final : public ConnectionHost, public std::enable_shared_from_this<Impl> {
 public:
  Impl(asio::io_context& io, Backend& backend, std::optional<std::string> password,
       const ClientSettings& settings)
      : ConnectionHost(io, {.backend = backend,
                            .password = std::move(password),
                            .max_connections = connection_limit(),
                            .budget = ClientBudget(settings.budget_unit)}),
        settings_(settings),
        acceptor_(io),
        accept_timer_(io),
        review_timer_(io),
        drain_timer_(io) {}

  std::uint16_t port() const { return sessions.port; }
  void listen(const std::string& ip, std::uint16_t port);
  void drain(Task done);
  void close();

 private:
  void accept();
  void accept_later();
  void serve(Socket socket);
  void on_closed(const std::shared_ptr<Connection>& connection) override;
  void review_later();
  void review();
  void finish_drain_if_idle();
  void close_connections();
  std::vector<std::shared_ptr<Connection>> snapshot() const {
    return {connections_.begin(), connections_.end()};
  }

  ClientSettings settings_;
  tcp::acceptor acceptor_;
  asio::steady_timer accept_timer_;
  asio::steady_timer review_timer_;
  asio::steady_timer drain_timer_;
  std::unordered_set<std::shared_ptr<Connection>> connections_;
  bool accept_failing_ = false;
  Task drained_;
};

void ClientServer::Impl::listen(const std::string& ip, std::uint16_t port) {
  try {
    const tcp::endpoint endpoint(asio::ip::make_address(ip), port);
    acceptor_ = tcp::acceptor(io, endpoint);
    acceptor_.non_blocking(true);
    sessions.port = acceptor_.local_endpoint().port();
  } catch (const boost::system::system_error& failure) {
    const bool is_v6 = ip.find(':') != std::string::npos;
    throw std::runtime_error(fmt::format("cannot listen for clients on {}:{}: {}; {}",
                                         is_v6 ? "[" + ip + "]" : ip, port,
                                         failure.code().message(), listen_remedy(failure.code())));
  }
  if (sessions.max_connections < kMaxConnections) {
    spdlog::warn("the limit on open files (ulimit -n) leaves room for only {} clients",
                 sessions.max_connections);
  }
  accept();
  review_later();
}

// A busy node's loop turns are long, so each takes all the clients that wait.
void ClientServer::Impl::accept() {
  if (!acceptor_.is_open()) return;
  for (int count = 0; count < tcp::acceptor::max_listen_connections; ++count) {
    if (connections_.size() >= sessions.max_connections + kMaxRefusals) break;
    error_code error;
    Socket socket = acceptor_.accept(io.get_executor(), error);
    if (error == asio::error::would_block) {
      return acceptor_.async_wait(
          tcp::acceptor::wait_read,
          [self = shared_from_this()](const error_code&) { self->accept(); });
    }
    const bool was_failing = std::exchange(accept_failing_, error.failed());
    if (error) {
      if (!was_failing) spdlog::warn("cannot accept clients for now: {}", error.message());
      break;
    }
    serve(std::move(socket));
  }
  accept_later();
}

void ClientServer::Impl::accept_later() {
  accept_timer_.expires_after(kAcceptPause);
  accept_timer_.async_wait([self = shared_from_this()](const error_code&) { self->accept(); });
}

void ClientServer::Impl::serve(Socket socket) {
  error_code error;
  socket.non_blocking(true, error);
  if (!error) socket.set_option(tcp::no_delay(true), error);
  if (!error) socket.set_option(Socket::keep_alive(true), error);
  if (error) return;
  setsockopt(socket.native_handle(), IPPROTO_TCP, TCP_NOTSENT_LOWAT, &kUnsentKernelBytes,
             sizeof kUnsentKernelBytes);
  const auto connection = std::make_shared<Connection>(shared_from_this(), std::move(socket));
  connections_.insert(connection);
  if (sessions.open_sessions <= sessions.max_connections) return connection->pump();
  connection->stop(
      fmt::format("max number of clients reached: the limit is {}", sessions.max_connections));
}

void ClientServer::Impl::on_closed(const std::shared_ptr<Connection>& connection) {
  connections_.erase(connection);
  finish_drain_if_idle();
}

void ClientServer::Impl::review_later() {
  review_timer_.expires_after(settings_.review_interval);
  review_timer_.async_wait([weak = weak_from_this()](const error_code& cancelled) {
    if (const auto self = weak.lock(); self && !cancelled) self->review();
  });
}

void ClientServer::Impl::review() {
  std::map<std::string_view, std::size_t> evicted;
  for (const auto& connection : snapshot()) {
    if (const auto cause = connection->review()) ++evicted[*cause];
  }
  for (const auto& [cause, count] : evicted) {
    spdlog::warn("disconnected {} of the clients, each because {} while others needed the memory",
                 count, cause);
  }
  review_later();
}

void ClientServer::Impl::drain(Task done) {
  error_code ignored;
  acceptor_.close(ignored);
  draining = true;
  drained_ = std::move(done);
  drain_timer_.expires_after(settings_.drain_time);
  drain_timer_.async_wait(
      [self = shared_from_this()](const error_code&) { self->close_connections(); });
  // The caller may be serving a command of one of these sessions.
  asio::post(io, [this, self = shared_from_this()] {
    for (const auto& connection : snapshot()) connection->stop();
    finish_drain_if_idle();
  });
}

void ClientServer::Impl::finish_drain_if_idle() {
  if (!drained_ || !connections_.empty()) return;
  drain_timer_.cancel();
  asio::post(io, std::exchange(drained_, nullptr));
}

void ClientServer::Impl::close_connections() {
  for (const auto& connection : snapshot()) connection->close();
}

void ClientServer::Impl::close() {
  error_code ignored;
  acceptor_.close(ignored);
  accept_timer_.cancel();
  review_timer_.cancel();
  drain_timer_.cancel();
  drained_ = nullptr;
  close_connections();
}

ClientServer::ClientServer(asio::io_context& io, const std::string& ip, std::uint16_t port,
                           Backend& backend, std::optional<std::string> password,
                           const ClientSettings& settings)
    : impl_(std::make_shared<Impl>(io, backend, std::move(password), settings)) {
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
