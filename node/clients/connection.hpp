#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

// Asio 1.74 needs <utility> before it.
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/steady_timer.hpp>

#include "node/commands/session.hpp"

namespace gyre {

class ClientConnection;

// What the connections of one server share. They keep it alive.
struct ConnectionHost {
  ConnectionHost(boost::asio::io_context& io, SessionHost sessions)
      : io(io), sessions(std::move(sessions)) {}
  virtual ~ConnectionHost() = default;

  virtual void on_closed(const std::shared_ptr<ClientConnection>& connection) = 0;

  boost::asio::io_context& io;
  SessionHost sessions;
  bool draining = false;

  // For what does not fit a connection's own small buffer.
  std::array<char, 256 * kKiB> shared_buffer;
};

// Moves bytes between a socket and its session.
class ClientConnection : public std::enable_shared_from_this<ClientConnection> {
 public:
  // Naming the executor spares each operation a type-erased one.
  using Socket = boost::asio::basic_stream_socket<boost::asio::ip::tcp,
                                                  boost::asio::io_context::executor_type>;

  // `socket` does not block.
  ClientConnection(std::shared_ptr<ConnectionHost> host, Socket socket);

  // Call once, before any other.
  void introduce(bool cluster_aware);

  void pump();

  // Answers the commands that have started, then closes.
  void stop(std::optional<std::string_view> cause = std::nullopt);

  // As Session::review.
  std::optional<std::string_view> review();

  void close();

 private:
  void pump_later();
  void read();
  void on_read(boost::system::error_code error, std::size_t size);
  void write(Session& session);
  void linger();
  void poll_linger(Duration left);
  bool all_delivered();

  std::shared_ptr<ConnectionHost> host_;
  Socket socket_;
  boost::asio::steady_timer linger_timer_;
  std::optional<Session> session_;  // Absent while lingering, and once closed.
  bool reading_ = false;
  bool awaiting_write_ = false;
  bool input_ended_ = false;
  bool input_since_poll_ = true;
  std::array<char, Session::kFirstReadBytes> buffer_;
};

}  // namespace gyre
