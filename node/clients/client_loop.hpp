#pragma once

#include <memory>
#include <unordered_set>
#include <vector>

#include "node/clients/client_server.hpp"
#include "node/clients/connection.hpp"

namespace gyre {

// The connections that one thread serves. All calls are made on it, or once it has ended.
class ClientLoop final : public ConnectionHost, public std::enable_shared_from_this<ClientLoop> {
 public:
  ClientLoop(boost::asio::io_context& io, SessionHost sessions, const ClientSettings& settings);

  void review_later();
  void serve(ClientConnection::Socket socket, bool cluster_aware);

  // As ClientServer::drain.
  void drain(Task done);
  void close();

 private:
  using Connection = std::shared_ptr<ClientConnection>;

  void on_closed(const Connection& connection) override;
  void review();
  void finish_drain_if_idle();
  void close_connections();
  std::vector<Connection> snapshot() const { return {connections_.begin(), connections_.end()}; }

  ClientSettings settings_;
  boost::asio::steady_timer review_timer_;
  boost::asio::steady_timer drain_timer_;
  std::unordered_set<Connection> connections_;
  Task drained_;
  bool closed_ = false;
};

}  // namespace gyre
