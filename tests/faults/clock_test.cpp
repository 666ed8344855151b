#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <thread>

#include "tests/catch.hpp"
#include "tests/faults/testbed.hpp"

namespace gyre {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

// Nodes whose times are closer than this do not adjust to each other.
constexpr Duration kTolerance = 500ms;

// Far beyond any delay, and far below an hour.
constexpr seconds kRoughly = 5min;

// How far the time by which keys expire is ahead of the true time.
seconds cluster_clock(const Testbed& testbed, std::size_t node) {
  const Words replies =
      testbed.client(node).pipeline({{"SET", "now", "", "EX", "1000"}, {"EXPIRETIME", "now"}});
  return seconds(std::stoll(replies[1]) - 1000 - std::time(nullptr));
}

// Holds keys' lifetimes to the test's monotonic clock.
class ExpiryWatch {
 public:
  explicit ExpiryWatch(const Testbed& testbed) : testbed_(testbed) {}

  // Sets a key through each node.
  void plant(const Group& nodes, milliseconds lifetime) {
    for (const std::size_t node : nodes) {
      const std::string name = fmt::format("ttl{}", keys_.size());
      const Call set = call(node, {{"SET", name, "v", "PX", std::to_string(lifetime.count())}})[0];
      REQUIRE(set.reply.value_or(kNil) == "OK");
      keys_.push_back({name, Duration(set.invoked) + lifetime, Duration(set.returned) + lifetime});
    }
  }

  // Asks each node about every key, again and again.
  void watch(const Group& nodes, std::chrono::duration<double> length) {
    std::vector<Words> commands;
    for (const Key& key : keys_) commands.push_back({"PTTL", key.name});
    for (const Stopwatch watched; watched.seconds() < length.count();) {
      for (const std::size_t node : nodes) {
        CAPTURE(node);
        const std::vector<Call> calls = call(node, commands);
        for (std::size_t i = 0; i < keys_.size(); ++i) judge(keys_[i], calls[i]);
      }
      std::this_thread::sleep_for(20ms);
    }
  }

  std::size_t expired() const { return std::ranges::count(keys_, true, &Key::gone); }
  Duration worst_error() const { return worst_error_; }

 private:
  // It should expire between `earliest` and `latest`.
  struct Key {
    std::string name;
    Duration earliest;
    Duration latest;
    bool gone = false;
  };

  std::vector<Call> call(std::size_t node, const std::vector<Words>& commands) const {
    TestClient client = testbed_.client(node);
    return record_calls(client, commands);
  }

  void judge(Key& key, const Call& pttl) {
    const std::string reply = pttl.reply.value_or(kNil);
    const bool was_gone = std::exchange(key.gone, reply == "-2");
    if (!key.gone && (was_gone || reply.starts_with('-'))) FAIL(key.name << " gave " << reply);

    const milliseconds left(key.gone ? 0 : std::stoll(reply));
    const Duration early = key.earliest - (Duration(pttl.returned) + left);
    const Duration late = key.gone ? 0us : Duration(pttl.invoked) + left - key.latest;
    worst_error_ = std::max({worst_error_, early, late});
    if (early > kTolerance) FAIL(key.name << " expires " << early / 1ms << " ms early");
    if (late > kTolerance) FAIL(key.name << " expires " << late / 1ms << " ms late");
  }

  const Testbed& testbed_;
  std::vector<Key> keys_;
  Duration worst_error_{};
};

// Each node in turn overwrites each other's write, and then deletes it.
void check_order_of_writes(const Testbed& testbed, const Group& nodes) {
  const auto check_all_read = [&](const std::string& value) {
    for (const std::size_t node : nodes) {
      REQUIRE(testbed.client(node).call({"GET", "ordered"}) == value);
    }
  };
  for (const std::size_t first : nodes) {
    for (const std::size_t second : nodes) {
      CAPTURE(first, second);
      REQUIRE(testbed.client(first).call({"SET", "ordered", "first"}) == "OK");
      REQUIRE(testbed.client(second).call({"SET", "ordered", "second"}) == "OK");
      check_all_read("second");
      REQUIRE(testbed.client(first).call({"DEL", "ordered"}) == "1");
      check_all_read(kNil);
    }
  }
}

TEST_CASE("with clocks an hour apart, writes keep their order and keys expire on time") {
  const seconds middle = std::chrono::hours(GENERATE(0, 1));
  const std::array<seconds, 3> offsets{middle - 1h, middle, middle + 1h};
  CAPTURE(middle.count());
  Testbed testbed(offsets.size());
  const Group all = testbed.all();
  for (const std::size_t node : all) testbed.set_clock(node, offsets.at(node));
  testbed.cluster().start();
  for (const std::size_t node : all) {
    REQUIRE(abs(testbed.logged_clock(node) - offsets.at(node)) < kRoughly);
    CHECK(abs(cluster_clock(testbed, node) - middle) < kRoughly);
  }

  ExpiryWatch expiry(testbed);
  std::size_t short_lived = 0;
  const auto check_through = [&](const Group& nodes) {
    check_order_of_writes(testbed, nodes);
    expiry.plant(nodes, 30min);
    expiry.plant(nodes, 700ms);
    short_lived += nodes.size();
    expiry.watch(nodes, 300ms);
  };
  check_through(all);
  for (const std::size_t node : all) {
    INFO("node " << node << " was killed");
    testbed[node].kill();
    check_through(testbed.all_but({node}));
    testbed.cluster().start();
    check_through(all);
  }
  expiry.watch(all, 500ms + kTolerance);
  CHECK(expiry.expired() == short_lived);
  fmt::print("Clocks at {:+} h, {:+} h and {:+} h: expiry was at most {} ms off\n", offsets[0] / 1h,
             offsets[1] / 1h, offsets[2] / 1h, expiry.worst_error() / 1ms);
}

TEST_CASE("the cluster's time follows a jump of two clocks of three, but not of one") {
  Testbed testbed(3);
  testbed.cluster().start();
  ExpiryWatch expiry(testbed);
  expiry.plant(testbed.all(), 30min);

  testbed.set_clock(0, 1h);
  expiry.watch(testbed.all(), 2500ms);
  testbed.set_clock(1, 1h);
  for (const std::size_t node : testbed.all()) {
    await("the time to jump", [&] { return abs(cluster_clock(testbed, node) - 1h) < kRoughly; });
    CHECK(testbed.client(node).call({"GET", "ttl0"}) == kNil);
  }
}

}  // namespace
}  // namespace gyre
