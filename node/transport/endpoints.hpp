#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

// Asio 1.74 needs <utility> first.
#include <boost/asio/ip/tcp.hpp>

namespace gyre {

using IpAddress = boost::asio::ip::address;
using Resolver = boost::asio::ip::tcp::resolver;

// Asio's default finds nothing, not even localhost, on a machine with only loopback interfaces.
inline constexpr Resolver::flags kResolveFlags = Resolver::numeric_service;

// The order in which to try a name's addresses: IPv4 first.
std::vector<IpAddress> in_order_of_preference(const Resolver::results_type& results);

std::string zmq_endpoint(const IpAddress& ip, std::uint16_t port);

// The same, to connect to. Naming a source makes ZeroMQ set SO_REUSEADDR. Without that, a
// connection that happens to take a stopped node's port keeps the node from starting for a minute,
// and redialling that very port soon does: on one machine it then connects to itself.
std::string zmq_dial_endpoint(const IpAddress& ip, std::uint16_t port);

}  // namespace gyre
