#include "node/clients/client_server.hpp"

#include <fmt/core.h>
#include <spdlog/spdlog.h>
#include <sys/resource.h>

#include <algorithm>
#include <list>
#include <stdexcept>
#include <utility>
#include <vector>

// Asio 1.74 needs <utility> before it.
#include <boost/asio/dispatch.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>

#include "node/clients/client_loop.hpp"
#include "node/runtime/join.hpp"

namespace gyre {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;

constexpr Duration kAcceptPause = 50ms;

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

class ClientServer::Impl : public std::enable_shared_from_this<Impl> {
 public:
  explicit Impl(asio::io_context& io) : io_(io) {}

  std::uint16_t port() const { return port_; }
  void listen(const std::string& ip, std::uint16_t port, bool cluster_aware);
  void accept_on_last() { accept(doors_.back()); }
  void serve(const std::vector<ClientThread>& threads, const std::optional<std::string>& password,
             const ClientSettings& settings);
  void drain(Task done);
  void close();

 private:
  struct Door {
    tcp::acceptor acceptor;
    asio::steady_timer pause;
    bool cluster_aware;
  };

  void accept(Door& door);
  void accept_later(Door& door);
  void close_doors();

  asio::io_context& io_;
  std::list<Door> doors_;
  std::uint16_t port_ = 0;
  std::size_t max_connections_ = connection_limit();
  std::shared_ptr<ClientCounts> counts_ = std::make_shared<ClientCounts>();
  std::vector<std::shared_ptr<ClientLoop>> loops_;
  std::size_t accepted_ = 0;
  bool accept_failing_ = false;
};

void ClientServer::Impl::listen(const std::string& ip, std::uint16_t port, bool cluster_aware) {
  try {
    const tcp::endpoint endpoint(asio::ip::make_address(ip), port);
    tcp::acceptor acceptor(io_, endpoint);
    acceptor.non_blocking(true);
    if (!cluster_aware) port_ = acceptor.local_endpoint().port();
    doors_.push_back({std::move(acceptor), asio::steady_timer(io_), cluster_aware});
  } catch (const boost::system::system_error& failure) {
    const bool is_v6 = ip.find(':') != std::string::npos;
    throw std::runtime_error(fmt::format("cannot listen for {}clients on {}:{}: {}; {}",
                                         cluster_aware ? "cluster-aware " : "",
                                         is_v6 ? "[" + ip + "]" : ip, port,
                                         failure.code().message(), listen_remedy(failure.code())));
  }
}

void ClientServer::Impl::serve(const std::vector<ClientThread>& threads,
                               const std::optional<std::string>& password,
                               const ClientSettings& settings) {
  if (max_connections_ < kMaxConnections) {
    spdlog::warn("the limit on open files (ulimit -n) leaves room for only {} clients",
                 max_connections_);
  }
  for (const auto& [io, backend] : threads) {
    SessionHost sessions{
        backend, password, port_, max_connections_, ClientBudget(settings.budget_unit), counts_};
    loops_.push_back(std::make_shared<ClientLoop>(io, std::move(sessions), settings));
    asio::post(io, [loop = loops_.back()] { loop->review_later(); });
  }
}

// A busy node's loop turns are long, so each takes all the clients that wait.
void ClientServer::Impl::accept(Door& door) {
  if (!door.acceptor.is_open()) return;
  for (int count = 0; count < tcp::acceptor::max_listen_connections; ++count) {
    if (counts_->sockets >= max_connections_ + kMaxRefusals) break;
    error_code error;
    const auto& loop = loops_[accepted_ % loops_.size()];
    ClientConnection::Socket socket = door.acceptor.accept(loop->io.get_executor(), error);
    if (error == asio::error::would_block) {
      return door.acceptor.async_wait(
          tcp::acceptor::wait_read,
          [self = shared_from_this(), &door](const error_code&) { self->accept(door); });
    }
    const bool was_failing = std::exchange(accept_failing_, error.failed());
    if (error) {
      if (!was_failing) spdlog::warn("cannot accept clients for now: {}", error.message());
      break;
    }
    ++accepted_;
    ++counts_->sockets;
    asio::dispatch(
        loop->io, [loop, socket = std::move(socket), cluster_aware = door.cluster_aware]() mutable {
          loop->serve(std::move(socket), cluster_aware);
        });
  }
  accept_later(door);
}

void ClientServer::Impl::accept_later(Door& door) {
  door.pause.expires_after(kAcceptPause);
  door.pause.async_wait(
      [self = shared_from_this(), &door](const error_code&) { self->accept(door); });
}

void ClientServer::Impl::close_doors() {
  error_code ignored;
  for (Door& door : doors_) {
    door.acceptor.close(ignored);
    door.pause.cancel();
  }
}

// Even its own thread's loop is told later, since the caller may be serving a command there.
void ClientServer::Impl::drain(Task done) {
  close_doors();
  const Join join([weak = weak_from_this(), done = std::move(done)](bool) mutable {
    if (!weak.expired()) done();
  });
  for (const auto& loop : loops_) {
    join.begin();
    asio::post(loop->io, [&io = io_, loop, join] {
      loop->drain([&io, join] { asio::post(io, [join] { join.end(); }); });
    });
  }
  join.end();
}

void ClientServer::Impl::close() {
  close_doors();
  // Handlers that are left on this thread's loop must not keep those of the others.
  for (const auto& loop : std::exchange(loops_, {})) loop->close();
}

ClientServer::ClientServer(asio::io_context& io, const std::string& ip, std::uint16_t port,
                           const std::vector<ClientThread>& threads,
                           const std::optional<std::string>& password,
                           const ClientSettings& settings)
    : impl_(std::make_shared<Impl>(io)) {
  impl_->listen(ip, port, /*cluster_aware=*/false);
  impl_->serve(threads, password, settings);
  impl_->accept_on_last();
}

void ClientServer::admit_cluster_clients(const std::string& ip, std::uint16_t port) {
  impl_->listen(ip, port, /*cluster_aware=*/true);
  impl_->accept_on_last();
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
