#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <future>
#include <thread>

#include "ring/support/random.hpp"
#include "ring/support/time.hpp"
#include "tests/catch.hpp"
#include "tests/noise.hpp"
#include "tests/process/cluster.hpp"
#include "tests/process/crowd.hpp"

namespace gyre {
namespace {

constexpr std::size_t kMebibyte = std::size_t{1} << 20U;

// Ends a run before it can harm the machine.
constexpr double kRunawayMebibytes = 4096;

std::string noise(std::size_t bytes) {
  Random random(bytes);
  return gyre::noise(random, bytes);
}

std::string sets(std::size_t keys, std::size_t value_bytes) {
  const std::string value = noise(value_bytes);
  std::string script;
  for (std::size_t i = 0; i < keys; ++i) {
    script += fmt::format("*3\r\n$3\r\nSET\r\n$8\r\n{:08}\r\n${}\r\n{}\r\n", i, value_bytes, value);
  }
  return script;
}

// Leaves out the pages of LevelDB's mapped files, which the kernel takes back when it needs them.
double resident_mebibytes(TestNode& node) {
  const std::string status =
      read_file(fmt::format("/proc/{}/status", node.program().process().pid()));
  return std::stod(status.substr(status.find("RssAnon:") + 8)) / 1024;
}

// Three nodes with small caches, so that those do not hide what queues hold. The first is loaded.
class Siege {
 public:
  Siege() {
    for (auto& node : cluster.nodes()) node.flags.emplace_back("--cache-size=16MiB");
    cluster.start();
    REQUIRE(TestClient(target()).call({"SET", "large", large_}) == "OK");
  }

  const Address& target() { return cluster[0].address; }

  // Keeps the crowd going, beside an ordinary client, and prints what became of both.
  void run(const std::string& title, Crowd& crowd, int seconds,
           const std::function<void(double)>& pace = nullptr) {
    const Stopwatch clock;
    const std::uint64_t replies_before = crowd.replies;
    auto bystander = std::async(std::launch::async, [&] { return stand_by(seconds); });
    peaks_.assign(kPeriods, 0);
    double others = 0;
    for (double now = 0, sampled = -1; now < seconds; now = clock.seconds()) {
      if (pace) pace(now);
      crowd.step();
      if (now < sampled + 0.05) continue;
      sampled = now;
      double& peak = peaks_[static_cast<std::size_t>(now * kPeriods / seconds)];
      peak = std::max(peak, resident_mebibytes(cluster[0]));
      others = std::max({others, resident_mebibytes(cluster[1]), resident_mebibytes(cluster[2])});
      if (std::max(peak, others) > kRunawayMebibytes) FAIL("memory ran away after " << now << " s");
    }
    rate = static_cast<double>(crowd.replies - replies_before) / seconds;
    ordinary = bystander.get();

    fmt::print("{}\n  resident MiB, in sixths of {} s:", title, seconds);
    for (const double peak : peaks_) fmt::print(" {:.0f}", peak);
    fmt::print("; other nodes at most {:.0f}\n  crowd: {:.0f} replies a second, {} errors {}\n",
               others, rate, crowd.errors, crowd.first_error);
    fmt::print(
        "  ordinary client: {} errors; longest small command {:.0f} ms, of 1 MiB {:.0f} ms\n",
        ordinary.errors, ordinary.longest_small * 1000, ordinary.longest_large * 1000);
    std::fflush(stdout);
  }

  // A store's buffers fill and empty, by this much.
  void check_level(double most_mebibytes) const {
    constexpr double kSwing = 150;
    const auto late = peaks_.end() - kPeriods / 3;
    CHECK(*std::max_element(late, peaks_.end()) < *std::max_element(peaks_.begin(), late) + kSwing);
    CHECK(std::ranges::max(peaks_) < most_mebibytes);
  }

  struct Experience {
    int errors = 0;
    double longest_small = 0;
    double longest_large = 0;
  };

  TestCluster cluster{kThreeRacks};
  double rate = 0;
  Experience ordinary;

 private:
  static constexpr int kPeriods = 6;

  Experience stand_by(int seconds) {
    TestClient client(target());
    Experience seen;
    const auto time = [&](double& longest, const Words& command, const std::string& expected) {
      const Stopwatch clock;
      if (client.call(command) != expected) ++seen.errors;
      longest = std::max(longest, clock.seconds());
    };
    for (const Stopwatch clock; clock.seconds() < seconds; std::this_thread::sleep_for(200ms)) {
      time(seen.longest_small, {"SET", "small", "v"}, "OK");
      time(seen.longest_small, {"GET", "small"}, "v");
      time(seen.longest_large, {"SET", "own", large_}, "OK");
      time(seen.longest_large, {"GET", "own"}, large_);
    }
    return seen;
  }

