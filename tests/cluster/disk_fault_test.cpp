// Stories of disks that are damaged or full.
#include "tests/catch.hpp"
#include "tests/cluster/stage.hpp"

namespace gyre {
namespace {

// The node restarts to find that the record has vanished.
void lose(SimCluster& cluster, int node, const std::string& key) {
  Machine& machine = cluster[node];
  const auto record_key = record_key_of(machine, key);
  machine.cut_power();
  machine.damage({record_key, key_after(record_key)}, Notice::at_once);
  machine.platter.erase(record_key);
  cluster.restart(node);
}

TEST_CASE("a damaged replica ends up whole, and revives nothing that was purged") {
  SimCluster cluster({.seed = GENERATE(range(1U, 5U)),
                      .nodes = GENERATE(2, 3),
                      .most_page_entries = 7,
                      .tombstone_grace = 1s});
  for (const auto* prefix : {"kept", "{t}kept", "gone", "{t}gone"}) {
    for (const auto* value : {"old", "new"}) for_keys(cluster, 0, "SET", prefix, 40, {value});
  }
  for (const auto* prefix : {"gone", "{t}gone"}) for_keys(cluster, 0, "DEL", prefix, 40);
  cluster.run_for(15s);
  REQUIRE(stored_records(cluster[1]) == 81);
  cluster.admin(1, "compact");

  cluster[1].damage(span_of_all_data(), Notice::at_once);
  REQUIRE_FALSE(converged(cluster));
  CHECK(cluster.run(1, "MGET kept1 {t}kept1 gone1 {t}gone1") == "new,new,(nil),(nil)");

  CHECK(eventually(cluster, 10s, [&] { return is_whole(cluster, 1); }));
  CHECK(converged(cluster));
  CHECK(stored_records(cluster[1]) == 81);
  CHECK(cluster[1].warnings().size() == 1);
}

TEST_CASE("a replica that may have forgotten a write does not vote until it has resynced") {
  SimCluster cluster({});
  cluster.isolate(2);
  REQUIRE(cluster.run(0, "SET k v") == "OK");
  cluster[0].cut_power();
  cluster.heal();
  lose(cluster, 1, "k");
  cluster.run_for(5s);
  cluster.restart(1);

  CHECK(cluster.run(2, "GET k")
            .starts_with("TRYAGAIN no majority: a replica of the key has damaged"));
  CHECK(cluster.run(2, "SET other v") == "OK");

  cluster[0].start();
  REQUIRE(eventually(cluster, 20s, [&] { return is_whole(cluster, 1); }));
  cluster[0].cut_power();
  CHECK(cluster.run(2, "GET k") == "v");
}

TEST_CASE("a replica that may have forgotten is no source for another") {
  SimCluster cluster({});
  cluster.isolate(2);
  REQUIRE(cluster.run(0, "SET k v") == "OK");
  cluster.heal();
  cluster.network().drop_if = [](int, int, const Message& m) {
    return std::holds_alternative<SyncMessage>(m);
  };
  lose(cluster, 0, "k");
  lose(cluster, 1, "k");
  cluster.heal();
  cluster.run_for(30s);

  // Both copies are gone. An error is the only true answer.
  CHECK(cluster.run(2, "GET k").starts_with("TRYAGAIN"));
}

TEST_CASE("a round cannot count a vote that its replica has forgotten since") {
  SimCluster cluster({});
  REQUIRE(cluster.run(0, "SET k old") == "OK");
  cluster.run_for(20ms);
  cluster.network().drop_if = [](int, int, const Message& m) {
    return is<ReplicaRequest, Accept>(m);
  };
  const auto reply = cluster.begin(0, "SET k new");  // Node 0 accepts, and counts that.
  cluster.run_for(20ms);
  cluster[0].damage(span_of_all_data(), Notice::at_once);
  cluster.run_for(10ms);
  REQUIRE(eventually(cluster, 1s, [&] { return is_whole(cluster, 0); }));

  cluster.network().drop_if = [](int, int to, const Message& m) {
    return (to == 2 && is<ReplicaRequest, Accept>(m)) || std::holds_alternative<SyncMessage>(m);
  };
  REQUIRE(cluster.await(reply) == "OK");
  cluster[1].cut_power();

  CHECK(cluster.run(2, "GET k") == "new");
}

TEST_CASE("with no other replica, damaged keys are refused until the loss is accepted") {
  SimCluster cluster({.nodes = 1});
  for_keys(cluster, 0, "SET", "key", 2, {"v"});
  lose(cluster, 0, "key0");
  cluster.run_for(5s);
  CHECK(cluster.run(0, "GET key0").starts_with("TRYAGAIN"));
  CHECK(cluster.run(0, "GET key1") == "v");
  CHECK(cluster.admin(0, "status").at("nodes").at(0).at("unmendable") == true);
  CHECK(cluster[0].warnings().back().find("--accept-loss") != std::string::npos);
  cluster.admin(0, "repair start");
  cluster.run_for(1s);
  CHECK(cluster.admin(0, "repair status").at("error").dump().find("cannot fetch") !=
        std::string::npos);

  CHECK(cluster.admin(0, "repair accept-loss").at("spans") == 1);

  CHECK(cluster.run(0, "GET key0") == "(nil)");
  CHECK(cluster.run(0, "SET key0 again") == "OK");
}

TEST_CASE("full disks refuse writes at once, serve reads and deletions, and recover") {
  SimCluster cluster({});
  for_keys(cluster, 0, "SET", "key", 2, {"v"});
  cluster[0].room = cluster[1].room = Room::low;
  const auto began = cluster.scheduler().now();

  const auto replies = cluster.run_all(
      2,
      {{"GET", "key0"}, {"SET", "key0", "w"}, {"GET", "key0"}, {"DEL", "key1"}, {"GET", "key1"}});

  CHECK(cluster.scheduler().now() - began < 100ms);
  CHECK(replies[0].text == "v");
  CHECK(replies[1].text.value_or("").starts_with("TRYAGAIN the disk is full on too many"));
  CHECK(replies[2].text == "v");
  CHECK(replies[3].text == "1");
  CHECK_FALSE(replies[4].text);

  cluster[0].room = cluster[1].room = Room::none;
  CHECK(cluster.run(0, "GET key0") == "v");
  CHECK(cluster.run(0, "DEL key0").starts_with("TRYAGAIN the disk is full"));
  cluster[0].room = Room::ample;
  CHECK(cluster.run(1, "SET key0 w") == "OK");
}

TEST_CASE("one full disk costs no write, takes no more data, and catches up when it has room") {
  SimCluster cluster({});
  cluster[1].room = GENERATE(Room::low, Room::none);
  for (int via = 0; via < 3; ++via) {
    for_keys(cluster, via, "SET", "key" + std::to_string(via), 100, {"v"});
  }
  cluster.run_for(20s);
  CHECK(stored_records(cluster[1]) == 0);
  CHECK(cluster.admin(0, "status").dump().find(R"("disk_full":true)") != std::string::npos);

  cluster[1].room = Room::ample;

  CHECK(eventually(cluster, 30s, [&] { return converged(cluster); }));
}

}  // namespace
}  // namespace gyre
