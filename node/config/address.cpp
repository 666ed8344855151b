#include "node/config/address.hpp"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>
#include <fmt/core.h>
#include <netdb.h>

#include <algorithm>
#include <limits>
#include <stdexcept>

namespace gyre {
namespace {

constexpr unsigned kHighestPort = std::numeric_limits<std::uint16_t>::max() - kPeerPortOffset;
constexpr std::size_t kLongestHostName = 253;

[[noreturn]] void refuse(std::string_view text, std::string_view cause) {
  throw std::invalid_argument(
      fmt::format("'{}' is not an address: {}", absl::CHexEscape(std::string(text)), cause));
}

bool is_name_character(char character) {
  return absl::ascii_isalnum(static_cast<unsigned char>(character)) || character == '.' ||
         character == '-' || character == '_';
}

// Nodes compare addresses as text, so the many spellings of one IPv6 address become one.
std::string canonical_ipv6(std::string_view text, const std::string& host) {
  addrinfo hints{};
  hints.ai_family = AF_INET6;
  hints.ai_flags = AI_NUMERICHOST;
  addrinfo* found = nullptr;
  if (host.find('\0') != std::string::npos ||
      getaddrinfo(host.c_str(), nullptr, &hints, &found) != 0) {
    refuse(text, "write HOST:PORT, or [ADDRESS]:PORT for IPv6");
  }
  std::string canonical(NI_MAXHOST, '\0');
  getnameinfo(found->ai_addr, found->ai_addrlen, canonical.data(), NI_MAXHOST, nullptr, 0,
              NI_NUMERICHOST);
  freeaddrinfo(found);
  canonical.resize(canonical.find('\0'));
  return canonical;
}

std::string host_name(std::string_view text, std::string_view host) {
  if (host.empty()) refuse(text, "the host is missing; write HOST:PORT, as in 127.0.0.1:7379");
  if (host.size() > kLongestHostName || !std::ranges::all_of(host, is_name_character)) {
    refuse(text, "a host name has up to 253 letters, digits, dots, hyphens and underscores");
  }
  if (std::ranges::all_of(host, absl::ascii_isdigit)) {
    refuse(text, fmt::format("the host is missing; for a port, write 127.0.0.1:{}", host));
  }
  return absl::AsciiStrToLower(std::string(host));
}

std::uint16_t port_number(std::string_view text, std::string_view digits) {
  unsigned port = 0;
  if (!std::ranges::all_of(digits, absl::ascii_isdigit) ||
      !absl::SimpleAtoi(std::string(digits), &port) || port == 0 || port > kHighestPort) {
    refuse(text, fmt::format("the port must be from 1 to {}, because a node also uses the port {} "
                             "above it",
                             kHighestPort, kPeerPortOffset));
  }
  return static_cast<std::uint16_t>(port);
}

}  // namespace

std::string Address::text() const {
  return host.find(':') == std::string::npos ? fmt::format("{}:{}", host, port)
                                             : fmt::format("[{}]:{}", host, port);
}

Address parse_address(std::string_view text) {
  if (text.starts_with('[')) {
    const auto close = text.find(']');
    if (close == std::string_view::npos) refuse(text, "the closing bracket is missing");
    Address address{canonical_ipv6(text, std::string(text.substr(1, close - 1)))};
    const auto rest = text.substr(close + 1);
    if (rest.empty()) return address;
    if (!rest.starts_with(':')) refuse(text, "write [ADDRESS]:PORT");
    address.port = port_number(text, rest.substr(1));
    return address;
  }
  if (text.find("://") != std::string_view::npos) refuse(text, "write HOST:PORT, not a URL");
  const auto colon = text.find(':');
  if (colon == std::string_view::npos) return {host_name(text, text)};
  if (colon != text.rfind(':')) return {canonical_ipv6(text, std::string(text))};
  return {host_name(text, text.substr(0, colon)), port_number(text, text.substr(colon + 1))};
}

}  // namespace gyre
