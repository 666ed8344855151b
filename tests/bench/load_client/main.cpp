// Drives Gyre, Valkey or etcd on loopback from one thread, and checks every reply.

#include <absl/flags/flag.h>
#include <absl/flags/parse.h>
#include <absl/flags/usage.h>
#include <absl/strings/numbers.h>
#include <fmt/format.h>

#include <csignal>
#include <fstream>

#include "tests/bench/load_client/data.hpp"
#include "tests/bench/load_client/measurement.hpp"

ABSL_FLAG(std::vector<std::string>, ports, {}, "Loopback ports to spread the connections over");
ABSL_FLAG(std::string, protocol, "resp", "resp, or etcd for its gRPC");
ABSL_FLAG(
    std::string, workload, "get",
    "get, set, mixed (the same as ycsb-a), ycsb-b, ycsb-c or ycsb-f on random keys; incr on "
    "one key; fill sets each key once, and gives etcd a transaction for each pipeline. hset, "
    "lpush, zadd and zfill "
    "do the like with members of --collections; after zfill, zscore reads one and znewest 50");
ABSL_FLAG(unsigned, collections, 1, "Among which the keys are divided as members");
ABSL_FLAG(std::string, distribution, "uniform", "Of the keys: uniform or zipfian");
ABSL_FLAG(std::string, waitaof, "never", "Send WAITAOF 1 1 0: never, per write or per pipeline");
ABSL_FLAG(std::string, password_file, "", "A file whose first line is sent with AUTH");
ABSL_FLAG(unsigned, connections, 50, "Connections in all");
ABSL_FLAG(unsigned, pipeline, 1, "Operations that a connection sends before it waits");
ABSL_FLAG(unsigned, seconds, 5, "How long all but fill run, unless SIGTERM ends them");
ABSL_FLAG(unsigned, keys, 1000000, "Number of keys");
ABSL_FLAG(unsigned, value_size, 100, "Bytes in a value, at least 16");

