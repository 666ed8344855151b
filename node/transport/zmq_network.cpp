#include "node/transport/zmq_network.hpp"

#include <fmt/format.h>
#include <sys/resource.h>

#include <algorithm>
#include <map>
#include <stdexcept>
#include <tuple>
#include <utility>

// Asio 1.74 needs <utility> first.
#include <boost/asio/steady_timer.hpp>

#include "node/transport/link.hpp"
#include "node/transport/listener.hpp"
#include "ring/support/time.hpp"

namespace gyre {
namespace {

constexpr auto kMaintenanceInterval = 200ms;

// ZeroMQ may abort when descriptors run out. A connecting link takes five, so links get at most
// half of them.
std::size_t link_limit(unsigned workers) {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  return std::clamp<std::size_t>(files.rlim_cur / 10 / (workers + 1), 8, 4096);
}

// A connecting link has three sockets, and closed ones take a moment to go.
std::shared_ptr<zmq::context_t> make_context(std::size_t max_links, unsigned workers) {
  const auto io_threads = static_cast<int>(std::max(workers / 2, 1U));
  return std::make_shared<zmq::context_t>(io_threads,
                                          static_cast<int>(4 * max_links * (workers + 1)));
}

}  // namespace

class ZmqNetwork::Impl : public std::enable_shared_from_this<Impl> {
 public:
  Impl(boost::asio::io_context& io, const std::string& listen_ip, std::uint16_t peer_port,
       std::optional<PeerKeys> keys, Callback<std::string_view> on_frame, unsigned workers)
      : max_links_(link_limit(workers)),
        environment_{io, std::move(keys), make_context(max_links_, workers)},
        listener_(std::in_place, environment_, listen_ip, peer_port, std::move(on_frame)),
        timer_(io) {}

  Impl(boost::asio::io_context& io, const Impl& main)
      : max_links_(main.max_links_),
        environment_{io, main.environment_.keys, main.environment_.context,
                     main.environment_.queued_bytes},
        timer_(io) {}

  void send(const std::string& address, Lane lane, std::string frame) {
    if (frame.size() > kMaxFrameBytes) {
      environment_.log.warn(TroubleLog::Kind::oversize,
                            fmt::format("dropped a frame of {} bytes, over the limit of {}",
                                        frame.size(), kMaxFrameBytes));
      return;
    }
    const auto found = links_.find(std::tie(address, lane));
    Link* link = found != links_.end() ? found->second.get() : add_link(address, lane);
    if (link != nullptr) link->send(std::move(frame));
  }

  void maintain() {
    const auto now = SteadyClock::now();
    if (listener_) listener_->maintain(now);
    std::erase_if(links_, [&](const auto& entry) { return !entry.second->maintain(now); });
    timer_.expires_after(kMaintenanceInterval);
    timer_.async_wait([weak = weak_from_this()](const boost::system::error_code& /*error*/) {
      if (const auto self = weak.lock()) self->maintain();
    });
  }

 private:
  Link* add_link(const std::string& text, Lane lane) {
    Address address;
    try {
      address = parse_address(text);
    } catch (const std::invalid_argument&) {
      environment_.log.warn(TroubleLog::Kind::bad_address,
                            fmt::format("a peer's address, {:?}, is not HOST:PORT. Check its "
                                        "--listen and --advertise",
                                        text.substr(0, 100)));
      return nullptr;
    }
    if (links_.size() >= max_links_) {
      links_.erase(std::ranges::min_element(
          links_, {}, [](const auto& entry) { return entry.second->last_used(); }));
    }
    const auto link = std::make_shared<Link>(environment_, std::move(address), lane);
    links_.emplace(std::tuple(text, lane), link);
    link->open();
    return link.get();
  }

  std::size_t max_links_;
  TransportEnvironment environment_;
  std::optional<Listener> listener_;
  std::map<std::tuple<std::string, Lane>, std::shared_ptr<Link>, std::less<>> links_;
  boost::asio::steady_timer timer_;
};

ZmqNetwork::ZmqNetwork(boost::asio::io_context& io, const std::string& listen_ip,
                       std::uint16_t peer_port, std::optional<PeerKeys> keys,
                       Callback<std::string_view> on_frame, unsigned workers)
    : impl_(std::make_shared<Impl>(io, listen_ip, peer_port, std::move(keys), std::move(on_frame),
                                   workers)) {
  impl_->maintain();
}

ZmqNetwork::ZmqNetwork(boost::asio::io_context& io, const ZmqNetwork& main)
    : impl_(std::make_shared<Impl>(io, *main.impl_)) {
  impl_->maintain();
}

ZmqNetwork::~ZmqNetwork() = default;

void ZmqNetwork::send(const std::string& address, Lane lane, std::string frame) {
  impl_->send(address, lane, std::move(frame));
}

}  // namespace gyre
