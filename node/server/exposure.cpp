#include "node/server/exposure.hpp"

#include <fmt/format.h>

#include <stdexcept>

#include "node/transport/resolve.hpp"

namespace gyre {

NetworkExposure check_exposure(const NodeOptions& options) {
  const ResolvedHost listen = resolve_host(options.listen.host);
  const auto refuse = [&](const char* rest) {
    return std::runtime_error(fmt::format("--listen {} {}", options.listen.text(), rest));
  };
  if (!listen.loopback && !options.secrets) {
    throw refuse(
        "is open to other machines, which needs secrets. Run `gyre keygen DIR` once, copy DIR to "
        "every node, and pass --secrets DIR.");
  }
  if (!listen.loopback && !options.plaintext_clients) {
    throw refuse(
        "is open to other machines, and clients' traffic, their password included, is not "
        "encrypted. On a network that you trust, accept that with --plaintext-clients.");
  }
  if (listen.wildcard && !options.advertise) {
    throw refuse("is no address that other nodes can call. Give one with --advertise HOST:PORT.");
  }
  return {listen.ip, options.advertise.value_or(options.listen)};
}

}  // namespace gyre
