#include "node/clients/client_loop.hpp"

#include <fmt/core.h>
#include <netinet/tcp.h>
#include <spdlog/spdlog.h>

#include <boost/asio/post.hpp>
#include <map>

namespace gyre {
namespace {

namespace asio = boost::asio;
using boost::system::error_code;

// The kernel's memory for TCP is shared with the links to peers. Left alone, it would take
// megabytes for each client that does not read.
constexpr int kUnsentKernelBytes = 256 * kKiB;

}  // namespace

ClientLoop::ClientLoop(asio::io_context& io, SessionHost sessions, const ClientSettings& settings)
    : ConnectionHost(io, std::move(sessions)),
      settings_(settings),
      review_timer_(io),
      drain_timer_(io) {}

void ClientLoop::serve(ClientConnection::Socket socket, bool cluster_aware) {
  error_code error;
  socket.non_blocking(true, error);
  if (!error) socket.set_option(asio::ip::tcp::no_delay(true), error);
  if (!error) socket.set_option(asio::socket_base::keep_alive(true), error);
  if (error || closed_) {
    --sessions.counts->sockets;
    return;
  }
  setsockopt(socket.native_handle(), IPPROTO_TCP, TCP_NOTSENT_LOWAT, &kUnsentKernelBytes,
             sizeof kUnsentKernelBytes);
  const auto connection = std::make_shared<ClientConnection>(shared_from_this(), std::move(socket));
  connection->introduce(cluster_aware);
  connections_.insert(connection);
  if (sessions.counts->open_sessions <= sessions.max_connections) return connection->pump();
  connection->stop(
      fmt::format("max number of clients reached: the limit is {}", sessions.max_connections));
}

void ClientLoop::on_closed(const Connection& connection) {
  sessions.counts->sockets -= connections_.erase(connection);
  finish_drain_if_idle();
}

void ClientLoop::review_later() {
  if (closed_) return;
  review_timer_.expires_after(settings_.review_interval);
  review_timer_.async_wait([weak = weak_from_this()](const error_code& cancelled) {
    if (const auto self = weak.lock(); self && !cancelled) self->review();
  });
}

void ClientLoop::review() {
  sessions.publish_counts();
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

void ClientLoop::drain(Task done) {
  draining = true;
  drained_ = std::move(done);
  drain_timer_.expires_after(settings_.drain_time);
  drain_timer_.async_wait(
      [self = shared_from_this()](const error_code&) { self->close_connections(); });
  for (const auto& connection : snapshot()) connection->stop();
  finish_drain_if_idle();
}

void ClientLoop::finish_drain_if_idle() {
  if (!drained_ || !connections_.empty()) return;
  drain_timer_.cancel();
  std::exchange(drained_, nullptr)();
}

void ClientLoop::close_connections() {
  for (const auto& connection : snapshot()) connection->close();
}

void ClientLoop::close() {
  closed_ = true;
  review_timer_.cancel();
  drain_timer_.cancel();
  drained_ = nullptr;
  close_connections();
}

}  // namespace gyre