  std::string large_ = noise(kMebibyte);
  std::vector<double> peaks_;
};

TEST_CASE_METHOD(Siege, "overload: clients that never read", "[.acceptance][overload]") {
  std::string script;
  for (int i = 0; i < 10'000; ++i) script += "GET large\r\n";
  Crowd crowd(target(), script, 1, {.connections = 3000, .reads = false});
  run("3,000 clients pipeline GETs of 1 MiB and never read", crowd, 30);
  check_level(800);
  CHECK(ordinary.errors == 0);
  CHECK(ordinary.longest_large < 2);
}

TEST_CASE_METHOD(Siege, "overload: huge pipelines", "[.acceptance][overload]") {
  const auto [keys, bytes] =
      GENERATE(table<std::size_t, std::size_t>({{50'000, 100}, {1000, 30'000}}));
  Crowd crowd(target(), sets(keys, bytes), keys, {.connections = 1000});
  run(fmt::format("1,000 clients pipeline SETs of {} bytes without end", bytes), crowd, 18);
  check_level(1000);
  CHECK(crowd.errors * 1000 < crowd.replies);
  CHECK(ordinary.errors == 0);
}

TEST_CASE_METHOD(Siege, "overload: half-sent values", "[.acceptance][overload]") {
  Crowd crowd(target(), sets(1, 64 * kMebibyte), 1,
              {.connections = 200, .bytes_each = 48 * kMebibyte});
  run("200 clients stop three quarters into a value of 64 MiB", crowd, 18);
  check_level(600);
  CHECK(crowd.errors > 0);
  CHECK(crowd.errors == crowd.replies);
  CHECK(ordinary.errors == 0);
  CHECK(ordinary.longest_large < 2);
}

TEST_CASE_METHOD(Siege, "overload: a frozen peer", "[.acceptance][overload]") {
  const auto [keys, bytes] =
      GENERATE(table<std::size_t, std::size_t>({{50'000, 100}, {50, kMebibyte}}));
  Crowd crowd(target(), sets(keys, bytes), keys, {.connections = 50});
  cluster[2].signal(SIGSTOP);
  run(fmt::format("50 clients pipeline SETs of {} bytes while a peer is frozen", bytes), crowd, 18);
  check_level(1200);
  CHECK(crowd.errors * 1000 < crowd.replies);
  cluster[2].signal(SIGCONT);
  run("and after it thaws", crowd, 6);
}

TEST_CASE_METHOD(Siege, "overload: ten times the capacity", "[.acceptance][overload]") {
  constexpr std::size_t kKeys = 50'000;
  constexpr std::size_t kConnections = 500;
  const std::string script = sets(kKeys, 100);
  {
    Crowd few(target(), script, kKeys, {.connections = 4});
    run("Capacity: 4 clients pipeline SETs", few, 6);
  }
  const double capacity = rate;

  // Commands fall due whatever the node does. Those that it does not take pile up in the clients.
  Crowd crowd(target(), script, kKeys, {.connections = kConnections, .bytes_each = 0});
  const double bytes_a_second =
      10 * capacity / kConnections * static_cast<double>(script.size()) / kKeys;
  run("500 clients offer ten times that", crowd, 60, [&](double now) {
    crowd.habits.bytes_each = static_cast<std::uint64_t>(now * bytes_a_second);
  });
  check_level(800);
  CHECK(rate > 0.7 * capacity);
  CHECK(crowd.errors * 1000 < crowd.replies);
  CHECK(ordinary.errors == 0);
}

TEST_CASE("a stopping node answers every command that it ran, and resets no connection") {
  TestCluster cluster(kThreeRacks);
  cluster.start();
  TestNode& node = cluster[0];
  std::string script;
  for (int i = 0; i < 10'000; ++i) script += "INCR n\r\n";
  Crowd crowd(node.address, script, 1, {.connections = 8});
  const auto step_until = [&](const std::function<bool()>& done) {
    for (const Stopwatch clock; !done(); crowd.step()) {
      if (clock.seconds() > 60) FAIL("the awaited state never came");
    }
  };
  step_until([&] { return crowd.replies > 20'000; });

  std::optional<Program> drain;
  if (GENERATE(false, true)) {
    drain.emplace(Words{"drain", "--node", node.address.text()});
  } else {
    node.signal(SIGTERM);
  }
  step_until([&] { return crowd.closed + crowd.reset == 8; });
  CHECK(crowd.reset == 0);
  CHECK(TestClient(cluster[1].address).call({"GET", "n"}) ==
        std::to_string(crowd.replies - crowd.errors));

  Program& stopped = node.program();
  if (drain) {
    REQUIRE(drain->await_exit() == 0);
    node.start();  // Which needs the ports and the data directory.
    node.program().await_log("listening on");
  }
  CHECK(stopped.await_exit() == 0);
}

}  // namespace
}  // namespace gyre
