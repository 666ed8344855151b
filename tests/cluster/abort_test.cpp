// Requests that are cancelled, or that outlive their cause.
#include "tests/catch.hpp"
#include "tests/cluster/ring_stage.hpp"
#include "tests/simulator/convergence.hpp"
#include "tests/simulator/workload.hpp"

namespace gyre {
namespace {

TEST_CASE("an abort at any moment restores the ownership, and leaves nothing over") {
  SimCluster cluster({.seed = GENERATE(range(1U, 13U)), .nodes = 5, .most_page_entries = 3});
  set_all(cluster, 0, "v");
  const Ring before = ring_at(cluster, 0);
  Workload workload(cluster, {.keys = 10, .longest_pause = 10ms, .via = {0, 3}});
  // One gainer gets nothing, so the change cannot finish first.
  const int joiner = join(cluster);
  block_handoff(cluster, 4);
  REQUIRE(accepted(ask(cluster, 1, "decommission start")));
  REQUIRE(accepted(ask(cluster, 2, "reweight start 3")));
  cluster.run_for(cluster.scheduler().random().between(100ms, 1500ms));
  REQUIRE(accepted(ask(cluster, 3, "abort start")));
  cluster.run_for(2s);
  unblock_handoff(cluster);
  cluster.settle(5);
  workload.stop();

  CHECK(ring_at(cluster, 0).members == before.members);
  CHECK(ring_at(cluster, 0).placements == before.placements);
  CHECK(cluster[joiner].parting() == Parting::aborted);
  CHECK(workload.count(Call::Status::replied) == workload.history().size());
  CHECK(workload.read_everything(1));
  CHECK(find_violation(workload.history()) == std::nullopt);
  await_convergence(cluster, {.purged = false});
  CHECK(count_holding(cluster, 4, "v") == kKeys);
}

TEST_CASE("an aborted request stays cancelled though its node slept, and can be made again") {
  SimCluster cluster({.nodes = 4});
  block_handoff(cluster);
  REQUIRE(accepted(ask(cluster, 3, "decommission start")));
  await_joint(cluster, 0);
  cluster[3].cut_power();
  REQUIRE(accepted(ask(cluster, 0, "abort start")));
  cluster.run_for(5s);
  unblock_handoff(cluster);
  cluster[3].start();
  cluster.run_for(5s);
  cluster.settle(4);

  CHECK(ring_at(cluster, 3).epoch == 3);
  decommission(cluster, 3, 3);
}

TEST_CASE("an abort that comes too late does not cancel the next change") {
  SimCluster cluster({});
  block_handoff(cluster);
  join(cluster);
  await_joint(cluster, 2);
  cluster.isolate(2);
  REQUIRE(accepted(ask(cluster, 2, "abort start")));
  cluster[2].cut_power();
  cluster.heal();
  unblock_handoff(cluster);
  cluster.settle(4);

  block_handoff(cluster);
  join(cluster);
  await_joint(cluster, 0);
  cluster[2].start();
  cluster.run_for(3s);
  unblock_handoff(cluster);
  cluster.settle(5);
  CHECK(ring_at(cluster, 0).aborted == 0);
}

TEST_CASE("an old abort does not touch a later change") {
  SimCluster cluster({});
  block_handoff(cluster);
  const int first = join(cluster);
  await_joint(cluster, 2);
  cluster.run_for(1s);
  cluster.isolate(2);
  REQUIRE(accepted(ask(cluster, 2, "abort start")));
  cluster[2].cut_power();
  cluster[first].cut_power();
  cluster.heal();
  block_handoff(cluster);
  cluster.run_for(120s);
  const int second = join(cluster);
  cluster.run_for(10s);
  cluster[2].start();
  cluster.run_for(10s);
  CHECK_FALSE(cluster[second].departed());
}

TEST_CASE("a removal lapses when its subject returns, though its node is down") {
  SimCluster cluster({.nodes = 6, .keyspaces = 1});
  kill(cluster, {2, 5});
  REQUIRE(accepted(ask(cluster, 0, "removenode start", 2)));
  cluster.run_for(2s);
  REQUIRE(ring_at(cluster, 0).epoch == 1);
  cluster[0].cut_power();
  cluster[2].start();
  cluster[5].start();
  cluster.run_for(60s);
  CHECK(accepted(ask(cluster, 2, "reweight plan 2")));
  CHECK(accepted(ask(cluster, 2, "decommission plan")));
  // It comes back for good at the moment when the other is restarted.
  kill(cluster, {2});
  cluster[0].start();
  cluster.run_for(3s);
  cluster[2].start();
  cluster.run_for(10s);
  CHECK_FALSE(cluster[2].departed());
}

TEST_CASE("a leaver takes no request to remove another, which would leave with it") {
  SimCluster cluster({.nodes = 6, .keyspaces = 1});
  block_handoff(cluster);
  REQUIRE(accepted(ask(cluster, 3, "decommission start")));
  kill(cluster, {4});
  CHECK(mentions(ask(cluster, 3, "removenode start", 4), "Ask another node"));
}

}  // namespace
}  // namespace gyre
