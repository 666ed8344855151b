// Merging, reweighting and previewing ring changes.
#include <algorithm>
#include <cmath>

#include "ring/topology.hpp"
#include "tests/catch.hpp"
#include "tests/cluster/ring_stage.hpp"
#include "tests/simulator/workload.hpp"

namespace gyre {
namespace {

double owns(SimCluster& cluster, int node) {
  const Ring ring = ring_at(cluster, node);
  return Topology(ring).ownership(ring.keyspaces.front()).at(cluster[node].stored_member()->number);
}

bool is_about(double value, double expected) {
  UNSCOPED_INFO(value);
  return std::abs(value / expected - 1) < 0.03;
}

TEST_CASE("five nodes started at once join in one plan, and clients see no error") {
  SimCluster cluster({.seed = GENERATE(range(1U, 5U)), .most_page_entries = 7});
  set_all(cluster, 0, "v");
  Workload workload(cluster, {.keys = 10, .longest_pause = 10ms, .via = {0, 1, 2}});
  for (int joiner = 0; joiner < 5; ++joiner) {
    join(cluster);
    cluster.run_for(80ms);
  }
  cluster.settle(8);
  workload.stop();

  CHECK(ring_at(cluster, 0).epoch == 3);
  CHECK(workload.count(Call::Status::replied) == workload.history().size());
  CHECK(workload.read_everything(7));
  CHECK(find_violation(workload.history()) == std::nullopt);
  CHECK(count_holding(cluster, 5, "v") == kKeys);
}

TEST_CASE("a join, a leave and a change of weight make one plan") {
  SimCluster cluster({.nodes = 5, .racks = 1});
  set_all(cluster, 0, "v");
  join(cluster);
  REQUIRE(accepted(ask(cluster, 1, "decommission start")));
  REQUIRE(accepted(ask(cluster, 2, "reweight start 1.5")));
  cluster.run_for(2s);
  cluster.settle(5);

  CHECK(ring_at(cluster, 0).epoch == 3);
  CHECK(cluster[1].parting() == Parting::decommissioned);
  CHECK(is_about(owns(cluster, 2), 3 * 1.5 / 5.5));
  CHECK(copies_stored(cluster) == 3 * kKeys);
}

TEST_CASE("a slow change that has barely begun starts over to take in a later one") {
  SimCluster cluster({});
  set_all(cluster, 0, "v");
  block_handoff(cluster);
  join(cluster);
  await_joint(cluster, 0);
  join(cluster);
  cluster.run_for(10s);

  const Ring ring = ring_at(cluster, 0);
  CHECK(std::ranges::count(ring.members, MemberState::joining, &Member::state) == 2);
  CHECK(ring.epoch == 4);
  unblock_handoff(cluster);
  cluster.settle(5);
  CHECK(copies_stored(cluster) == 3 * kKeys);
}

TEST_CASE("a change that is well on its way is finished before a later one") {
  SimCluster cluster({});
  block_handoff(cluster, 4);
  join(cluster);
  join(cluster);
  cluster.run_for(2s);
  join(cluster);
  cluster.run_for(10s);

  CHECK(ring_at(cluster, 0).epoch == 2);
  CHECK(mentions(stall_at(cluster, 0), "n4:7379 gets no answer"));
  unblock_handoff(cluster);
  cluster.settle(6);
}

TEST_CASE("a new weight outlives restarts, whatever the old option says") {
  SimCluster cluster({.nodes = 6});
  cluster[0].settings.description.weight = 1;
  REQUIRE(accepted(ask(cluster, 0, "reweight start 3")));
  CHECK(cluster.admin(0, "status")["nodes"][0]["state"] == "moving");
  cluster.restart(0);
  cluster.run_for(1s);
  cluster.settle(6);
  cluster.restart(0);
  cluster.settle(6);

  CHECK(is_about(owns(cluster, 0), 0.75));
  CHECK(cluster.admin(0, "info")["weight"] == 3);
  CHECK(has_warned(cluster[0], "--weight 1 is ignored"));
}

TEST_CASE("of two that ask at once to be the node that can be spared, one stays") {
  SimCluster cluster({.seed = GENERATE(range(1U, 6U)), .nodes = 4});
  const auto first = cluster.begin(1, "GYRE.ADMIN decommission start");
  const auto second = cluster.begin(2, "GYRE.ADMIN decommission start");
  REQUIRE(accepted(cluster.await(first)));
  REQUIRE(accepted(cluster.await(second)));
  cluster.run_for(3s);
  cluster.settle(3);

  REQUIRE(cluster[1].departed() != cluster[2].departed());
  CHECK(has_warned(cluster[cluster[1].departed() ? 2 : 1], "fewer copies"));
}

TEST_CASE("a plan tells what would happen, and changes nothing") {
  SimCluster cluster({.nodes = 4, .racks = 1});
  set_all(cluster, 0, std::string(1000, 'v'));
  cluster.run_for(5s);
  REQUIRE(accepted(ask(cluster, 0, "setstreamthroughput 0.01")));

  const auto plan = cluster.admin(3, "decommission plan");
  CHECK(plan["nodes"][3]["role"] == "leaves");
  CHECK(is_about(plan["nodes"][0]["owns_before"], 0.75));
  CHECK(is_about(plan["nodes"][0]["owns_after"], 1));
  CHECK(plan["bytes"] > 0.5 * kKeys * 1000);
  CHECK(plan["bytes"] < 3 * kKeys * 1000);
  CHECK(plan["under_replicated"]["after"] == 0);
  CHECK(plan["refusal"].is_null());
  cluster.run_for(1s);
  CHECK(cluster.admin(3, "decommission plan")["estimated_seconds"] > 5);

  const auto joining = cluster.admin(0, "join plan new:1 dc1 r0 localhost 1");
  CHECK(joining["nodes"][4]["address"] == "new:1");
  CHECK(is_about(joining["nodes"][4]["owns_after"], 0.6));
  CHECK(mentions(cluster.admin(0, "reweight plan 100")["warnings"].dump(), "n0:7379"));
  CHECK(cluster.admin(0, "status")["epoch"] == 1);
  CHECK(cluster.admin(0, "status")["settled"] == true);
}

TEST_CASE("a request that makes no sense is refused with its cause") {
  SimCluster cluster({});
  const auto refusal = GENERATE(table<const char*, const char*>({
      {"abort start", "no ring change is running"},
      {"reweight start nan", "not between"},
      {"reweight start 0", "not between"},
      {"reweight start heavy", "not a number"},
      {"reweight now 2", "plan, start or force"},
      {"removenode start n1", "not a node's id"},
      {"removenode start 0c6f1c0e-6a57-4c0b-9d53-1f0f5f3c2a11", "not a member"},
      {"recover plan", "all members are up"},
      {"setstreamthroughput -1", "neither 0"},
      {"setstreamthroughput inf", "neither 0"},
      {"join start a:1 dc1 r0 host 1", "by being started"},
  }));
  const auto reply = ask(cluster, 0, std::get<0>(refusal));
  CAPTURE(reply);
  CHECK(mentions(reply, std::get<1>(refusal)));
  CHECK(cluster.admin(0, "status")["settled"] == true);
}

TEST_CASE("the stream limit reaches every node, later ones too, and outlives restarts") {
  SimCluster cluster({});
  cluster.isolate(2);
  REQUIRE(accepted(ask(cluster, 2, "setstreamthroughput 5")));
  cluster.run_for(1s);
  REQUIRE(accepted(ask(cluster, 0, "setstreamthroughput 2.5")));
  cluster.heal();
  cluster.run_for(3s);
  for (int node = 0; node < 3; ++node) cluster[node].cut_power();
  for (int node = 0; node < 3; ++node) cluster[node].start();
  join(cluster);
  cluster.settle(4);
  for (int node = 0; node < 4; ++node) {
    CHECK(cluster.admin(node, "setstreamthroughput")["mib_per_s"] == 2.5);
  }
}

}  // namespace
}  // namespace gyre
