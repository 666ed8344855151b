// The ring's vote, with slow disks and across splits.
#include <algorithm>
#include <set>

#include "tests/catch.hpp"
#include "tests/cluster/ring_stage.hpp"
#include "tests/cluster/stage.hpp"

namespace gyre {
namespace {

int node_numbered(SimCluster& cluster, std::size_t rank) {
  auto nodes = cluster.running();
  std::ranges::sort(nodes, {}, [&](int node) { return cluster[node].stored_member()->number; });
  return nodes.at(rank);
}

void split(SimCluster& cluster, const std::vector<int>& one, const std::vector<int>& other) {
  for (const int a : one) {
    for (const int b : other) {
      cluster.network().cut(a, b);
      cluster.network().cut(b, a);
    }
  }
}

TEST_CASE("many nodes with slow disks agree on a ring", "[.acceptance]") {
  SimCluster cluster({.nodes = 40, .keyspaces = 1});
  for (int node = 0; node < cluster.size(); ++node) {
    cluster[node].disk().least_sync = 1100ms;
    cluster[node].disk().most_sync = 1300ms;
  }
  cluster.begin(0, "GYRE.ADMIN reweight force 2");
  CHECK(eventually(cluster, 60s, [&] { return ring_at(cluster, 0).epoch > 1; }));
}

TEST_CASE("the ring is not settled while a vote can still change it") {
  SimCluster cluster({.nodes = 4, .racks = 1, .keyspaces = 1});
  const int dead = node_numbered(cluster, 3);
  const int driver = node_numbered(cluster, 0);
  kill(cluster, {dead});
  cluster.network().drop_if = [](int, int, const Message& message) {
    return is<VoteMessage, RingAccepted>(message);
  };
  REQUIRE(accepted(ask(cluster, driver, "removenode start", dead)));
  cluster.run_for(500ms);
  cluster[dead].start();
  cluster.run_for(500ms);

  REQUIRE(has_warned(cluster[driver], "withdrew"));
  CHECK(cluster.admin(driver, "status")["settled"] == false);
}

TEST_CASE("if both sides of a split recover, one yields when they meet") {
  SimCluster cluster({.nodes = 4, .racks = 1, .keyspaces = 1});
  const std::vector one{node_numbered(cluster, 0), node_numbered(cluster, 1)};
  const std::vector other{node_numbered(cluster, 2), node_numbered(cluster, 3)};
  split(cluster, one, other);
  cluster.run_for(6s);
  const bool retries = GENERATE(false, true);
  std::set<Ballot> ballots;
  cluster.network().drop_if = [&](int from, int, const Message& message) {
    const auto* accept = std::get_if<RingAccept>(std::get_if<VoteMessage>(&message));
    if (accept != nullptr && from == one[0]) ballots.insert(accept->ballot);
    return (from == one[1] && is<VoteMessage, RingPrepare>(message)) ||
           (retries && accept != nullptr && from == one[0] && ballots.size() == 1);
  };
  REQUIRE(accepted(recover(cluster, one[0], other)));
  REQUIRE(accepted(recover(cluster, other[0], one)));
  cluster.run_for(30s);
  REQUIRE(ring_at(cluster, one[0]).members.size() == 2);
  cluster.heal();
  cluster.run_for(30s);

  CHECK(cluster.running().size() == 2);
}

TEST_CASE("a node that accepted a recovery chooses no ring without its proposer") {
  SimCluster cluster({.nodes = 5, .racks = 1, .keyspaces = 1});
  const std::vector lost{node_numbered(cluster, 0), node_numbered(cluster, 1),
                         node_numbered(cluster, 2)};
  const int recoverer = node_numbered(cluster, 3);
  const int survivor = node_numbered(cluster, 4);
  split(cluster, lost, {recoverer, survivor});
  cluster.run_for(6s);
  bool has_accepted = false;
  cluster.network().drop_if = [&](int from, int, const Message& message) {
    has_accepted = has_accepted || (from == survivor && is<VoteMessage, RingAccepted>(message));
    return has_accepted && from == recoverer;
  };
  cluster.begin(recoverer, "GYRE.ADMIN recover start " + to_string(id_of(cluster, lost[0])) + " " +
                               to_string(id_of(cluster, lost[1])) + " " +
                               to_string(id_of(cluster, lost[2])));
  REQUIRE(eventually(cluster, 10s, [&] { return ring_at(cluster, recoverer).epoch > 1000; }));
  cluster.heal();
  cluster.isolate(recoverer);
  cluster[survivor].disk().least_sync = cluster[survivor].disk().most_sync = 50ms;

  cluster.run_for(30s);

  CHECK(ring_at(cluster, survivor).epoch == 1);
}

}  // namespace
}  // namespace gyre
