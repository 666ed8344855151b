#include <spdlog/sinks/ostream_sink.h>
#include <spdlog/spdlog.h>
#include <sys/resource.h>

#include <filesystem>
#include <list>
#include <sstream>
#include <thread>
#include <utility>
#include <zmq.hpp>

// Asio 1.74 needs <utility> first.
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/write.hpp>

#include "node/config/address.hpp"
#include "node/transport/pieces.hpp"
#include "node/transport/resolve.hpp"
#include "node/transport/zmq_network.hpp"
#include "ring/support/random.hpp"
#include "tests/catch.hpp"

namespace gyre {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using Clock = std::chrono::steady_clock;
using Frames = std::vector<std::string>;

constexpr std::size_t kMebibyte = std::size_t{1} << 20U;

PeerKeys make_keys() {
  std::array<char, 41> public_key{};
  std::array<char, 41> secret_key{};
  REQUIRE(zmq_curve_keypair(public_key.data(), secret_key.data()) == 0);
  return {public_key.data(), secret_key.data()};
}

Address free_address(const std::string& ip = "127.0.0.1") {
  asio::io_context io;
  const tcp::acceptor probe(io, {asio::ip::make_address(ip), 0});
  return {ip, static_cast<std::uint16_t>(probe.local_endpoint().port() - kPeerPortOffset)};
}

struct Node {
  explicit Node(asio::io_context& io, std::optional<PeerKeys> keys = {},
                Address at = free_address())
      : address(std::move(at)),
        network(io, address.host, address.peer_port(), std::move(keys),
                [this](std::string_view frame) { received.emplace_back(frame); }) {}

  void send(const Address& to, std::string frame, Lane lane = Lane::small) {
    network.send(to.text(), lane, std::move(frame));
  }

  Address address;
  Frames received;
  ZmqNetwork network;
};

// An event loop, and the log of whatever runs on it.
class Loop {
 public:
  Loop() {
    spdlog::set_default_logger(std::make_shared<spdlog::logger>(
        "test", std::make_shared<spdlog::sinks::ostream_sink_st>(log_)));
  }
  ~Loop() { spdlog::set_default_logger(previous_); }

  bool run_until(const std::function<bool()>& done) {
    const auto deadline = Clock::now() + 10s;
    while (!done()) {
      if (Clock::now() > deadline) return false;
      io.run_for(2ms);
    }
    return true;
  }

  // Sends again and again, as the protocols do.
  bool gets_through(Node& from, Node& to, const std::string& frame) {
    return run_until([&] {
      from.send(to.address, frame);
      return !to.received.empty() && to.received.back() == frame;
    });
  }

  std::size_t logged(std::string_view text) const {
    std::istringstream lines(log_.str());
    std::size_t count = 0;
    for (std::string line; std::getline(lines, line);) {
      if (line.find(text) != std::string::npos) ++count;
    }
    return count;
  }

  asio::io_context io;

 private:
  std::ostringstream log_;
  std::shared_ptr<spdlog::logger> previous_ = spdlog::default_logger();
};

std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const std::runtime_error& error) {
    return error.what();
  }
  return "no error";
}

std::ptrdiff_t open_files() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

