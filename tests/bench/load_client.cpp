// Drives RESP servers on loopback from one thread, and checks every reply. Prints operations a
// second, the p50 and p99 of a whole pipeline in milliseconds, and the number of errors.
//
// Requests and replies are handled in place: the client shares its cores with the servers, and a
// general client library's allocation per reply would cap the faster of them.

#include <absl/flags/flag.h>
#include <absl/flags/parse.h>
#include <arpa/inet.h>
#include <fcntl.h>
#include <fmt/compile.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <csignal>
#include <cstring>
#include <span>
#include <system_error>

#include "ring/support/random.hpp"

ABSL_FLAG(std::vector<std::string>, ports, {}, "Loopback ports to spread the connections over");
ABSL_FLAG(std::string, workload, "get", "get, set or mixed on random keys; fill sets each once");
ABSL_FLAG(std::string, waitaof, "never", "Send WAITAOF 1 1 0: never, per write or per pipeline");
ABSL_FLAG(unsigned, connections, 50, "Connections in all");
ABSL_FLAG(unsigned, pipeline, 1, "Operations that a connection sends before it waits");
ABSL_FLAG(unsigned, seconds, 5, "How long all but fill run, unless SIGTERM ends them");
ABSL_FLAG(unsigned, keys, 1000000, "Number of keys");
ABSL_FLAG(unsigned, value_size, 100, "Bytes in a value, at least 16");

namespace gyre {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kSilenceMilliseconds = 30000;
constexpr std::size_t kSaltSize = sizeof(std::uint64_t);

volatile std::sig_atomic_t told_to_stop = 0;

struct Settings {
  std::vector<std::string> ports = absl::GetFlag(FLAGS_ports);
  bool reads = absl::GetFlag(FLAGS_workload) == "get";
  bool mixes = absl::GetFlag(FLAGS_workload) == "mixed";
  bool fills = absl::GetFlag(FLAGS_workload) == "fill";
  bool waits_per_write = absl::GetFlag(FLAGS_waitaof) == "write";
  bool waits_per_pipeline = absl::GetFlag(FLAGS_waitaof) == "pipeline";
  unsigned connections = absl::GetFlag(FLAGS_connections);
  unsigned pipeline = absl::GetFlag(FLAGS_pipeline);
  std::chrono::seconds length{absl::GetFlag(FLAGS_seconds)};
  unsigned keys = absl::GetFlag(FLAGS_keys);
  unsigned value_size = absl::GetFlag(FLAGS_value_size);
};

struct Expected {
  enum class Kind { ok, value, durable } kind;
  std::uint64_t key = 0;
};

struct Client {
  int socket = -1;
  std::string requests;
  std::size_t sent = 0;
  std::string replies;
  std::vector<Expected> expected;
  std::size_t answered = 0;
  Clock::time_point started;
};

template <typename Result>
Result checked(Result result, const char* action) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), action);
  return result;
}

// A value is a salt, then noise that follows from it and the key. So every SET changes the value,
// nothing compresses, and any GET can be checked.
void make_value(std::uint64_t key, std::uint64_t salt, std::string& value) {
  std::array<std::uint64_t, 2> state{key, salt};
  for (std::size_t at = 0; at < value.size(); at += kSaltSize) {
    std::memcpy(&value[at], &state[1], std::min(kSaltSize, value.size() - at));
    state[1] = XXH3_64bits(state.data(), sizeof state);
  }
}

// The length of the whole reply at the start of `input`, or 0 if it has not all arrived.
std::size_t reply_length(std::string_view input) {
  const auto newline = input.find('\n');
  if (newline == std::string_view::npos) return 0;
  std::size_t length = newline + 1;
  std::size_t count = 0;
  if (newline == 0 || std::from_chars(&input[1], &input[newline], count).ec != std::errc{}) {
    return length;
  }
  if (input.front() == '$') return length + count + 2 <= input.size() ? length + count + 2 : 0;
  for (; input.front() == '*' && count > 0; --count) {
    const auto item = reply_length(input.substr(length));
    if (item == 0) return 0;
    length += item;
  }
  return length;
}

class Load {
 public:
  Load() : clients_(settings_.connections), value_(settings_.value_size, '\0') {
    if (settings_.ports.empty() || settings_.keys == 0 || settings_.pipeline == 0 ||
        settings_.connections == 0 || settings_.value_size < 2 * kSaltSize) {
      throw std::invalid_argument("needs ports, positive counts and values of at least 16 bytes");
    }
    for (std::size_t i = 0; i < clients_.size(); ++i) {
      connect_client(clients_[i], std::stoi(settings_.ports[i % settings_.ports.size()]));
    }
  }

  void run() {
    const auto start = Clock::now();
    deadline_ = start + settings_.length;
    if (!settings_.fills) std::signal(SIGTERM, [](int) { told_to_stop = 1; });
    for (auto& client : clients_) begin_pipeline(client);
    std::vector<epoll_event> events(clients_.size());
    while (busy_ > 0) {
      const int count =
          epoll_wait(poller_, events.data(), static_cast<int>(events.size()), kSilenceMilliseconds);
      if (count < 0 && errno == EINTR) continue;
      if (checked(count, "epoll_wait") == 0) throw std::runtime_error("no reply for 30 s");
      for (const auto& event : std::span(events).first(count)) {
        auto& client = *static_cast<Client*>(event.data.ptr);
        send_requests(client);
        if ((event.events & EPOLLIN) != 0) receive_replies(client);
      }
    }
    const std::chrono::duration<double> elapsed = Clock::now() - start;
    std::ranges::sort(latencies_);
    fmt::print("{:.0f} {:.3f} {:.3f} {}\n", static_cast<double>(operations_) / elapsed.count(),
               percentile(50), percentile(99), errors_);
  }

