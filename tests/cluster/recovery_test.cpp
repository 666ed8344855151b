// Going on after a majority is lost for good.
#include <algorithm>
#include <cmath>

#include "tests/catch.hpp"
#include "tests/cluster/ring_stage.hpp"
#include "tests/cluster/stage.hpp"
#include "tests/simulator/convergence.hpp"

namespace gyre {
namespace {

TEST_CASE("without a majority, only recover changes the ring") {
  SimCluster cluster({});
  set_all(cluster, 0, "v");
  cluster.run_for(1s);
  kill(cluster, {0, 1});
  cluster.restart(2);
  cluster.run_for(4s);
  CHECK(mentions(ask(cluster, 2, "removenode force", 0), "gyre recover"));
  CHECK(mentions(recover(cluster, 2, {0}), "n1:7379 is down too"));
  CHECK(cluster.admin(2, "recover plan")["without_majority"] == 1);
  CHECK(cluster.run(2, "GET key1").starts_with("TRYAGAIN"));

  REQUIRE(accepted(recover(cluster, 2, {0, 1})));
  cluster.settle(1);
  CHECK(count_holding(cluster, 2, "v") == kKeys);
  join(cluster);
  join(cluster);
  cluster.settle(3);
  CHECK(copies_stored(cluster) == 3 * kKeys);
}

TEST_CASE("the lost yield when they return, though they have chosen rings of their own") {
  SimCluster cluster({});
  set_all(cluster, 0, "v");
  cluster.run_for(1s);
  cluster.isolate(2);
  for (const char* weight : {"2", "3"}) {
    REQUIRE(accepted(ask(cluster, 0, std::string("reweight force ") + weight)));
    cluster.run_for(3s);
  }
  REQUIRE(ring_at(cluster, 0).epoch == 5);
  REQUIRE(accepted(recover(cluster, 2, {0, 1})));
  cluster.run_for(2s);
  REQUIRE(cluster.run(2, "SET key1 survivor") == "OK");
  cluster.heal();
  cluster.run_for(10s);

  CHECK(cluster[0].parting() == Parting::lost);
  CHECK(cluster[1].parting() == Parting::lost);
  CHECK(cluster.run(2, "GET key1") == "survivor");
  CHECK(stored_records(cluster[0]) >= kKeys);
  cluster.restart(0);
  CHECK(cluster.run(0, "PING") == "connection refused");
}

TEST_CASE("survivors serve at once, before the copies are restored") {
  SimCluster cluster({.nodes = 5, .racks = 1});
  kill(cluster, {0, 1, 2, 3, 4});
  cluster[3].start();
  cluster[4].start();
  cluster.run_for(5s);
  block_handoff(cluster);
  REQUIRE(accepted(recover(cluster, 3, {0, 1, 2})));
  cluster.run_for(3s);

  REQUIRE(ring_at(cluster, 3).joint);
  set_all(cluster, 3, "v");
  CHECK(mentions(ask(cluster, 4, "abort start"), "cannot be aborted"));
  unblock_handoff(cluster);
  cluster.settle(2);
  CHECK(count_holding(cluster, 4, "v") == kKeys);
}

TEST_CASE("a recovery waits for every survivor") {
  SimCluster cluster({.nodes = 7});
  kill(cluster, {0, 1, 2, 3});
  cluster[6].freeze();
  REQUIRE(accepted(recover(cluster, 4, {0, 1, 2, 3})));
  cluster.run_for(10s);
  CHECK(ring_at(cluster, 4).epoch == 1);
  CHECK(mentions(stall_at(cluster, 4), "n6:7379 is down"));
  cluster[6].thaw();
  cluster.settle(3);
}

TEST_CASE("a recovery keeps every key that has a survivor, in any cluster and at any moment") {
  const auto seed = GENERATE(range(1U, 25U));
  CAPTURE(seed);
  Random random(seed);
  const int nodes = 2 + static_cast<int>(random.below(7));
  SimCluster cluster({.seed = seed,
                      .nodes = nodes,
                      .racks = 1 + static_cast<int>(random.below(4)),
                      .keyspaces = 1});
  set_all(cluster, 0, "v");
  cluster.run_for(1s);
  std::vector<int> dead = cluster.running();
  random.shuffle(dead);
  const int via = dead.back();
  dead.resize(std::max<std::size_t>(1, std::min(dead.size() - 1, 2 + random.below(dead.size()))));
  const auto is_dead = [&](int node) { return std::ranges::count(dead, node) > 0; };
  long surviving = 0;
  bool lacks_majority = 2 * std::ssize(dead) >= nodes;
  for (int key = 0; key < kKeys; ++key) {
    const auto replicas = cluster.replicas(via, key_name(key));
    const auto gone = std::ranges::count_if(replicas, is_dead);
    surviving += gone < std::ssize(replicas) ? 1 : 0;
    lacks_majority = lacks_majority || 2 * gone >= std::ssize(replicas);
  }
  if (!lacks_majority) return;

  const bool joins = random.chance(0.5);
  if (joins) {
    block_handoff(cluster);
    join(cluster);
    await_joint(cluster, via);
  }
  for (const int node : dead) cluster[node].cut_power();
  cluster.run_for(6s);
  unblock_handoff(cluster);
  const double without_copy = cluster.admin(via, "recover plan")["without_copy"];
  CHECK(std::abs(without_copy - (1 - static_cast<double>(surviving) / kKeys)) < 0.15);
  REQUIRE(accepted(recover(cluster, via, dead)));
  cluster.run_for(random.between(0ms, 400ms));
  const auto survivors = cluster.running();
  cluster.restart(random.pick(survivors));
  cluster.settle(nodes - static_cast<int>(dead.size()) + (joins ? 1 : 0));

  CHECK(count_holding(cluster, via, "v") == surviving);
  set_all(cluster, via, "again");
  await_convergence(cluster, {});
}

}  // namespace
}  // namespace gyre
