#include <algorithm>
#include <thread>

#include "tests/catch.hpp"
#include "tests/process/cluster.hpp"
#include "tests/process/workload.hpp"

namespace gyre {
namespace {

std::uint64_t sum_of(TestCluster& cluster, const std::string& verb, const char* figure) {
  std::uint64_t sum = 0;
  for (auto& node : cluster.nodes()) {
    if (node.is_running()) sum += node.admin({verb}).at(figure).get<std::uint64_t>();
  }
  return sum;
}

// Longer than any replica waits for its turn to audit.
void await_idle(TestCluster& cluster) {
  Stopwatch quiet;
  std::uint64_t last = 0;
  await("audits to end", [&] {
    const auto work =
        sum_of(cluster, "netstats", "scanned_bytes") + sum_of(cluster, "netstats", "sent_bytes");
    if (std::exchange(last, work) != work) quiet = {};
    return quiet.seconds() > 5;
  });
}

void send_for_each(const TestNode& node, const std::string& name, const std::string& prefix,
                   std::size_t count, const Words& arguments = {}) {
  const auto command = [&](std::size_t i) {
    Words words{name, prefix + std::to_string(i)};
    words.insert(words.end(), arguments.begin(), arguments.end());
    return words;
  };
  for_keys(node.address, count, command, always(name == "DEL" ? "1" : "OK"));
}

// Of the calls made while `meanwhile` ran, by clients of two nodes.
double p99_ms(TestCluster& cluster, std::size_t keys, const std::function<void()>& meanwhile) {
  Workload workload(
      {cluster[0].address, cluster[1].address, cluster[0].address, cluster[1].address},
      {.next_command = [keys](Random& random) -> Words {
        const auto key = numbered_key(random.below(keys));
        if (random.chance(0.5)) return {"GET", key};
        return {"SET", key, std::string(100, 'w')};
      }});
  meanwhile();
  const auto outcome = workload.finish();
  CHECK(outcome.errors.empty());
  std::vector<std::int64_t> times;
  times.reserve(outcome.history.size());
  for (const auto& call : outcome.history) times.push_back(call.returned - call.invoked);
  std::sort(times.begin(), times.end());
  return static_cast<double>(times.at(times.size() * 99 / 100)) / 1000;
}

void catch_up(Rigor rigor) {
  const std::size_t keys = rigor == Rigor::acceptance ? 1'000'000 : 5000;
  const std::size_t missed = rigor == Rigor::acceptance ? 100'000 : 5000;
  TestCluster cluster(kThreeRacks);
  cluster.start();
  write_keys(cluster[0].address, keys);
  double usual = 0;
  if (rigor == Rigor::acceptance) {
    await_idle(cluster);
    usual = p99_ms(cluster, keys, [] { std::this_thread::sleep_for(10s); });
  }
  cluster[2].kill();
  send_for_each(cluster[0], "SET", "missed:", missed, {std::string(100, 'm')});

  double seconds = 0;
  const double meanwhile = p99_ms(cluster, keys, [&] {
    const Stopwatch returned;
    cluster[2].start();
    cluster[2].await_serving();
    await("the node to sync what it missed", [&] {
      return cluster[2].admin({"netstats"}).at("repaired_records") >= missed &&
             sum_of(cluster, "netstats", "hint_bytes") == 0;
    });
    seconds = returned.seconds();
  });

  CHECK(cluster[2].ask({"tablestats"}).at("keys") == keys + missed);
  report(rigor, "Seconds from the start until it held the missed writes", seconds);
  report(rigor, "Usual p99 in ms", usual);
  report(rigor, "p99 meanwhile in ms", meanwhile);
  if (rigor == Rigor::acceptance) {
    CHECK(seconds < 15);
    CHECK(meanwhile < 2 * usual);
  }
}

TEST_CASE("a node that missed writes gets them with no read and no command") {
  catch_up(Rigor::quick);
}

TEST_CASE("a node that missed 100,000 writes has them in 15 s", "[.acceptance]") {
  catch_up(Rigor::acceptance);
}

TEST_CASE("ten keys among a million are repaired by sending under 0.1%", "[.acceptance]") {
  constexpr std::size_t kKeys = 1'000'000;
  TestCluster cluster(kThreeRacks);
  cluster.start();
  send_for_each(cluster[0], "SET", "key:", kKeys, {std::string(100, 'v')});
  await_idle(cluster);
  cluster[2].kill();
  send_for_each(cluster[0], "SET", "new:", 10, {std::string(100, 'n')});
  cluster[0].kill();  // Before it has saved its hints.
  const auto before = sum_of(cluster, "netstats", "sent_bytes");

  const Stopwatch repairing;
  cluster.start();
  REQUIRE(sum_of(cluster, "netstats", "hint_bytes") == 0);
  await("the repair", [&] { return cluster[2].admin({"netstats"}).at("repaired_records") >= 10; });
  report(Rigor::acceptance, "Seconds until they were found unasked", repairing.seconds());
  await_idle(cluster);

  const auto sent = sum_of(cluster, "netstats", "sent_bytes") - before;
  report(Rigor::acceptance, "Bytes sent by all nodes", static_cast<double>(sent));
  CHECK(sent < kKeys * 100 / 1000);
  CHECK(cluster[2].ask({"tablestats"}).at("keys") == kKeys + 10);

  const Stopwatch forced;
  CHECK(cluster[2].ask({"repair"}).at("differing_records") == 0);
  report(Rigor::acceptance, "Seconds for `gyre repair`", forced.seconds());
}

TEST_CASE("keys deleted or expired while a node is down stay so, and leave no record") {
  std::vector<Words> flags = kThreeRacks;
  for (auto& words : flags) words.insert(words.end(), {"--tombstone-grace", "1s"});
  TestCluster cluster(flags);
  cluster.start();
  for (const auto* prefix : {"plain", "{tag}"})
    send_for_each(cluster[2], "SET", prefix, 2000, {"v"});
  send_for_each(cluster[2], "SET", "brief", 2000, {"v", "EX", "2"});
  cluster[2].kill();
  for (const auto* prefix : {"plain", "{tag}"}) send_for_each(cluster[0], "DEL", prefix, 2000);
  const Stopwatch deleted;
  await("the keys to expire, and the grace to pass",
        [&] { return sum_of(cluster, "tablestats", "keys") == 0 && deleted.seconds() > 5; });
  REQUIRE(sum_of(cluster, "tablestats", "tombstones") == 12'000);

  cluster.start();
  await("every record to go", [&] {
    return sum_of(cluster, "tablestats", "keys") + sum_of(cluster, "tablestats", "tombstones") == 0;
  });

  CHECK(TestClient(cluster[2].address).call({"EXISTS", "plain7", "{tag}7", "brief7"}) == "0");
}

}  // namespace
}  // namespace gyre