 private:
  void connect_client(Client& client, int port) const {
    client.socket = checked(socket(AF_INET, SOCK_STREAM, 0), "socket");
    const sockaddr_in server{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    checked(connect(client.socket, reinterpret_cast<const sockaddr*>(&server), sizeof server),
            "connect");
    const int on = 1;
    setsockopt(client.socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    fcntl(client.socket, F_SETFL, O_NONBLOCK);
    epoll_event event{EPOLLIN | EPOLLOUT | EPOLLET, {&client}};
    checked(epoll_ctl(poller_, EPOLL_CTL_ADD, client.socket, &event), "epoll_ctl");
  }

  void begin_pipeline(Client& client) {
    const std::uint64_t count =
        settings_.fills ? std::min<std::uint64_t>(settings_.pipeline, settings_.keys - operations_)
                        : (Clock::now() < deadline_ && told_to_stop == 0 ? settings_.pipeline : 0);
    client.requests.clear();
    client.expected.clear();
    client.sent = client.answered = 0;
    if (count == 0) return;
    for (std::uint64_t i = 0; i < count; ++i, ++operations_) {
      add_operation(client, settings_.fills ? operations_ : random_.below(settings_.keys));
      if (settings_.waits_per_write) add_wait(client);
    }
    if (settings_.waits_per_pipeline) add_wait(client);
    ++busy_;
    client.started = Clock::now();
    send_requests(client);
  }

  void add_operation(Client& client, std::uint64_t key) {
    const bool reads = settings_.reads || (settings_.mixes && random_.chance(0.5));
    std::array<char, 32> name{};
    client.requests += reads ? "*2\r\n$3\r\nGET\r\n" : "*3\r\n$3\r\nSET\r\n";
    client.requests.append(name.data(),
                           fmt::format_to(name.data(), FMT_COMPILE("$14\r\nkey:{:010}\r\n"), key));
    client.expected.push_back({reads ? Expected::Kind::value : Expected::Kind::ok, key});
    if (reads) return;
    make_value(key, random_.next(), value_);
    client.requests.append(value_header_).append(value_).append("\r\n");
  }

  static void add_wait(Client& client) {
    client.requests += "*4\r\n$7\r\nWAITAOF\r\n$1\r\n1\r\n$1\r\n1\r\n$1\r\n0\r\n";
    client.expected.push_back({Expected::Kind::durable});
  }

  static void send_requests(Client& client) {
    while (client.sent < client.requests.size()) {
      const auto count = send(client.socket, &client.requests[client.sent],
                              client.requests.size() - client.sent, MSG_NOSIGNAL);
      if (count < 0 && errno == EAGAIN) return;
      client.sent += checked(count, "send");
    }
  }

  void receive_replies(Client& client) {
    for (auto count = std::ssize(block_); count == std::ssize(block_);) {
      count = read(client.socket, block_.data(), block_.size());
      if (count < 0 && errno == EAGAIN) break;
      if (count == 0) throw std::runtime_error("a server closed the connection");
      client.replies.append(block_.data(), checked(count, "read"));
    }
    std::string_view rest = client.replies;
    while (const auto length = reply_length(rest)) {
      const auto reply = rest.substr(0, length);
      if (!is_right(client.expected.at(client.answered++), reply) && errors_++ == 0) {
        fmt::print(stderr, "First wrong reply: {:?}\n", reply.substr(0, 200));
      }
      rest.remove_prefix(length);
    }
    client.replies.erase(0, client.replies.size() - rest.size());
    if (client.expected.empty() || client.answered < client.expected.size()) return;
    latencies_.push_back(Clock::now() - client.started);
    --busy_;
    begin_pipeline(client);
  }

  bool is_right(const Expected& expected, std::string_view reply) {
    if (expected.kind == Expected::Kind::ok) return reply == "+OK\r\n";
    if (expected.kind == Expected::Kind::durable) {
      return reply == "*2\r\n:1\r\n:1\r\n" || reply == "*2\r\n:1\r\n:2\r\n";
    }
    if (!reply.starts_with(value_header_)) return false;
    reply.remove_prefix(value_header_.size());
    std::uint64_t salt = 0;
    std::memcpy(&salt, reply.data(), kSaltSize);
    make_value(expected.key, salt, value_);
    return reply.starts_with(value_);
  }

  double percentile(std::size_t rank) const {
    const auto latency = latencies_.at(latencies_.size() * rank / 100);
    return std::chrono::duration<double, std::milli>(latency).count();
  }

  Settings settings_;
  std::vector<Client> clients_;
  std::string value_;
  std::string value_header_ = fmt::format("${}\r\n", settings_.value_size);
  std::vector<char> block_ = std::vector<char>(std::size_t{1} << 16U);
  int poller_ = checked(epoll_create1(0), "epoll_create1");
  Random random_{std::random_device{}()};
  Clock::time_point deadline_;
  std::vector<Clock::duration> latencies_;
  std::size_t busy_ = 0;
  std::uint64_t operations_ = 0;
  std::uint64_t errors_ = 0;
};

}  // namespace
}  // namespace gyre

int main(int argc, char** argv) {
  absl::ParseCommandLine(argc, argv);
  try {
    gyre::Load().run();
    return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "load_client: {}\n", error.what());
    return 1;
  }
}
