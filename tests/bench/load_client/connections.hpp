#pragma once

#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <system_error>

#include "tests/bench/load_client/protocol.hpp"

namespace gyre::bench {

// Connections to loopback ports, numbered from 0, each with at most one pipeline in flight. A
// pipeline that fits the socket's buffer costs one send and usually one read. Failures throw, and
// the sockets last as long as the process.
class Connections {
 public:
  void open(std::uint16_t port, std::unique_ptr<Protocol> protocol) {
    const int socket = connect_to(port);
    checked(fcntl(socket, F_SETFL, O_NONBLOCK), "fcntl");
    epoll_event event{EPOLLIN | EPOLLOUT | EPOLLET, {.u64 = all_.size()}};
    checked(epoll_ctl(poller_, EPOLL_CTL_ADD, socket, &event), "epoll_ctl");
    all_.push_back({socket, std::move(protocol)});
  }

  // Whenever all connections are silent for a moment, sends `request` on a further one, and drops
  // its replies.
  void prod_in_silence(std::uint16_t port, std::string_view request) {
    prod_socket_ = connect_to(port);
    prod_ = request;
  }

  std::size_t size() const { return all_.size(); }

  void send(std::size_t number, std::span<const Request> requests) {
    auto& connection = all_[number];
    connection.protocol->send(requests, connection.output);
    connection.busy = true;
    ++busy_;
    flush(connection);
  }

  // Until no pipeline is in flight. Calls `on_answered(number)` after each, which may send another.
  template <typename Handler>
  void run(Handler on_answered) {
    std::vector<epoll_event> events(all_.size());
    while (busy_ > 0) {
      for (const auto& event : wait(events)) {
        auto& connection = all_[event.data.u64];
        if ((event.events & EPOLLIN) != 0) receive(connection);
        if (connection.busy && connection.protocol->answered()) {
          connection.busy = false;
          --busy_;
          on_answered(event.data.u64);
        }
        flush(connection);
      }
    }
  }

 private:
  struct Connection {
    int socket = -1;
    std::unique_ptr<Protocol> protocol;
    std::string output;
    std::size_t sent = 0;
    std::string partial_reply;
    bool busy = false;
  };

  template <typename Result>
  static Result checked(Result result, const char* action) {
    if (result < 0) throw std::system_error(errno, std::generic_category(), action);
    return result;
  }

  static int connect_to(std::uint16_t port) {
    const int socket = checked(::socket(AF_INET, SOCK_STREAM, 0), "socket");
    const sockaddr_in server{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    checked(connect(socket, reinterpret_cast<const sockaddr*>(&server), sizeof server), "connect");
    const int on = 1;
    checked(setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on), "setsockopt");
    return socket;
  }

  std::span<epoll_event> wait(std::span<epoll_event> events) {
    constexpr int kPatienceMilliseconds = 30000;
    constexpr int kProdMilliseconds = 3;
    const int step = prod_.empty() ? kPatienceMilliseconds : kProdMilliseconds;
    for (int waited = 0; waited < kPatienceMilliseconds; waited += step) {
      const int count = epoll_wait(poller_, events.data(), static_cast<int>(events.size()), step);
      if (count < 0 && errno == EINTR) return {};
      if (checked(count, "epoll_wait") > 0) return events.first(count);
      if (prod_.empty()) continue;
      checked(::send(prod_socket_, prod_.data(), prod_.size(), MSG_NOSIGNAL), "send");
      recv(prod_socket_, block_.data(), block_.size(), MSG_DONTWAIT);
    }
    throw std::runtime_error("no reply for 30 s");
  }

  static void flush(Connection& connection) {
    while (connection.sent < connection.output.size()) {
      const auto count = ::send(connection.socket, &connection.output[connection.sent],
                                connection.output.size() - connection.sent, MSG_NOSIGNAL);
      if (count < 0 && errno == EAGAIN) return;
      connection.sent += checked(count, "send");
    }
    connection.output.clear();
    connection.sent = 0;
  }

  // A short read has emptied the socket, so it takes no further call to find that out.
  void receive(Connection& connection) {
    auto& partial = connection.partial_reply;
    for (auto count = std::ssize(block_); count == std::ssize(block_);) {
      count = read(connection.socket, block_.data(), block_.size());
      if (count < 0 && errno == EAGAIN) return;
      if (checked(count, "read") == 0) throw std::runtime_error("a server closed the connection");
      const std::string_view input(block_.data(), count);
      if (partial.empty()) {
        partial = input.substr(connection.protocol->receive(input, connection.output));
      } else {
        partial += input;
        partial.erase(0, connection.protocol->receive(partial, connection.output));
      }
    }
  }

  int poller_ = checked(epoll_create1(0), "epoll_create1");
  std::vector<Connection> all_;
  std::vector<char> block_ = std::vector<char>(std::size_t{1} << 18U);
  std::size_t busy_ = 0;
  int prod_socket_ = -1;
  std::string prod_;
};

}  // namespace gyre::bench
