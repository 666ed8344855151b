// Recoveries that meet other votes, each other, or nodes that were not dead.
#include <algorithm>
#include <map>

#include "tests/catch.hpp"
#include "tests/cluster/ring_stage.hpp"
#include "tests/cluster/stage.hpp"

namespace gyre {
namespace {

template <typename Vote>
void drop_votes(SimCluster& cluster) {
  cluster.network().drop_if = [](int, int, const Message& message) {
    return is<VoteMessage, Vote>(message);
  };
}

TEST_CASE("a range with no survivor is the same through every node") {
  const auto seed = GENERATE(range(1U, 5U));
  SimCluster cluster({.seed = seed, .nodes = 9, .racks = 1, .keyspaces = 1});
  set_all(cluster, 0, "v");
  const std::vector<int> dead{0, 2, 3, 5, 7};
  std::vector<int> orphans;
  for (int key = 0; key < kKeys; ++key) {
    if (std::ranges::all_of(cluster.replicas(0, key_name(key)),
                            [&](int node) { return std::ranges::count(dead, node) > 0; })) {
      orphans.push_back(key);
    }
  }
  block_handoff(cluster);
  REQUIRE(accepted(ask(cluster, 0, "decommission start")));
  await_joint(cluster, 1);
  drop_votes<RingPrepare>(cluster);
  cluster.run_for(3s);
  kill(cluster, dead);
  unblock_handoff(cluster);
  REQUIRE(accepted(recover(cluster, 1, dead)));
  cluster.settle(4);
  int came_back = 0;
  int kept = 0;
  for (const int key : orphans) {
    std::string reads;
    for (const int node : {1, 4, 6, 8, 1}) reads += cluster.run(node, "GET " + key_name(key));
    came_back += mentions(reads, "(nil)v") ? 1 : 0;
    kept += mentions(reads, "v") ? 1 : 0;
  }
  CHECK(kept > 0);  // From the undone transition.
  CHECK(came_back == 0);
}

TEST_CASE("a recovery that was withdrawn is not carried out later") {
  const auto seed = GENERATE(range(1U, 7U));
  CAPTURE(seed);
  SimCluster cluster({.seed = seed, .nodes = 5, .racks = 1, .keyspaces = 1});
  kill(cluster, {2, 3, 4});
  drop_votes<RingAccept>(cluster);
  REQUIRE(accepted(recover(cluster, 0, {2, 3, 4})));
  cluster.run_for(400ms);
  cluster[1].cut_power();
  cluster.network().drop_if = nullptr;
  for (const int node : {2, 3, 4}) cluster[node].start();
  cluster.run_for(20s);
  cluster[1].start();
  cluster.settle(5);
  REQUIRE(has_warned(cluster[0], "withdrew"));
  set_all(cluster, 0, "v");
  cluster.run_for(60s);
  REQUIRE(accepted(ask(cluster, 0, "reweight start 1.1")));
  cluster.run_for(20s);
  CHECK(cluster.running().size() == 5);
  CHECK(count_holding(cluster, 0, "v") == kKeys);
}

TEST_CASE("a recovery that only its dead proposer could finish holds changes up until forced") {
  SimCluster cluster({.nodes = 5, .racks = 1, .keyspaces = 1});
  set_all(cluster, 0, "v");
  cluster.run_for(50ms);  // For the third copies, since two nodes will be lost.
  kill(cluster, {2, 3, 4});
  drop_votes<RingAccepted>(cluster);
  REQUIRE(accepted(recover(cluster, 0, {2, 3, 4})));
  cluster.run_for(400ms);
  cluster[0].cut_power();
  cluster.network().drop_if = nullptr;
  cluster[2].start();
  cluster[3].start();
  cluster.run_for(5s);
  join(cluster);
  cluster.run_for(20s);
  REQUIRE(ring_at(cluster, 1).epoch == 1);
  CHECK(mentions(stall_at(cluster, 1), "n0:7379 began a recovery"));

  REQUIRE(accepted(recover(cluster, 1, {0, 4}, "force")));
  cluster.settle(4);
  CHECK(count_holding(cluster, 1, "v") == kKeys);
}

TEST_CASE("a recovery does not take out its only survivor") {
  SimCluster cluster({});
  set_all(cluster, 0, "v");
  block_handoff(cluster);
  REQUIRE(accepted(ask(cluster, 2, "decommission force")));
  await_joint(cluster, 2);
  drop_votes<RingAccepted>(cluster);
  cluster.run_for(2s);
  kill(cluster, {0, 1});
  cluster.network().drop_if = nullptr;
  REQUIRE(accepted(recover(cluster, 2, {0, 1})));
  cluster.run_for(30s);
  CHECK(cluster.run(2, "GET key1") == "v");
}

TEST_CASE("a recovery is not cancelled by an abort from before it") {
  SimCluster cluster({});
  block_handoff(cluster);
  REQUIRE(accepted(ask(cluster, 1, "decommission force")));
  await_joint(cluster, 2);
  cluster.network().drop_if = [](int, int, const Message& message) {
    return is<SyncMessage, SyncCall>(message) || is<VoteMessage, RingAccepted>(message);
  };
  REQUIRE(accepted(ask(cluster, 0, "abort start")));
  cluster.run_for(500ms);
  kill(cluster, {0, 1});
  cluster.network().drop_if = nullptr;
  REQUIRE(accepted(recover(cluster, 2, {0, 1})));
  cluster.run_for(30s);
  CAPTURE(cluster[2].warnings());
  CHECK(ring_at(cluster, 2).members.size() == 1);
}

TEST_CASE("a recovery chooses no second ring for an epoch") {
  SimCluster cluster({});
  cluster.network().drop_if = [](int from, int, const Message& message) {
    return from == 2 ? is<VoteMessage, RingAccept>(message) : is<VoteMessage, RingPrepare>(message);
  };
  REQUIRE(accepted(ask(cluster, 2, "reweight start 2")));
  cluster.run_for(8s);
  cluster.isolate(2);
  cluster.network().drop_if = nullptr;
  REQUIRE(accepted(ask(cluster, 0, "reweight force 3")));
  std::map<Epoch, Ring> seen;
  bool differ = false;
  const auto look = [&] {
    for (const int node : {0, 2}) {
      const Ring ring = ring_at(cluster, node);
      differ = differ || seen.try_emplace(ring.epoch, ring).first->second != ring;
    }
    return false;
  };
  cluster.scheduler().run_until(look, 20s);
  REQUIRE(accepted(recover(cluster, 2, {0, 1})));
  cluster.scheduler().run_until(look, 5s);
  CHECK_FALSE(differ);
}

TEST_CASE("an abort that a waiting recovery would hold up is refused") {
  SimCluster cluster({.nodes = 7, .racks = 1, .keyspaces = 1});
  auto dead = cluster.replicas(0, "k");
  dead.pop_back();
  kill(cluster, dead);
  const auto live = cluster.running();
  cluster[live.back()].cut_power();
  REQUIRE(accepted(recover(cluster, live.front(), dead)));
  cluster.run_for(6s);
  CHECK(mentions(ask(cluster, live.front(), "abort start"), "cannot be aborted"));
}

TEST_CASE("a member that only the lost side knew yields with it") {
  SimCluster cluster({});
  const int theirs = cluster.add_machine();
  const int ours = cluster.add_machine();
  for (const int a : {0, 1, theirs}) {
    for (const int b : {2, ours}) {
      cluster.network().cut(a, b);
      cluster.network().cut(b, a);
    }
  }
  cluster[theirs].start();
  cluster.run_for(8s);
  set_all(cluster, 0, "theirs");
  REQUIRE(accepted(recover(cluster, 2, {0, 1})));
  cluster[ours].start();
  cluster.run_for(8s);
  cluster.heal();
  cluster.run_for(30s);
  CHECK(cluster[theirs].parting() == Parting::lost);
  CHECK(stored_records(cluster[theirs]) > 0);
}

}  // namespace
}  // namespace gyre
