// Ring changes that meet dead nodes, and those that remove them.
#include <algorithm>
#include <map>

#include "tests/catch.hpp"
#include "tests/cluster/ring_stage.hpp"
#include "tests/simulator/workload.hpp"

namespace gyre {
namespace {

int start_replacement(SimCluster& cluster, int dead) {
  const int heir = cluster.add_machine();
  cluster[heir].settings.description = {.replaces = id_of(cluster, dead)};
  cluster[heir].start();
  return heir;
}

TEST_CASE("whoever is killed for good during a join, at any phase, the ring comes to rest") {
  const int victim = GENERATE(0, 1, 3);  // The driver, a source and the joiner.
  SimCluster cluster({.seed = GENERATE(range(1U, 9U)), .most_page_entries = 3});
  set_all(cluster, 0, "v");
  Workload workload(cluster, {.longest_pause = 200ms, .via = {2}});
  join(cluster);
  cluster.run_for(cluster.scheduler().random().between(0ms, 700ms));
  cluster[victim].cut_power();
  cluster.run_for(30s);
  workload.stop();

  CHECK(cluster.admin(2, "status")["settled"] == true);
  if (victim != 3) CHECK(ring_at(cluster, 2).members.size() == 4);
  CHECK(workload.count(Call::Status::replied) == workload.history().size());
  CHECK(find_violation(workload.history()) == std::nullopt);
  CHECK(count_holding(cluster, 2, "v") == kKeys);
}

TEST_CASE("a dead joiner is named, does not block the next, and may still come back") {
  SimCluster cluster({});
  set_all(cluster, 0, "v");
  block_handoff(cluster);
  const int dead = join(cluster);
  await_joint(cluster, dead);
  kill(cluster, {dead});
  unblock_handoff(cluster);
  CHECK(mentions(stall_at(cluster, 1), "n3:7379 must take over data, but is down"));

  join(cluster);
  cluster.settle(4, 25s);
  CHECK(copies_stored(cluster) == 3 * kKeys);
  cluster[dead].start();
  cluster.settle(5);
  CHECK(copies_stored(cluster) == 3 * kKeys);
}

TEST_CASE("a joiner that dies after it has synced does not become a dead member") {
  SimCluster cluster({});
  block_handoff(cluster, 4);
  join(cluster);
  join(cluster);
  cluster.run_for(2s);
  kill(cluster, {3});
  unblock_handoff(cluster);
  cluster.settle(4);
}

TEST_CASE("a joiner that is wiped and started again is not waited for") {
  SimCluster cluster({});
  block_handoff(cluster);
  const int joiner = join(cluster);
  await_joint(cluster, joiner);
  cluster[joiner].cut_power();
  cluster[joiner].platter.clear();
  unblock_handoff(cluster);
  cluster[joiner].start();
  cluster.run_for(6s);
  CHECK(cluster[joiner].stored_member().value().state == MemberState::normal);
}

TEST_CASE("a joiner is waited for as long as the change had run") {
  SimCluster cluster({});
  block_handoff(cluster);
  const int joiner = join(cluster);
  cluster.run_for(100s);
  cluster[joiner].cut_power();
  cluster.run_for(90s);
  CHECK(ring_at(cluster, 0).epoch == 2);
  cluster.run_for(30s);
  CHECK(ring_at(cluster, 0).epoch == 3);
}

TEST_CASE("a change is undone soon if it is what keeps keys from their majority") {
  SimCluster cluster({});
  set_all(cluster, 0, "v");
  block_handoff(cluster);
  const int joiner = join(cluster);
  await_joint(cluster, joiner);
  kill(cluster, {joiner, 1});
  REQUIRE(ring_at(cluster, 0).joint);
  cluster.run_for(5s);
  CHECK(count_holding(cluster, 0, "v") == kKeys);
}

TEST_CASE("a change that blocks keys is undone though its dead gainer had synced") {
  SimCluster cluster({.nodes = 6, .racks = 1, .keyspaces = 1});
  set_all(cluster, 0, "v");
  std::map<int, std::vector<int>> before;
  for (int key = 0; key < kKeys; ++key) before[key] = cluster.replicas(0, key_name(key));
  block_handoff(cluster, 0);
  REQUIRE(accepted(ask(cluster, 5, "decommission start")));
  cluster.run_for(5s);
  kill(cluster, {1, 2});
  cluster.run_for(30s);
  long with_majority = 0;
  long served = 0;
  for (const auto& [key, replicas] : before) {
    if (std::ranges::count(replicas, 1) + std::ranges::count(replicas, 2) == 2) continue;
    ++with_majority;
    served += cluster.run(0, "GET " + key_name(key)) == "v" ? 1 : 0;
  }
  CHECK(served == with_majority);
  unblock_handoff(cluster);
  cluster.run_for(30s);
  CHECK_FALSE(cluster[5].departed());
}

TEST_CASE("a member that restarts does not bring a dead joiner back") {
  SimCluster cluster({});
  block_handoff(cluster);
  const int joiner = join(cluster);
  await_joint(cluster, 2);
  cluster.run_for(1s);
  kill(cluster, {2, joiner});
  cluster.run_for(120s);
  const Epoch epoch = ring_at(cluster, 0).epoch;
  cluster[2].start();
  cluster.run_for(10s);
  CHECK(ring_at(cluster, 0).epoch == epoch);
}

TEST_CASE("a decommission whose gainer dies is withdrawn, or if forced, waits") {
  const bool forced = GENERATE(false, true);
  SimCluster cluster({.nodes = 4, .racks = 1});
  block_handoff(cluster);
  REQUIRE(accepted(ask(cluster, 3, forced ? "decommission force" : "decommission start")));
  await_joint(cluster, 0);
  cluster[0].cut_power();
  unblock_handoff(cluster);
  cluster.run_for(40s);

  CHECK_FALSE(ring_at(cluster, 1).joint);
  CHECK(cluster.admin(1, "status")["settled"] == !forced);
  CHECK(has_warned(cluster[3], "withdrew the change") == !forced);
  cluster[0].start();
  cluster.run_for(5s);
  cluster.settle(forced ? 3 : 4);
}

TEST_CASE("removenode restores three copies, and the node is refused when it returns") {
  SimCluster cluster({.nodes = 5});
  set_all(cluster, 0, "old");
  CHECK(mentions(ask(cluster, 0, "removenode start", 4), "is up"));
  kill(cluster, {4});
  set_all(cluster, 0, "new");
  CHECK(nlohmann::json::parse(ask(cluster, 0, "removenode plan", 4))["under_replicated"]["now"] >
        0.4);
  REQUIRE(accepted(ask(cluster, 0, "removenode start", 4)));
  cluster.settle(4);
  CHECK(copies_stored(cluster) == 3 * kKeys);

  const Ring ring = ring_at(cluster, 0);
  cluster.restart(4);
  CHECK(cluster.run(4, "SET key1 late") != "OK");
  cluster.run_for(3s);
  CHECK(cluster[4].parting() == Parting::removed);
  cluster.restart(4);
  CHECK(cluster.run(4, "PING") == "connection refused");
  CHECK(ring_at(cluster, 0) == ring);
  CHECK(count_holding(cluster, 0, "new") == kKeys);
}

TEST_CASE("removing one of three takes force") {
  SimCluster cluster({});
  set_all(cluster, 0, "v");
  kill(cluster, {2});
  CHECK(mentions(ask(cluster, 0, "removenode start", 2), "fewer copies"));
  REQUIRE(accepted(ask(cluster, 0, "removenode force", 2)));
  cluster.settle(2);
  CHECK(count_holding(cluster, 1, "v") == kKeys);
}

TEST_CASE("a lost rack is removed node by node, in one plan") {
  SimCluster cluster({.nodes = 6});
  set_all(cluster, 0, "v");
  kill(cluster, {2, 5});
  REQUIRE(accepted(ask(cluster, 0, "removenode start", 2)));
  cluster.run_for(10s);
  CHECK(mentions(stall_at(cluster, 1), "n5:7379 must take over data"));
  REQUIRE(accepted(ask(cluster, 1, "removenode start", 5)));
  cluster.settle(4);

  CHECK(ring_at(cluster, 0).epoch == 3);
  CHECK(copies_stored(cluster) == 3 * kKeys);
}

TEST_CASE("removing the node that a change waits for merges the two") {
  SimCluster cluster({.nodes = 5, .racks = 1});
  set_all(cluster, 0, "v");
  block_handoff(cluster);
  REQUIRE(accepted(ask(cluster, 3, "decommission start")));
  await_joint(cluster, 4);
  kill(cluster, {4});
  unblock_handoff(cluster);
  REQUIRE(accepted(ask(cluster, 0, "removenode start", 4)));
  cluster.run_for(3s);
  cluster.settle(3, 5s);
  CHECK(copies_stored(cluster) == 3 * kKeys);
}

TEST_CASE("a dead joiner that is removed stays refused") {
  SimCluster cluster({});
  block_handoff(cluster);
  const int joiner = join(cluster);
  await_joint(cluster, joiner);
  kill(cluster, {joiner});
  REQUIRE(accepted(ask(cluster, 0, "removenode start", joiner)));
  cluster.settle(3, 2s);
  cluster[joiner].start();
  cluster.run_for(3s);
  CHECK(cluster[joiner].parting() == Parting::removed);
}

TEST_CASE("a replacement inherits rack, weight and keys, and only it fetches anything") {
  SimCluster cluster({.nodes = 5});
  REQUIRE(accepted(ask(cluster, 4, "reweight start 2")));
  cluster.run_for(1s);
  cluster.settle(5);
  set_all(cluster, 0, "v");
  cluster.run_for(1s);
  const auto keys = cluster.admin(4, "tablestats")["keys"];
  cluster[4].cut_power();
  cluster.network().drop_if = [](int from, int, const Message& message) {
    return from < 4 && is<SyncMessage, SyncCall>(message);
  };
  const int heir = start_replacement(cluster, 4);
  cluster.run_for(5s);
  cluster.settle(5);

  CHECK(cluster[heir].stored_member()->profile == cluster[4].stored_member()->profile);
  CHECK(cluster.admin(heir, "tablestats")["keys"] == keys);
  cluster.restart(heir);
  cluster.settle(5);
  cluster.restart(4);
  cluster.run_for(3s);
  CHECK(cluster[4].parting() == Parting::replaced);
}

TEST_CASE("a replacement that cannot be one stops, says why and changes nothing") {
  SimCluster cluster({});
  const int heir = cluster.add_machine();
  Description& description = cluster[heir].settings.description;
  const auto failure = [&] {
    cluster[heir].start();
    cluster.run_for(15s);
    return cluster[heir].failure();
  };
  description = {.replaces = id_of(cluster, 2)};
  CHECK(mentions(failure(), "n2:7379 is up"));
  kill(cluster, {2});
  description.rack = "elsewhere";
  CHECK(mentions(failure(), "must have the same"));
  description = {.replaces = {7, 7}};
  CHECK(mentions(failure(), "no such member"));
  CHECK(ring_at(cluster, 0).epoch == 1);

  cluster[1].settings.description.replaces = id_of(cluster, 2);
  cluster.restart(1);
  CHECK(mentions(cluster[1].failure(), "this data directory is a member's"));
}

}  // namespace
}  // namespace gyre
