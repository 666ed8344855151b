#include "node/transport/resolve.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

#include "node/config/address.hpp"
#include "node/transport/endpoints.hpp"

namespace gyre {

std::vector<IpAddress> in_order_of_preference(const Resolver::results_type& results) {
  std::vector<IpAddress> addresses;
  for (const auto& result : results) addresses.push_back(result.endpoint().address());
  std::stable_partition(addresses.begin(), addresses.end(),
                        [](const IpAddress& ip) { return ip.is_v4(); });
  return addresses;
}

std::string zmq_endpoint(const IpAddress& ip, std::uint16_t port) {
  return "tcp://" + Address{ip.to_string(), port}.text();
}

std::string zmq_dial_endpoint(const IpAddress& ip, std::uint16_t port) {
  return fmt::format("tcp://{}:0;{}", ip.is_v6() ? "[::]" : "0.0.0.0",
                     Address{ip.to_string(), port}.text());
}

ResolvedHost resolve_host(const std::string& host) {
  boost::asio::io_context io;
  boost::system::error_code error;
  const auto addresses =
      in_order_of_preference(Resolver(io).resolve(host, "0", kResolveFlags, error));
  if (addresses.empty()) {
    throw std::runtime_error(
        fmt::format("cannot resolve the host {:?}: {}. Check its spelling, or give an IP address",
                    host, error.message()));
  }
  const IpAddress& ip = addresses.front();
  return {ip.to_string(), ip.is_loopback(), ip.is_unspecified()};
}

}  // namespace gyre
