// What commands cost, and how they fare under contention, slowness and loss of nodes.
#include <fmt/format.h>

#include "tests/catch.hpp"
#include "tests/cluster/stage.hpp"
#include "tests/simulator/workload.hpp"

namespace gyre {
namespace {

int count_messages(SimCluster& cluster, int via, std::string_view command) {
  int count = 0;
  cluster.network().drop_if = [&](int, int, const Message& message) {
    count += std::holds_alternative<ReplicaRequest>(message) ? 1 : 0;
    return false;
  };
  cluster.run(via, command);
  cluster.heal();
  return count;
}

TEST_CASE("a read takes one round trip to one other node") {
  SimCluster cluster({});
  cluster.run(0, "SET k v");
  cluster.run_for(50ms);
  CHECK(count_messages(cluster, 1, "GET k") == 1);
  CHECK(count_messages(cluster, 1, "GET absent") == 1);
}

TEST_CASE("a pipeline takes effect in order on each key") {
  SimCluster cluster({});
  const auto replies = cluster.run_all(
      0,
      {{"GET", "k"}, {"SET", "k", "1"}, {"GET", "k"}, {"INCR", "k"}, {"DEL", "k"}, {"GET", "k"}});
  std::string seen;
  for (const auto& reply : replies) seen += reply.text.value_or("nil") + " ";
  CHECK(seen == "nil OK 1 2 1 nil ");
}

TEST_CASE("coordinators of a hot key take turns, with no error") {
  SimCluster cluster({.seed = GENERATE(range(1U, 6U))});
  int accepts = 0;
  int prepares = 0;
  cluster.network().drop_if = [&](int, int, const Message& message) {
    accepts += is<ReplicaRequest, Accept>(message) ? 1 : 0;
    prepares += is<ReplicaRequest, Prepare>(message) ? 1 : 0;
    return false;
  };
  Workload workload(cluster, {.clients = 12, .keys = 1, .longest_pause = 100us, .large_values = 0});
  cluster.run_for(2s);
  workload.stop();

  CHECK(prepares < accepts * 3 / 4);  // A round with no retry sends one and two.
  CHECK(workload.count(Call::Status::replied) == workload.history().size());
  CHECK(workload.longest_wait() < 100ms);
  CHECK(find_violation(workload.history()) == std::nullopt);
}

TEST_CASE("losing any one node pauses no other node's clients") {
  const int victim = GENERATE(0, 1, 2);
  const bool frozen = GENERATE(false, true);
  SimCluster cluster({.seed = GENERATE(range(1U, 5U))});
  Workload workload(cluster, {.via = {(victim + 1) % 3, (victim + 2) % 3}});
  cluster.run_for(500ms);
  frozen ? cluster[victim].freeze() : cluster[victim].cut_power();
  cluster.run_for(5s);
  CHECK(cluster.admin((victim + 1) % 3, "status")["nodes"][victim]["up"] == false);
  frozen ? cluster[victim].thaw() : cluster[victim].start();
  cluster.run_for(2s);
  workload.stop();

  CHECK(workload.count(Call::Status::replied) == workload.history().size());
  CHECK(workload.longest_wait() < 150ms);
  CHECK(find_violation(workload.history()) == std::nullopt);
}

TEST_CASE("without a majority a write fails within its timeout, and is certainly not applied") {
  SimCluster cluster({});
  cluster[1].cut_power();
  cluster[2].freeze();
  const Duration start = cluster.scheduler().now();

  CHECK(cluster.run(0, "SET k v") ==
        "TRYAGAIN no majority: only 1 of the key's 3 replicas answered in time");
  CHECK(cluster.scheduler().now() - start <= 2s);

  cluster[2].thaw();
  CHECK(cluster.run(0, "GET k") == "(nil)");
}

TEST_CASE("slow disks make a write late, not doubtful") {
  SimCluster cluster({});
  REQUIRE(cluster.run(0, "SET k old") == "OK");
  for (int node = 0; node < 3; ++node) {
    cluster[node].disk().least_sync = cluster[node].disk().most_sync = 2500ms;
  }
  CHECK(cluster.run(0, "SET k new") == "OK");
}

TEST_CASE("one replica that keeps refusing does not stop a slow majority") {
  SimCluster cluster({});
  cluster[2].disk().least_sync = cluster[2].disk().most_sync =
      1h;  // It never adopts the next ring.
  cluster[cluster.add_machine()].start();
  cluster.run_for(10s);
  for (const int node : {0, 1, 3}) {
    cluster[node].disk().least_sync = cluster[node].disk().most_sync = 60ms;
  }
  for (int i = 0; i < 10; ++i) CHECK(cluster.run(1, fmt::format("INCR n{}", i)) == "1");
}

TEST_CASE("reads of a large value do not push later deadlines out") {
  SimCluster cluster({});
  cluster.run_all(0, {{"SET", "big", std::string(300'000, 'v')}});
  for (int i = 0; i < 500; ++i) {
    cluster.begin(0, "GET big");
    cluster.run_for(1ms);
  }
  cluster.isolate(0);
  const Duration start = cluster.scheduler().now();
  CHECK(cluster.run(0, "GET big").starts_with("TRYAGAIN"));
  CHECK(cluster.scheduler().now() - start < 2500ms);
}

TEST_CASE("many large reads under one hash tag fetch rows in proportion") {
  constexpr int kKeys = 200;
  SimCluster cluster({});
  for (int i = 0; i < kKeys; ++i) {
    cluster.run_all(0, {{"SET", fmt::format("{{t}}{}", i), std::string(70'000, 'v')}});
  }
  std::size_t fetched = 0;
  cluster.network().drop_if = [&](int, int, const Message& message) {
    if (is<ReplicaRequest, Read>(message)) {
      fetched += std::get<Read>(std::get<ReplicaRequest>(message)).rows.size();
    }
    return false;
  };
  std::shared_ptr<std::string> last;
  for (int i = 0; i < kKeys; ++i) last = cluster.begin(0, fmt::format("GET {{t}}{}", i));
  CHECK(cluster.await(last).size() == 70'000);
  CHECK(fetched < std::size_t{12} * kKeys);
}

TEST_CASE("the first read after a huge write to one hash tag shrinks its head") {
  SimCluster cluster({});
  Words mset{"MSET"};
  for (int i = 0; i < 2000; ++i) mset.insert(mset.end(), {fmt::format("{{t}}{}", i), "v"});
  REQUIRE(cluster.run_all(0, {mset}).front().text == "OK");
  cluster.run_for(100ms);
  CHECK(cluster.run(1, "GET {t}7") == "v");
  cluster.run_for(20ms);  // The reply waits for two disks, which need not include this one.
  CHECK(cluster[1].platter.at(record_key_of(cluster[1], "t")).size() < 100);
}

TEST_CASE("a write that the disk fails is not acknowledged, and the node says why it stops") {
  SimCluster cluster({.nodes = 1});
  REQUIRE(cluster.run(0, "SET k old") == "OK");
  cluster[0].disk().failing = true;

  CHECK(cluster.run(0, "SET k new") == "connection lost");
  CHECK(cluster[0].failure().find(SimDisk::kFailure) != std::string::npos);

  cluster.restart(0);
  const std::string value = cluster.run(0, "GET k");
  CHECK((value == "old" || value == "new"));
}

TEST_CASE("one wrong clock neither expires a key early nor keeps it") {
  SimCluster cluster({.form = false});
  cluster[1].clock_error = GENERATE(-1h, 1h);
  for (int node = 0; node < 3; ++node) cluster[node].start();
  cluster.settle(3);
  const int writer = GENERATE(0, 1);
  REQUIRE(cluster.run(writer, "SET k v EX 10") == "OK");

  cluster.run_for(4s);
  cluster[2].cut_power();
  cluster.restart(1);
  cluster.run_for(5s);
  CHECK(cluster.run(0, "GET k") == "v");
  CHECK(cluster.run(1, "GET k") == "v");

  cluster.run_for(2s);
  CHECK(cluster.run(1 - writer, "GET k") == "(nil)");
}

TEST_CASE("the cache stays within its size, and evicted promises still hold") {
  SimCluster cluster({.cache_bytes = 20'000});
  std::vector<Words> writes;
  writes.reserve(2000);
  for (int i = 0; i < 2000; ++i) writes.push_back({"INCR", fmt::format("k{}", i % 1000)});
  for (const auto& reply : cluster.run_all(0, writes))
    REQUIRE(reply.status == Call::Status::replied);
  cluster.run_for(100ms);

  CHECK(cluster.run(1, "MGET k0 k500 k999") == "2,2,2");
  for (int node = 0; node < 3; ++node) CHECK(cluster.admin(node, "info")["cache_bytes"] <= 20'000);
}

}  // namespace
}  // namespace gyre