namespace gyre::bench {
namespace {

constexpr auto kUsage =
    "Prints one line: operations a second, p50, p99, errors, p99.9, the longest latency, the "
    "longest with a write, and operations in all. Latency is that of a whole pipeline, in ms.";

// Valkey's replicas report an fsync only when asked, or once a second. So when every client is in
// WAITAOF at once, all can stall. A WAIT that times out makes the primary ask again.
constexpr auto kAskReplicas = "WAIT 99 1\r\n";

using absl::GetFlag;
using Wait = RespSettings::Wait;
using Write = Mix::Write;

volatile std::sig_atomic_t told_to_stop = 0;

void require(bool holds, const std::string& complaint) {
  if (!holds) throw std::invalid_argument(complaint);
}

template <typename Value>
Value choice(const absl::Flag<std::string>& flag,
             std::initializer_list<std::pair<std::string_view, Value>> choices) {
  std::string names;
  for (const auto& [name, value] : choices) {
    if (name == GetFlag(flag)) return value;
    names += fmt::format(" {}", name);
  }
  throw std::invalid_argument(fmt::format("{:?} is none of:{}", GetFlag(flag), names));
}

Mix chosen_mix() {
  return choice<Mix>(FLAGS_workload, {{"get", {1}},
                                      {"set", {0}},
                                      {"mixed", {0.5}},
                                      {"ycsb-a", {0.5}},
                                      {"ycsb-b", {0.95}},
                                      {"ycsb-c", {1}},
                                      {"ycsb-f", {0.5, Write::set_after_get}},
                                      {"incr", {0, Write::increment}},
                                      {"hset", {.setter = Request::Kind::hset}},
                                      {"lpush", {.setter = Request::Kind::lpush}},
                                      {"zadd", {.setter = Request::Kind::zadd}},
                                      {"zfill", {0, Write::fill, Request::Kind::zadd}},
                                      {"zscore", {.reads = 1, .getter = Request::Kind::zscore}},
                                      {"znewest", {.reads = 1, .getter = Request::Kind::znewest}},
                                      {"fill", {0, Write::fill}}});
}

std::string chosen_password() {
  const auto path = GetFlag(FLAGS_password_file);
  if (path.empty()) return {};
  std::ifstream file(path);
  std::string password;
  std::getline(file, password);
  require(!password.empty(), fmt::format("cannot read a password from {:?}", path));
  return password;
}

void ask(Connections& connections, std::size_t number, Request::Kind kind) {
  connections.send(number, std::array{Request{kind}});
  connections.run([](std::size_t) {});
}

Connections open_connections(Mix mix, Tally& tally) {
  const RespSettings resp{GetFlag(FLAGS_value_size),
                          choice<Wait>(FLAGS_waitaof, {{"never", Wait::never},
                                                       {"write", Wait::per_write},
                                                       {"pipeline", Wait::per_pipeline}}),
                          chosen_password(), GetFlag(FLAGS_collections), GetFlag(FLAGS_keys)};
  const EtcdSettings etcd{resp.value_size, mix.write == Write::fill};
  const bool is_etcd = choice<bool>(FLAGS_protocol, {{"resp", false}, {"etcd", true}});
  require(!is_etcd || (mix.write != Write::increment && mix.setter == Request::Kind::set &&
                       mix.getter == Request::Kind::get && resp.wait == Wait::never &&
                       resp.password.empty()),
          "etcd takes no incr, collections, --waitaof or --password_file");

  const auto ports = GetFlag(FLAGS_ports);
  require(!ports.empty(), "--ports is required");
  Connections connections;
  for (std::size_t number = 0; number < GetFlag(FLAGS_connections); ++number) {
    const auto& text = ports[number % ports.size()];
    unsigned port = 0;
    require(absl::SimpleAtoi(text, &port) && port <= UINT16_MAX,
            fmt::format("{:?} is not a port", text));
    connections.open(port, is_etcd ? make_etcd(etcd, tally) : make_resp(resp, tally));
    if (number == 0 && resp.wait != Wait::never) connections.prod_in_silence(port, kAskReplicas);
    if (resp.password.empty()) continue;
    ask(connections, number, Request::Kind::authenticate);
    require(tally.errors == 0, fmt::format("AUTH was answered with {:?}", tally.first_error));
  }
  return connections;
}

void print(const Figures& figures, const Tally& tally) {
  using Milliseconds = std::chrono::duration<double, std::milli>;
  const auto& latencies = figures.latencies;
  const auto per_mille = [&](std::size_t rank) {
    return Milliseconds(latencies.at(latencies.size() * rank / 1000)).count();
  };
  if (tally.errors > 0) fmt::print(stderr, "First wrong reply: {:?}\n", tally.first_error);
  fmt::print("{:.0f} {:.3f} {:.3f} {} {:.3f} {:.3f} {:.3f} {}\n", figures.operations_per_second,
             per_mille(500), per_mille(990), tally.errors, per_mille(999),
             Milliseconds(latencies.back()).count(), Milliseconds(figures.longest_write).count(),
             figures.operations);
}

void run() {
  require(GetFlag(FLAGS_keys) > 0 && GetFlag(FLAGS_pipeline) > 0 && GetFlag(FLAGS_connections) > 0,
          "--keys, --pipeline and --connections must be positive");
  require(GetFlag(FLAGS_collections) > 0 && GetFlag(FLAGS_keys) % GetFlag(FLAGS_collections) == 0,
          "--collections must divide --keys");
  require(GetFlag(FLAGS_value_size) >= kLeastValueSize, "--value_size must be at least 16");
  const auto mix = chosen_mix();
  const auto skew = choice<std::optional<Zipfian>>(
      FLAGS_distribution, {{"uniform", std::nullopt}, {"zipfian", Zipfian()}});
  Workload workload(mix, GetFlag(FLAGS_keys), skew, std::random_device{}());
  Tally tally;
  auto connections = open_connections(mix, tally);

  const bool fills = mix.write == Write::fill;
  const std::chrono::seconds length(GetFlag(FLAGS_seconds));
  const auto has_ended = [=](Clock::duration elapsed) {
    return !fills && (elapsed >= length || told_to_stop != 0);
  };
  if (!fills) std::signal(SIGTERM, [](int) { told_to_stop = 1; });

  if (mix.write == Write::increment) ask(connections, 0, Request::Kind::reset_counter);
  const auto figures = Measurement(connections, workload, GetFlag(FLAGS_pipeline), has_ended).run();
  if (mix.write == Write::increment) ask(connections, 0, Request::Kind::read_counter);
  print(figures, tally);
}

}  // namespace
}  // namespace gyre::bench

int main(int argc, char** argv) {
  absl::SetProgramUsageMessage(gyre::bench::kUsage);
  absl::ParseCommandLine(argc, argv);
  try {
    gyre::bench::run();
    return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "load_client: {}\n", error.what());
    return 1;
  }
}
