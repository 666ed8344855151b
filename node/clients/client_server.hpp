#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "node/commands/budget.hpp"
#include "node/runtime/backend.hpp"
#include "ring/support/callback.hpp"

namespace boost::asio {
class io_context;
}

namespace gyre {

// Only tests change these.
struct ClientSettings {
  std::size_t budget_unit = ClientBudget::kUsualUnit;
  Duration review_interval = 1s;

  // As long as a slow majority can keep a write that has started.
  Duration drain_time = 10s;
};

// A thread that serves clients, and the backend for them there.
struct ClientThread {
  boost::asio::io_context& io;
  Backend& backend;
};

// Serves RESP clients over TCP. `io` is run by one thread, which makes all calls here, accepts the
// connections and deals them out to `threads` in turn.
class ClientServer {
 public:
  // Listens at once, or throws std::runtime_error with the cause and the remedy. Port 0 takes any
  // free port. Clients never get all of the process's file descriptors, so raise RLIMIT_NOFILE
  // first to serve the full number of connections.
  ClientServer(boost::asio::io_context& io, const std::string& ip, std::uint16_t port,
               const std::vector<ClientThread>& threads, const std::optional<std::string>& password,
               const ClientSettings& settings = {});

  // Closes every connection at once, so other threads must have ended. No backend is called
  // afterwards.
  ~ClientServer();

  ClientServer(const ClientServer&) = delete;
  ClientServer& operator=(const ClientServer&) = delete;

  std::uint16_t port() const;

  // Opens a second port, which shares the first one's limits. Throws likewise.
  void admit_cluster_clients(const std::string& ip, std::uint16_t port);

  // Stops accepting and starting commands, sends the replies in flight and closes. `done` runs
  // from the event loop, within the drain time even if a client does not read. Call it once.
  void drain(Task done);

 private:
  class Impl;
  std::shared_ptr<Impl> impl_;
};

}  // namespace gyre
