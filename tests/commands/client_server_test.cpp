#include "node/clients/client_server.hpp"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <list>
#include <stdexcept>
#include <utility>

// Asio 1.74 needs <utility> before it.
#include <boost/asio/io_context.hpp>

#include "node/resp/request.hpp"
#include "tests/catch.hpp"
#include "tests/commands/test_client.hpp"
#include "tests/file_limit.hpp"

namespace gyre {
namespace {

// A client socket that never blocks, so that one thread can play both ends.
class Peer {
 public:
  explicit Peer(std::uint16_t port) : fd_(socket(AF_INET, SOCK_STREAM, 0)) {
    const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    REQUIRE(connect(fd_, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0);
  }
  Peer(const Peer&) = delete;
  ~Peer() { close(fd_); }

  void half_close() const { shutdown(fd_, SHUT_WR); }

  void transfer() {
    const auto sent = send(fd_, unsent.data(), unsent.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0 && errno != EAGAIN) reset = true;
    if (sent > 0) unsent.erase(0, static_cast<std::size_t>(sent));
    if (!reads) return;
    std::array<char, 64 * kKiB> buffer;
    const auto size = recv(fd_, buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (size > 0) received.append(buffer.data(), static_cast<std::size_t>(size));
    if (size == 0) closed = true;
    if (size < 0 && errno != EAGAIN) reset = true;
  }

  std::string unsent;
  std::string received;
  bool reads = true;
  bool closed = false;
  bool reset = false;

 private:
  int fd_;
};

struct Node {
  explicit Node(const ClientSettings& settings = {})
      : server(io, "127.0.0.1", 0, {{io, backend}}, std::nullopt, settings) {}

  template <typename Condition>
  void run_until(Peer& peer, Condition done) {
    const auto deadline = std::chrono::steady_clock::now() + 20s;
    while (!done()) {
      if (std::chrono::steady_clock::now() > deadline) FAIL("the awaited state never came");
      peer.transfer();
      io.restart();
      io.run_one_for(100us);
      if (!backend_stalled) backend.finish_all();
    }
  }

  std::string ping(Peer& peer) {
    peer.unsent = "PING\r\n";
    run_until(peer, [&] { return peer.received.ends_with('\n'); });
    return std::exchange(peer.received, {});
  }

  boost::asio::io_context io;
  MemoryBackend backend;
  bool backend_stalled = false;
  ClientServer server;
};

TEST_CASE("a client that half-closes gets replies larger than the socket's buffers") {
  Node node;
  Peer peer(node.server.port());
  const std::string value = pattern(3 * kMiB);
  peer.unsent = encode({"SET", "k", value}) + repeat("GET k\r\n", 5);
  peer.reads = false;
  node.run_until(peer, [&] { return peer.unsent.empty(); });
  peer.half_close();
  node.run_until(peer, [&] { return node.backend.result_bytes > 5 * value.size(); });
  peer.reads = true;
  node.run_until(peer, [&] { return peer.closed; });
  CHECK((peer.received == "+OK\r\n" + repeat(bulk(value), 5)));
}

TEST_CASE("a limit's error reaches a client that goes on sending") {
  Node node;
  Peer peer(node.server.port());
  peer.unsent = "*1\r\n$99999999\r\n" + std::string(16 * kMiB, 'v');
  peer.reads = false;
  node.run_until(peer, [&] { return peer.unsent.empty(); });
  peer.reads = true;
  node.run_until(peer, [&] { return peer.closed; });
  CHECK(peer.received.ends_with("the limit for a value is 64 MiB\r\n"));
}

TEST_CASE("one turn of the loop takes all the clients that wait") {
  Node node;
  std::list<Peer> peers;
  for (int i = 0; i < 100; ++i) peers.emplace_back(node.server.port());
  peers.back().unsent = "PING\r\n";
  for (int turn = 0; turn < 10; ++turn) {
    peers.back().transfer();
    node.io.run_one_for(10ms);
  }
  CHECK(peers.back().received == "+PONG\r\n");
}

TEST_CASE("a port in use is reported with a remedy") {
  Node node;
  std::string message;
  try {
    const ClientServer second(node.io, "127.0.0.1", node.server.port(), {{node.io, node.backend}},
                              {});
  } catch (const std::runtime_error& error) {
    message = error.what();
  }
  CHECK(message.find("127.0.0.1:" + std::to_string(node.server.port())) != std::string::npos);
  CHECK(message.ends_with("choose another with --listen"));
}

TEST_CASE("a connection past the limit is told so") {
  std::optional<Node> node;
  {
    const FileLimit limit(64);
    node.emplace();
  }
  std::list<Peer> peers;
  for (int i = 0; i < 48; ++i) {
    REQUIRE(node->ping(peers.emplace_back(node->server.port())) == "+PONG\r\n");
  }
  Peer extra(node->server.port());
  CHECK(node->ping(extra) == "-ERR max number of clients reached: the limit is 48\r\n");

  peers.pop_back();
  CHECK(node->ping(peers.front()) == "+PONG\r\n");
  CHECK(node->ping(peers.emplace_back(node->server.port())) == "+PONG\r\n");
}

TEST_CASE("without descriptors the server waits, and then accepts again") {
  Node node;
  Peer peer(node.server.port());
  std::size_t handlers_run = 0;
  {
    const FileLimit limit(0);
    handlers_run = node.io.run_for(100ms);
  }
  CHECK(handlers_run < 20);
  CHECK(node.ping(peer) == "+PONG\r\n");
}

TEST_CASE("a drain sends the replies in flight, and does not wait for idle clients") {
  Node node;
  Peer idle(node.server.port());
  Peer busy(node.server.port());
  node.backend_stalled = true;
  busy.unsent = "INCR n\r\nINCR n\r\n";
  node.run_until(busy, [&] { return node.backend.pending() == 2; });

  bool drained = false;
  node.server.drain([&] { drained = true; });
  node.run_until(idle, [&] { return idle.closed; });
  CHECK_FALSE(drained);
  busy.unsent = "INCR n\r\n";
  node.backend_stalled = false;
  const auto start = std::chrono::steady_clock::now();
  node.run_until(busy, [&] { return drained && busy.closed; });
  CHECK(std::chrono::steady_clock::now() - start < 4s);
  CHECK(busy.received == ":1\r\n:2\r\n");
}

TEST_CASE("a drain answers every started command of a client that writes all before it reads") {
  Node node;
  Peer peer(node.server.port());
  const std::string value = pattern(2 * kMiB);
  peer.reads = false;
  peer.unsent = encode({"SET", "k", value}) + repeat("GET k\r\nINCR n\r\n", 5);
  node.run_until(peer, [&] { return node.backend.result_bytes > 5 * value.size(); });
  node.backend_stalled = true;
  peer.unsent = repeat("INCR n\r\n", 2 * kMiB);
  node.run_until(peer, [&] { return node.backend.pending() > 1000; });

  bool drained = false;
  node.server.drain([&] { drained = true; });
  node.io.poll();
  node.backend_stalled = false;
  node.run_until(peer, [&] { return peer.unsent.empty(); });
  peer.reads = true;
  node.run_until(peer, [&] { return drained && peer.closed; });

  CHECK_FALSE(peer.reset);
  CHECK(peer.received.size() > 5 * value.size());
  const std::string& counter = node.backend.partition("n").value.value_or("");
  CHECK(peer.received.ends_with(":" + counter.substr(counter.size() - 4) + "\r\n"));
}

TEST_CASE("a stalled client is disconnected when another needs its memory") {
  Node node({.budget_unit = kKiB, .review_interval = 100ms});
  Peer hog(node.server.port());
  const std::string value = pattern(4 * kMiB);
  hog.reads = false;
  hog.unsent = encode({"SET", "k", value}) + "PING\r\nGET k\r\nGET k\r\n";
  node.run_until(hog, [&] { return node.backend.result_bytes > value.size(); });

  Peer other(node.server.port());
  other.unsent = "GET k\r\nPING\r\n";
  node.run_until(other, [&] { return other.received.ends_with("+PONG\r\n"); });
  hog.reads = true;
  node.run_until(hog, [&] { return hog.closed; });
  CHECK(hog.received.starts_with("+OK\r\n+PONG\r\n$"));
  CHECK(hog.received.size() < value.size());
}

TEST_CASE("a drain ends even if a command never does") {
  Node node({.drain_time = 100ms});
  Peer peer(node.server.port());
  peer.unsent = "GYRE.ADMIN status\r\n";
  node.run_until(peer, [&] { return !node.backend.admin_words.empty(); });
  bool drained = false;
  node.server.drain([&] { drained = true; });
  node.run_until(peer, [&] { return drained; });
}

}  // namespace
}  // namespace gyre
