#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "tests/catch.hpp"
#include "tests/cluster/ring_stage.hpp"
#include "tests/simulator/workload.hpp"

namespace gyre {
namespace {

TEST_CASE("nodes started together, in any order, form one cluster within 5 s") {
  const int nodes = GENERATE(1, 3, 5);
  SimCluster cluster({.seed = GENERATE(range(1U, 11U)), .nodes = nodes, .form = false});
  Random& random = cluster.scheduler().random();
  for (int node = 0; node < nodes; ++node) {
    cluster.scheduler().after(random.between(0ms, 300ms), [&, node] { cluster[node].start(); });
  }
  cluster.run_for(300ms);
  cluster.settle(nodes, 4s);

  std::set<std::string> ids;
  for (int node = 0; node < nodes; ++node) ids.insert(cluster.admin(node, "info")["cluster_id"]);
  CHECK(ids.size() == 1);
  CHECK(cluster.admin(0, "status")["epoch"] == 1);
}

TEST_CASE("power cuts while founding still leave one cluster") {
  SimCluster cluster({.seed = GENERATE(range(1U, 41U)), .form = false});
  Random& random = cluster.scheduler().random();
  for (int node = 0; node < 3; ++node) cluster[node].start();
  for (int cut = 0; cut < 4; ++cut) {
    cluster.run_for(random.between(0ms, 120ms));
    cluster.restart(static_cast<int>(random.below(3)));
  }
  cluster.settle(3);
  REQUIRE(cluster.run(0, "SET k v") == "OK");
  CHECK(cluster.run(2, "GET k") == "v");
}

TEST_CASE("a command sent while the cluster forms waits for it") {
  SimCluster cluster({.form = false});
  cluster.restart(0);
  CHECK(mentions(cluster.run(0, "SET k v"), "TRYAGAIN this node has not joined a cluster yet"));
  const auto reply = cluster.begin(0, "SET k v");
  cluster[1].start();
  cluster[2].start();
  CHECK(cluster.await(reply) == "OK");
}

TEST_CASE("a join and a decommission under load cost the staying nodes' clients nothing") {
  SimCluster cluster({.seed = GENERATE(range(1U, 9U)), .most_page_entries = 7});
  set_all(cluster, 0, "before");
  Workload workload(cluster, {.keys = 10, .longest_pause = 10ms, .via = {0, 2}});
  join(cluster);
  cluster.run_for(300ms);
  cluster.settle(4);
  decommission(cluster, 1, 3);
  workload.stop();

  CHECK(workload.count(Call::Status::replied) == workload.history().size());
  CHECK(workload.longest_wait() < 250ms);
  CHECK(workload.read_everything(3));
  CHECK(find_violation(workload.history()) == std::nullopt);
  cluster[0].cut_power();
  CHECK(count_holding(cluster, 3, "before") == kKeys);
}

TEST_CASE("after a join every key has exactly three copies") {
  SimCluster cluster({.racks = GENERATE(1, 3)});
  set_all(cluster, 0, "v");
  join(cluster);
  join(cluster);
  cluster.run_for(300ms);
  cluster.settle(5);

  CHECK(copies_stored(cluster) == 3 * kKeys);
  CHECK(cluster.admin(4, "tablestats")["keys"] > kKeys / 4);
}

TEST_CASE("one node grows to three, and shrinks back to another one") {
  SimCluster cluster({.nodes = 1});
  set_all(cluster, 0, "v");
  join(cluster);
  join(cluster);
  cluster.run_for(300ms);
  cluster.settle(3);
  CHECK(copies_stored(cluster) == 3 * kKeys);

  CHECK(mentions(cluster.run(0, "GYRE.ADMIN decommission start"), "fewer copies than now"));
  decommission(cluster, 0, 2);
  decommission(cluster, 2, 1);
  CHECK(count_holding(cluster, 1, "v") == kKeys);
  CHECK(cluster.admin(1, "decommission force").is_null());
}

TEST_CASE("shrinking keeps the writes that the staying replica missed") {
  SimCluster cluster({});
  cluster.isolate(0);
  set_all(cluster, 1, "missed");
  cluster.heal();
  cluster.run_for(1s);

  decommission(cluster, 1, 2);
  decommission(cluster, 2, 1);

  CHECK(count_holding(cluster, 0, "missed") == kKeys);
}

TEST_CASE("a joiner takes the chosen value, whichever replica missed it") {
  SimCluster cluster({.seed = GENERATE(range(1U, 4U)), .most_page_entries = 7});
  const int stale = GENERATE(1, 2);
  set_all(cluster, 0, "old");
  cluster.isolate(stale);
  set_all(cluster, 0, "new");
  cluster.heal();
  cluster.run_for(1s);

  const int joiner = join(cluster);  // It shares a rack with node 0, and takes half of its keys.
  cluster.run_for(300ms);
  cluster.settle(4);
  cluster[3 - stale].cut_power();

  CHECK(count_holding(cluster, joiner, "new") == kKeys);
}

TEST_CASE("handoff does not make a minority's value the majority's") {
  SimCluster cluster({.seed = GENERATE(range(1U, 7U))});
  set_all(cluster, 0, "chosen");
  // Only node 1 accepts "faint", and the others then choose "chosen" again under a higher ballot.
  cluster.network().drop_if = [](int, int, const Message& m) {
    return is<ReplicaRequest, Accept>(m);
  };
  std::vector<Words> writes;
  writes.reserve(kKeys);
  for (int i = 0; i < kKeys; ++i) writes.push_back({"SET", key_name(i), "faint"});
  cluster.run_all(1, writes);
  cluster.heal();
  cluster.isolate(1);
  set_all(cluster, 2, "newer");
  cluster.heal();
  cluster.run_for(1s);

  const int joiner = join(cluster);
  cluster.run_for(300ms);
  cluster.settle(4);
  cluster[2].cut_power();

  CHECK(count_holding(cluster, joiner, "newer") == kKeys);
}

TEST_CASE("a node that slept through a move learns the ring before it answers") {
  SimCluster cluster({.nodes = 6});
  set_all(cluster, 0, "old");
  cluster[5].freeze();
  join(cluster);
  join(cluster);
  cluster.run_for(20s);
  REQUIRE(cluster.admin(0, "status")["settled"] == true);
  set_all(cluster, 6, "new");

  cluster[5].thaw();

  CHECK(count_holding(cluster, 5, "new") == kKeys);
}

TEST_CASE("a node that cannot learn the new ring cannot write by the old one") {
  SimCluster cluster({});
  cluster.network().drop_if = [](int from, int to, const Message& m) {
    return (to == 0 && is<GossipMessage, RingReply>(m)) ||
           (from == 0 && std::holds_alternative<VoteMessage>(m));
  };
  join(cluster);
  cluster.run_for(20s);
  REQUIRE(cluster.admin(1, "status")["epoch"] == 3);

  CHECK(cluster.run(0, "SET k v") == "TRYAGAIN the ring is changing");
  cluster.heal();
  CHECK(cluster.run(0, "SET k v") == "OK");
}

TEST_CASE("a ring that only its proposer knows to be chosen is not replaced by another") {
  SimCluster cluster({});
  cluster.network().drop_if = [](int from, int, const Message& m) {
    return (from == 0 && is<GossipMessage, RingReply>(m)) || is<SyncMessage, SyncCall>(m);
  };
  join(cluster);
  cluster.run_for(900ms);
  REQUIRE(cluster.admin(0, "status")["epoch"] == 2);
  REQUIRE(cluster.admin(1, "status")["epoch"] == 1);
  cluster[0].cut_power();

  join(cluster);  // Node 1's own plan has both joiners.
  cluster.run_for(10s);

  const bool same_ring = cluster[1].platter.at("n/ring") == cluster[0].platter.at("n/ring");
  CHECK(same_ring);
}

TEST_CASE("leftovers in a gained range do not come to life") {
  SimCluster elsewhere({.nodes = 1});
  set_all(elsewhere, 0, "leftover");
  SimCluster cluster({});
  const int joiner = cluster.add_machine();
  for (const auto& [key, record] : elsewhere[0].platter) {
    if (PartitionKey::of_record(key)) cluster[joiner].platter[key] = record;
  }
  cluster[joiner].start();
  cluster.run_for(300ms);
  cluster.settle(4);

  CHECK(count_holding(cluster, joiner, "leftover") == 0);
}

TEST_CASE("a transition survives the death of its driver and a restart of the joiner") {
  SimCluster cluster({.seed = GENERATE(range(1U, 16U)), .most_page_entries = 3});
  set_all(cluster, 0, "v");
  Random& random = cluster.scheduler().random();
  const int joiner = join(cluster);
  cluster.run_for(random.between(200ms, 700ms));
  cluster[0].cut_power();
  cluster.run_for(random.between(0ms, 200ms));
  cluster.restart(joiner);
  cluster.run_for(1s);

  cluster.settle(4);

  CHECK(count_holding(cluster, joiner, "v") == kKeys);
}

TEST_CASE("a cluster restarts without its seeds") {
  SimCluster cluster({});
  set_all(cluster, 0, "v");
  cluster.run_for(1s);
  for (int node = 0; node < 3; ++node) {
    cluster[node].settings.seeds.clear();
    cluster[node].cut_power();
  }
  for (int node = 0; node < 3; ++node) cluster[node].start();
  cluster.settle(3);
  CHECK(count_holding(cluster, 2, "v") == kKeys);
}

TEST_CASE("a wiped node does not vote in the name of the one before it") {
  SimCluster cluster({});
  cluster.isolate(2);
  REQUIRE(cluster.run(0, "SET k v") == "OK");
  cluster[0].cut_power();
  cluster[1].cut_power();
  cluster[1].platter.clear();
  cluster.heal();
  cluster.restart(1);
  cluster.run_for(3s);

  CHECK(cluster.run(2, "GET k").starts_with("TRYAGAIN no majority"));
  cluster.restart(0);
  CHECK(cluster.run(2, "GET k") == "v");
}

TEST_CASE("a data directory may move, but of two copies only one runs") {
  SimCluster cluster({});
  set_all(cluster, 0, "v");
  const int copy = cluster.add_machine();
  cluster[copy].settings.description = {};
  cluster[copy].platter = cluster[2].platter;

  for (int attempt = 0; attempt < 2; ++attempt) {
    cluster.restart(copy);
    CHECK(cluster.run(copy, "SET key1 twin") != "OK");
    CHECK(
        mentions(cluster[copy].failure(), "a copy or an older state of that of the node at \"n2"));
  }
  CHECK(cluster[2].failure().empty());

  cluster[2].cut_power();
  cluster[copy].start();
  cluster.run_for(3s);
  CHECK(count_holding(cluster, copy, "v") == kKeys);
  cluster[2].start();
  cluster.run_for(1s);
  CHECK(mentions(cluster[2].failure(), "node at \"n3"));
  CHECK(cluster[copy].failure().empty());
}

TEST_CASE("a changed rack, weight or cluster name is refused, and one left out is remembered") {
  SimCluster cluster({});
  Description& description = cluster[1].settings.description;
  const Description original = description;
  const Platter before = (cluster[1].cut_power(), cluster[1].platter);
  const auto failure = [&] {
    cluster.restart(1);
    description = original;
    return cluster[1].failure();
  };

  description.rack = "elsewhere";
  CHECK(mentions(failure(), "Start it with --rack r1"));
  description.weight = 2;
  CHECK(mentions(failure(), "Start it with --weight 1"));
  description.cluster_name = "other";
  CHECK(mentions(failure(), "--cluster-name 'gyre'"));
  CHECK(cluster[1].platter == before);

  description.rack.reset();
  CHECK(failure().empty());
  CHECK(cluster.admin(1, "info")["rack"] == "r1");
}

TEST_CASE("data of an unknown format is refused untouched") {
  SimCluster cluster({.nodes = 1});
  cluster[0].cut_power();
  cluster[0].platter.at("n/identity").front() = 99;
  const Platter before = cluster[0].platter;
  cluster.restart(0);
  CHECK(mentions(cluster[0].failure(), "format that this version of Gyre does not know"));
  CHECK(cluster[0].platter == before);
}

TEST_CASE("decommission is refused while a node that must take the data is down") {
  SimCluster cluster({.nodes = 4});
  cluster[3].cut_power();
  cluster.run_for(5s);
  CHECK(mentions(cluster.run(0, "GYRE.ADMIN decommission start"), "n3:7379 must take over data"));
  CHECK(cluster.admin(0, "status")["settled"] == true);
}

}  // namespace
}  // namespace gyre
