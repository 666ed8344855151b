// FLUSHDB and FLUSHALL, which give keyspaces fresh generations.

#include "tests/catch.hpp"
#include "tests/cluster/handoff_stage.hpp"

namespace gyre {
namespace {

std::string run_in_db(SimCluster& cluster, const std::string& db, const Words& command) {
  return cluster.run_all(0, {{"SELECT", db}, command}).back().text.value_or("(nil)");
}

TEST_CASE("a flush empties its keyspace on every node at once, and its records go") {
  SimCluster cluster({.nodes = 5, .thread_counts = {1, 2}});
  set_all(cluster, 0, "v");
  REQUIRE(run_in_db(cluster, "1", {"SET", "kept", "v"}) == "OK");

  const Duration began = cluster.scheduler().now();
  for (int turn = 0; turn < 10; ++turn) {
    REQUIRE(cluster.run(turn % 5, turn % 2 == 0 ? "FLUSHDB" : "flushdb async") == "OK");
    REQUIRE(cluster.run((turn + 3) % 5, "INCR key1") == "1");
  }
  CHECK(cluster.scheduler().now() - began < 2s);
  CHECK(cluster.run(2, "KEYS *") == "key1");
  CHECK(run_in_db(cluster, "1", {"GET", "kept"}) == "v");
  CHECK(cluster.run(0, "FLUSHDB now") == "ERR syntax error");

  CHECK(cluster.run(1, "FLUSHALL SYNC") == "OK");
  CHECK(run_in_db(cluster, "1", {"GET", "kept"}) == "(nil)");
  CHECK(copies_stored(cluster) == 0);
}

TEST_CASE("flushes on all nodes at once succeed") {
  SimCluster cluster({.seed = GENERATE(1U, 2U, 3U)});
  set_all(cluster, 0, "v");
  const std::vector replies{cluster.begin(0, "FLUSHDB"), cluster.begin(1, "FLUSHALL"),
                            cluster.begin(2, "FLUSHDB"), cluster.begin(2, "FLUSHDB")};
  for (const auto& reply : replies) CHECK(cluster.await(reply) == "OK");
  CHECK(cluster.run(0, "DBSIZE") == "0");
}

TEST_CASE("a node that missed a flush serves no old data, and its own flush is a new one") {
  SimCluster cluster({});
  REQUIRE(cluster.run(2, "SET k old") == "OK");
  cluster.isolate(2);
  REQUIRE(cluster.run(0, "FLUSHDB") == "OK");
  REQUIRE(cluster.run(0, "SET later v") == "OK");
  CHECK(cluster.run(2, "GET k").starts_with("TRYAGAIN"));

  SECTION("once it is back") {
    const auto reply = cluster.begin(2, "FLUSHDB");
    cluster.run_for(100ms);
    cluster.heal();
    CHECK(cluster.await(reply) == "OK");
    CHECK(cluster.run(0, "GET later") == "(nil)");
  }
  SECTION("and is never made after TRYAGAIN") {
    CHECK(cluster.run(2, "FLUSHDB").starts_with("TRYAGAIN no majority"));
    cluster.heal();
    cluster.run_for(10s);
    CHECK(cluster.run(2, "KEYS *") == "later");
  }
}

TEST_CASE("a flush is not acknowledged while a majority of some replicas could serve old data") {
  SimCluster cluster({.nodes = 5, .racks = 1});
  const auto replicas = cluster.replicas(0, "k");
  const int via = replicas[0];
  cluster.isolate(replicas[1]);
  cluster.isolate(replicas[2]);
  CHECK(cluster.run(via, "FLUSHDB").starts_with("ERR outcome unknown: the flush is decided"));
}

TEST_CASE("commands in flight end cleanly, and none that fails counts after the flush") {
  SimCluster cluster({.seed = GENERATE(1U, 2U, 3U, 4U), .thread_counts = {1, 2}});
  std::vector<std::shared_ptr<std::string>> replies;
  const auto flush = cluster.begin(0, "FLUSHDB");
  for (int i = 0; flush->empty(); ++i) {
    replies.push_back(cluster.begin(i % 3, "INCR k" + std::to_string(i)));
    cluster.run_for(200us);
  }
  REQUIRE(*flush == "OK");
  int failed = 0;
  for (std::size_t i = 0; i < replies.size(); ++i) {
    const std::string reply = cluster.await(replies[i]);
    if (reply == "1") continue;
    ++failed;
    CHECK(mentions(reply, "flushed"));
    CHECK(cluster.run(0, "GET k" + std::to_string(i)) == "(nil)");
  }
  CHECK(failed > 0);
}

TEST_CASE("a blocked pop waits on through a flush") {
  SimCluster cluster({});
  std::optional<std::string> popped;
  cluster[1].send_commands({{"BLPOP", "queue", "0"}},
                           [&](const std::vector<SimReply>& replies) { popped = replies[0].text; });
  cluster.run_for(100ms);
  REQUIRE(cluster.run(0, "FLUSHDB") == "OK");
  cluster.run_for(100ms);
  REQUIRE(cluster.run(2, "RPUSH queue job") == "1");
  cluster.run_for(2s);
  CHECK(popped.value_or("nothing") == "queue,job");
}

TEST_CASE("on a bad network and through power cuts, a flush's reply tells what it did") {
  SimCluster cluster({.seed = GENERATE(range(1U, 7U)), .nodes = 4, .keyspaces = 1});
  Random& random = cluster.scheduler().random();
  cluster.network().loss = cluster.network().duplication = cluster.network().straggling = 0.1;
  const auto any_node = [&] { return static_cast<int>(random.below(4)); };
  const auto insist = [&](const std::string& command) {
    std::string reply;
    do {
      reply = cluster.run(any_node(), command);
    } while (reply.starts_with("TRYAGAIN") || reply.starts_with("ERR outcome unknown"));
    return reply;
  };
  int flushed = 0;
  for (int turn = 0; turn < 8; ++turn) {
    REQUIRE(insist("SET k v") == "OK");
    const auto pending = cluster.begin(turn % 4, "FLUSHDB");
    cluster.run_for(random.between(0ms, 20ms));
    cluster.restart((turn + 1 + static_cast<int>(random.below(3))) % 4);
    const std::string reply = cluster.await(pending);
    if (reply == "OK") {
      ++flushed;
      CHECK(insist("GET k") == "(nil)");
    }
    // One in doubt is finished or forgotten by then.
    cluster.run_for(reply == "OK" ? 100ms : 20s);
    if (reply.starts_with("TRYAGAIN")) CHECK(insist("GET k") == "v");
  }
  CHECK(flushed >= 4);
}

TEST_CASE("a join keeps its progress through a stream of flushes") {
  SimCluster cluster({.seed = GENERATE(1U, 2U), .racks = 1, .keyspaces = 2});
  fill(cluster, 1000, 1000);
  set_limit(cluster, "0.3");
  join(cluster);

  int flushes_while_joint = 0;
  REQUIRE(eventually(cluster, 60s, [&] {
    REQUIRE(run_in_db(cluster, "1", {"FLUSHDB"}) == "OK");
    REQUIRE(run_in_db(cluster, "1", {"INCR", "fresh"}) == "1");
    flushes_while_joint += ring_at(cluster, 0).joint ? 1 : 0;
    return ring_at(cluster, 0).committed != 0;
  }));
  CHECK(flushes_while_joint > 5);
  CHECK(bytes_of(cluster, kJoiner, "received_bytes") < 2'000'000);
  CHECK(stored_records(cluster[kJoiner]) > 700);
  finish_join(cluster);
  CHECK(cluster.run(kJoiner, "DBSIZE") == "1000");
  CHECK(run_in_db(cluster, "1", {"GET", "fresh"}) == "1");
}

TEST_CASE("frequent flushes of one keyspace do not put off the upkeep of another") {
  SimCluster cluster({.tombstone_grace = 1s, .keyspaces = 2});
  for_keys(cluster, 0, "SET", "k", 50, {"v"});
  for_keys(cluster, 0, "DEL", "k", 50);
  for (int i = 0; i < 30; ++i) {
    REQUIRE(cluster.run_all(0, {{"SELECT", "1"}, {"FLUSHDB"}}).back().text == "OK");
    cluster.run_for(500ms);
  }

  CHECK(stored_records(cluster[1]) == 0);
}

}  // namespace
}  // namespace gyre
