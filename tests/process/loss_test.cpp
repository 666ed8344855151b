// Nodes that are dead for good, and those that turn up where they no longer belong.
#include <array>

#include "tests/process/busy_cluster.hpp"
#include "tests/process/mentions.hpp"
#include "tests/storage/files.hpp"

namespace gyre {
namespace {

// Returns the node's id.
std::string kill_and_await_down(TestCluster& cluster, TestNode& victim) {
  std::string id = victim.id();
  victim.kill();
  for (auto& node : cluster.nodes()) {
    if (node.is_running()) node.await_down(victim);
  }
  return id;
}

// On its old data, which it must keep.
void check_refused(TestNode& node, const TestNode& member, const std::string& cause) {
  const Json epoch = member.admin({"status"}).at("epoch");
  node.start();
  REQUIRE(node.program().await_exit() == 1);
  CHECK_THAT(node.program().err(), mentions("removed from its cluster") && mentions(cause));
  CHECK(bytes_under(node.data_dir) > 100'000);
  CHECK(member.admin({"status"}).at("epoch") == epoch);
}

void remove_dead_node(Rigor rigor) {
  BusyCluster cluster(rigor, kFourRacks);
  cluster.start_load(cluster[1]);
  REQUIRE_THROWS_WITH(cluster[1].run({"removenode", cluster[0].id(), "--yes"}), mentions("is up"));
  const std::string id = kill_and_await_down(cluster, cluster[0]);
  CHECK_THAT(cluster[1].run({"status"}), mentions("gyre removenode " + id));
  REQUIRE_THROWS_WITH(cluster[1].run({"recover", "--yes"}), mentions("nothing to recover"));

  const Json plan = cluster[1].ask({"removenode", id, "--yes"});
  CHECK(plan.at("under_replicated").at("now") > 0.7);
  CHECK(plan.at("under_replicated").at("after") == 0);
  cluster.verify();
  check_refused(cluster[0], cluster[1], "gyre removenode");
  if (rigor == Rigor::quick) return;

  const std::string next = kill_and_await_down(cluster, cluster[2]);
  REQUIRE_THROWS_WITH(cluster[1].run({"removenode", next, "--yes"}), mentions("--force"));
  cluster[1].run({"removenode", next, "--yes", "--force"});
  CHECK(cluster[1].admin({"status"}).at("replicas").at("actual") == 2);
}

TEST_CASE("removenode restores every copy, and the node is refused when it returns") {
  remove_dead_node(Rigor::quick);
}

TEST_CASE("removenode restores every copy of more data, and drops one only if forced",
          "[.acceptance]") {
  remove_dead_node(Rigor::acceptance);
}

// The ring's tokens, as they would be had `heir` always been in the place of `dead`.
Json tokens_after(Json tokens, const TestNode& dead, const TestNode& heir) {
  for (auto& token : tokens) {
    if (token.at("address") == dead.address.text())
      token.update({{"address", heir.address.text()}, {"id", heir.id()}});
    for (auto& replica : token.at("replicas")) {
      if (replica == dead.address.text()) replica = heir.address.text();
    }
  }
  return tokens;
}

void replace_dead_node(Rigor rigor, bool at_old_address) {
  auto flags = kThreeRacks;
  flags.push_back({"--rack", "r1", "--weight", "2"});
  BusyCluster cluster(rigor, flags);
  cluster.start_load(cluster[1]);
  const Json before = tokens_of(cluster[1]);
  TestNode& dead = cluster[3];
  const std::string id = kill_and_await_down(cluster, dead);

  TestNode& misfit = cluster.add({"--replace", id, "--rack", "r2"});
  misfit.start();
  REQUIRE(misfit.program().await_exit() == 1);
  CHECK_THAT(misfit.program().err(), mentions("rack r1"));

  TestNode& heir = cluster.add({"--replace", id});
  if (at_old_address) heir.address = dead.address;
  heir.start();
  cluster.verify();
  CHECK(tokens_of(cluster[1]) == tokens_after(before, dead, heir));
  CHECK(heir.admin({"info"}).at("weight") == 2);

  // With the same command line.
  heir.kill();
  heir.start();
  cluster.await_settled();
  if (at_old_address) dead.address = free_address();
  check_refused(dead, heir, "--replace");
}

TEST_CASE("a replacement gets exactly the dead node's ranges, at its old address") {
  replace_dead_node(Rigor::quick, true);
}

TEST_CASE("a replacement gets exactly the dead node's ranges, at any address", "[.acceptance]") {
  replace_dead_node(Rigor::acceptance, GENERATE(false, true));
}

void recover_from_one_of_three(Rigor rigor) {
  BusyCluster cluster(rigor);
  TestNode& survivor = cluster[2];
  // What the survivor had missed would be lost.
  cluster.verify();
  cluster[0].kill();
  const std::string id = kill_and_await_down(cluster, cluster[1]);
  survivor.await_down(cluster[0]);
  CHECK_THAT(survivor.run({"status"}), mentions("gyre recover"));
  REQUIRE_THROWS_WITH(survivor.run({"removenode", id, "--yes", "--force"}),
                      mentions("gyre recover"));

  CHECK_THAT(survivor.run({"recover", "--yes"}),
             mentions("Without a majority: 100.0%") && mentions("LOST") && mentions("Add nodes"));
  CHECK(survivor.admin({"status"}).at("nodes").size() == 1);
  cluster.start_load(survivor);
  for (const auto* rack : {"r1", "r2"}) cluster.add({"--rack", rack}).start();
  cluster.verify();
  check_refused(cluster[0], survivor, "gyre recover");
}

TEST_CASE("recover goes on from one node of three, and new nodes restore every copy") {
  recover_from_one_of_three(Rigor::quick);
}

TEST_CASE("recover goes on from one node of three with more data", "[.acceptance]") {
  recover_from_one_of_three(Rigor::acceptance);
}

TEST_CASE("a node of another cluster of the same name changes nothing in either") {
  TestCluster ours(kThreeRacks);
  TestCluster theirs(kThreeRacks);
  const std::array clusters{&ours, &theirs};
  std::vector<Json> rings;
  for (auto* cluster : clusters) {
    cluster->start();
    (*cluster)[0].run({"put", "home", (*cluster)[0].data_dir});
    rings.push_back((*cluster)[0].admin({"ring"}));
  }

  // It has our seeds, and sits where our nodes call a member.
  TestNode& stranger = theirs[2];
  const TestNode proper{.address = stranger.address, .flags = stranger.flags};
  stranger.kill();
  ours[2].kill();
  stranger.address = ours[2].address;
  stranger.flags = ours[2].flags;
  stranger.start();
  stranger.program().await_log("another cluster");
  ours[0].await_down(ours[2]);
  CHECK(ours[0].run({"get", "home"}) == ours[0].data_dir);

  stranger.kill();
  stranger.address = proper.address;
  stranger.flags = proper.flags;
  for (std::size_t i = 0; i < clusters.size(); ++i) {
    TestCluster& cluster = *clusters.at(i);
    cluster.start();
    CHECK(cluster[0].admin({"ring"}) == rings[i]);
    for (const auto& node : cluster.nodes()) {
      CHECK(node.admin({"gossipinfo"}).at("nodes").size() == 3);
      CHECK(node.run({"get", "home"}) == cluster[0].data_dir);
    }
  }
}

}  // namespace
}  // namespace gyre