TEST_CASE_METHOD(Loop, "frames sent before the first connection arrive whole, on both lanes") {
  const auto keys = GENERATE(false, true) ? std::optional(make_keys()) : std::nullopt;
  Node a(io, keys);
  Node b(io, keys);
  const Frames frames{"one", "", std::string("t\0o", 3), std::string(100'000, 'x')};
  for (const std::string& frame : frames) a.send(b.address, frame);
  b.send(a.address, std::string(40 * kMebibyte, 'y'), Lane::bulk);

  REQUIRE(run_until([&] { return b.received.size() == frames.size() && !a.received.empty(); }));
  CHECK((b.received == frames));
  CHECK((a.received == Frames{std::string(40 * kMebibyte, 'y')}));
  CHECK(logged("warning") == 0);
}

TEST_CASE_METHOD(Loop, "a node reaches itself by name, but not from within send") {
  Node a(io);
  a.send({"localhost", a.address.port}, "hello");
  CHECK(a.received.empty());
  CHECK(run_until([&] { return a.received == Frames{"hello"}; }));
}

TEST_CASE_METHOD(Loop, "a node can listen on a port that an outgoing link happens to hold") {
  Node a(io);
  const Address target = free_address();
  tcp::acceptor peer(io, {asio::ip::make_address(target.host), target.peer_port()});
  a.send(target, "hello");
  const tcp::socket link = peer.accept();
  const auto port = static_cast<std::uint16_t>(link.remote_endpoint().port() - kPeerPortOffset);
  CHECK(error_of([&] { const Node b(io, {}, {target.host, port}); }) == "no error");
}

TEST_CASE_METHOD(Loop, "IPv6 works") {
  if (error_of([] { free_address("::1"); }) != "no error") {
    WARN("this machine has no IPv6 loopback");
    return;
  }
  Node a(io);
  Node b(io, {}, free_address("::1"));
  CHECK(gets_through(a, b, "there"));
  CHECK(gets_through(b, a, "and back"));
}

TEST_CASE_METHOD(Loop, "a restarted peer is soon reached, and gets nothing stale") {
  Node a(io);
  const Address address = free_address();
  if (GENERATE(false, true)) {
    Node earlier_run(io, {}, address);
    REQUIRE(gets_through(a, earlier_run, "hello"));
  }
  for (int i = 0; i < 20; ++i) {
    a.send(address, "stale");
    io.run_for(5ms);
  }
  const auto restarted = Clock::now();
  Node b(io, {}, address);
  REQUIRE(gets_through(a, b, "fresh"));
  CHECK(Clock::now() - restarted < 1s);
  CHECK(std::ranges::count(b.received, "stale") == 0);
}

TEST_CASE_METHOD(Loop, "the bytes queued for a peer that does not read are bounded") {
  Node a(io);
  Node b(io);
  REQUIRE(gets_through(a, b, "hello"));

  // The loop does not run, so b takes only what fits its own queue and TCP's buffers.
  constexpr std::size_t kSent = 400;
  for (std::size_t i = 0; i < kSent; ++i) a.send(b.address, std::string(kMebibyte, 'x'));
  REQUIRE(gets_through(a, b, "after the thaw"));
  const auto arrived = std::ranges::count(b.received, kMebibyte, &std::string::size);
  CHECK(arrived >= 32);
  CHECK(arrived < 90);
}

TEST_CASE_METHOD(Loop, "what a busy node takes in is bounded in bytes, however large the frames") {
  Node a(io);
  Node b(io);
  REQUIRE(gets_through(a, b, "hello"));

  // The pauses would let ZeroMQ move every frame to b's queue, which the loop does not empty.
  for (int i = 0; i < 20; ++i) {
    a.send(b.address, std::string(16 * kMebibyte, 'x'));
    std::this_thread::sleep_for(30ms);
  }
  REQUIRE(gets_through(a, b, "after the thaw"));
  const auto arrived = std::ranges::count(b.received, 16 * kMebibyte, &std::string::size);
  CHECK(arrived >= 2);
  CHECK(arrived <= 8);
}

TEST_CASE_METHOD(Loop, "the bytes queued for all stalled peers together are bounded") {
  Node a(io);
  std::list<Node> stalled;
  for (int i = 0; i < 4; ++i) {
    Node& peer = stalled.emplace_back(io);
    a.send(peer.address, "hello", Lane::bulk);
    REQUIRE(run_until([&] { return !peer.received.empty(); }));
  }
  for (const Node& peer : stalled) {
    for (int i = 0; i < 16; ++i) a.send(peer.address, std::string(16 * kMebibyte, 'x'), Lane::bulk);
  }
  std::ptrdiff_t arrived = 0;
  for (Node& peer : stalled) {
    REQUIRE(run_until([&] {
      a.send(peer.address, "end", Lane::bulk);
      return peer.received.back() == "end";
    }));
    const auto frames = std::ranges::count(peer.received, 16 * kMebibyte, &std::string::size);
    CHECK(frames >= 1);
    arrived += frames;
  }
  CHECK(arrived < 48);
}

TEST_CASE("pieces make a frame only when all of it comes, in order and within the limit") {
  constexpr std::uint32_t kSize = kPieceBytes + 1;
  const std::string start(kPieceBytes, 's');
  PieceJoiner joiner(std::size_t{2} * kSize);
  const auto add = [&](std::uint64_t link, std::uint32_t frame, std::uint32_t offset,
                       std::string_view piece) {
    PieceHeader header;
    header.link = link;
    header.frame = frame;
    header.frame_bytes = kSize;
    header.offset = offset;
    return joiner.add({reinterpret_cast<const char*>(&header), sizeof header}, piece, {});
  };
  for (const std::uint64_t link : {1, 2, 3}) CHECK_FALSE(add(link, 1, 0, start));
  CHECK_FALSE(add(3, 1, kPieceBytes, "3"));
  CHECK((add(2, 1, kPieceBytes, "2") == start + "2"));

  SECTION("a piece of another frame") {
    CHECK_FALSE(add(1, 2, kPieceBytes, "1"));
  }
  SECTION("a gap") {
    CHECK_FALSE(add(1, 1, kPieceBytes + 1, "1"));
  }
  SECTION("too much") {
    CHECK_FALSE(add(1, 1, kPieceBytes, "11"));
  }
  SECTION("a silent sender") {
    joiner.expire(Clock::time_point{} + 6s);
  }
  CHECK_FALSE(add(1, 1, kPieceBytes, "1"));
  CHECK_FALSE(joiner.add("short", start, {}));
  for (const std::uint64_t link : {4, 5}) CHECK_FALSE(add(link, 1, 0, start));
  for (const std::uint64_t link : {4, 5}) CHECK(add(link, 1, kPieceBytes, "!"));
}

TEST_CASE_METHOD(Loop, "a flood of frames leaves turns for other work") {
  Node a(io);
  const Address address = free_address();
  int frames = 0;
  int frames_before_other_work = 0;
  // Each frame takes long enough for the queue to be refilled.
  const ZmqNetwork slow(io, address.host, address.peer_port(), {}, [&](std::string_view) {
    if (++frames == 2) asio::post(io, [&] { frames_before_other_work = frames; });
    for (const auto until = Clock::now() + 200us; Clock::now() < until;) {
    }
  });
  a.send(address, "hello");
  REQUIRE(run_until([&] { return frames == 1; }));
  for (int i = 0; i < 1000; ++i) a.send(address, "flood");
  REQUIRE(run_until([&] { return frames == 1001; }));
  CHECK(frames_before_other_work < 100);
}

TEST_CASE_METHOD(Loop, "differing secrets are logged once on both sides, and can be mended") {
  const std::optional<PeerKeys> keys = make_keys();
  const int variant = GENERATE(0, 1, 2);
  CAPTURE(variant);
  const auto sender_keys = variant == 0 ? std::nullopt : keys;
  const auto wrong_keys = variant == 1 ? std::nullopt : std::optional(make_keys());

  Node a(io, sender_keys);
  const Address address = free_address();
  {
    Node b(io, wrong_keys, address);
    REQUIRE(run_until([&] {
      a.send(address, "secret");
      return logged("handshake with the peer") > 0 && logged("on the peer port") > 0;
    }));
    io.run_for(250ms);
    CHECK(logged("--secrets") == 2);
    CHECK(b.received.empty());
  }
  Node mended(io, sender_keys, address);
  CHECK(gets_through(a, mended, "hello"));
}

TEST_CASE_METHOD(Loop, "knowing only the public key admits nobody") {
  const PeerKeys keys = make_keys();
  const PeerKeys other = make_keys();
  Node b(io, keys);
  zmq::context_t context;
  zmq::socket_t client(context, zmq::socket_type::push);
  client.set(zmq::sockopt::linger, 0);
  client.set(zmq::sockopt::curve_serverkey, keys.public_key);
  client.set(zmq::sockopt::curve_publickey, other.public_key);
  client.set(zmq::sockopt::curve_secretkey, other.secret_key);
  client.connect("tcp://127.0.0.1:" + std::to_string(b.address.peer_port()));
  REQUIRE(client.send(zmq::str_buffer("hello"), zmq::send_flags::dontwait));

  CHECK(run_until([&] { return logged("on the peer port") == 1; }));
  CHECK(b.received.empty());
}

TEST_CASE_METHOD(Loop, "garbage on the port delivers nothing and stops nothing") {
  const auto keys = GENERATE(false, true) ? std::optional(make_keys()) : std::nullopt;
  Node a(io, keys);
  Node b(io, keys);
  std::string greeting =
      std::string("\xff\0\0\0\0\0\0\0\0\x7f\3\1", 12) + (keys ? "CURVE" : "NULL");
  greeting.resize(64);

  Random random(1);
  for (int i = 0; i < 60; ++i) {
    std::string bytes = Frames{"", "GET / HTTP/1.1\r\n\r\n", greeting}[i % 3];
    for (auto left = random.below(3000); left > 0; --left) {
      bytes += static_cast<char>(random.next());
    }
    tcp::socket socket(io);
    socket.connect({asio::ip::make_address(b.address.host), b.address.peer_port()});
    asio::write(socket, asio::buffer(bytes));
    io.run_for(2ms);
  }
  REQUIRE(gets_through(a, b, "hello"));
  CHECK(std::ranges::count(b.received, "hello") == std::ssize(b.received));
}

TEST_CASE_METHOD(Loop, "without secrets nothing leaves loopback") {
  Node a(io);
  // The wildcard is no loopback address, though connecting to it would reach this very node.
  a.send({"0.0.0.0", a.address.port}, "hello");
  io.run_for(100ms);
  CHECK(logged("not on loopback") == 1);
  CHECK(a.received.empty());
  CHECK(error_of([&] {
          const Node open(io, {}, {"0.0.0.0", a.address.port});
        }).find("--secrets") != std::string::npos);
}

TEST_CASE_METHOD(Loop, "a malformed address is logged as text") {
  Node a(io);
  a.network.send("\x1b[2J\n:x", Lane::small, "hello");
  a.network.send("", Lane::small, "hello");
  CHECK(logged("is not HOST:PORT") == 1);
  CHECK(logged("\x1b") == 0);
}

TEST_CASE_METHOD(Loop, "links that are used up make room for new ones") {
  Node b(io);
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  const rlimit few{100, files.rlim_max};
  setrlimit(RLIMIT_NOFILE, &few);
  Node a(io);
  setrlimit(RLIMIT_NOFILE, &files);

  // Each spelling of the name is a link of its own.
  const auto before = open_files();
  for (unsigned i = 0; i < 60; ++i) {
    std::string name = "localhost";
    for (unsigned bit = 0; bit < 6; ++bit) {
      if (((i >> bit) & 1U) != 0) name[bit] = static_cast<char>(std::toupper(name[bit]));
    }
    a.send({name, b.address.port}, "hello");
    REQUIRE(run_until([&] { return b.received.size() == i + 1; }));
  }
  CHECK(open_files() - before < 80);
}

TEST_CASE_METHOD(Loop, "a port in use is named with the remedy") {
  const Node a(io);
  const std::string error = error_of([&] { const Node twin(io, {}, a.address); });
  CHECK(error.find(std::to_string(a.address.peer_port())) != std::string::npos);
  CHECK(error.find("another port") != std::string::npos);
}

TEST_CASE("hosts resolve to IPv4 first") {
  CHECK(resolve_host("localhost").ip == "127.0.0.1");
  CHECK(resolve_host("localhost").loopback);
  CHECK(resolve_host("::1").loopback);
  CHECK(resolve_host("::").wildcard);
  CHECK_FALSE(resolve_host("0.0.0.0").loopback);
}

}  // namespace
}  // namespace gyre
