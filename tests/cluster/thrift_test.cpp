// The messages and fsyncs that rounds save, and that saving them costs no answer its truth or time.
#include "tests/catch.hpp"
#include "tests/cluster/stage.hpp"

namespace gyre {
namespace {

// Counts the messages of that kind from now on. Nothing is repaired meanwhile.
template <typename Group, typename Inner>
std::shared_ptr<int> count_sent(SimCluster& cluster) {
  auto count = std::make_shared<int>(0);
  cluster.network().drop_if = [count](int, int, const Message& message) {
    if (is<Group, Inner>(message)) ++*count;
    return std::holds_alternative<SyncMessage>(message);
  };
  return count;
}

Duration time_to_set(SimCluster& cluster, int via, const std::string& key) {
  const Duration began = cluster.scheduler().now();
  Duration took{};
  cluster[via].send_commands({{"SET", key, "v"}},
                             [&](const auto&) { took = cluster.scheduler().now() - began; });
  REQUIRE(eventually(cluster, 3s, [&] { return took > 0s; }));
  return took;
}

TEST_CASE("the third replica stores a lone write within moments, with no repair") {
  SimCluster cluster({.thread_counts = {GENERATE(1U, 2U)}});
  const auto accepts = count_sent<ReplicaRequest, Accept>(cluster);
  REQUIRE(cluster.run(0, "SET k v") == "OK");
  cluster.run_for(19ms);

  for (int node = 0; node < 3; ++node) CHECK(stored(cluster[node], "k"));
  CHECK(*accepts == 2);
}

TEST_CASE("a slow disk among the first two replicas does not hold a write up") {
  SimCluster cluster({.most_sync = 500us});
  REQUIRE(cluster.run(0, "SET warm up") == "OK");
  SimDisk& slow = cluster[GENERATE(0, 1, 2)].disk();
  slow.least_sync = slow.most_sync = 1s;

  CHECK(time_to_set(cluster, 0, "k") < 45ms);
}

TEST_CASE("a read that meets a replica at leisure asks another, and needs no round") {
  SimCluster cluster({.most_sync = 300us});
  REQUIRE(cluster.run(0, "SET k old") == "OK");
  cluster.run_for(50ms);
  int laggard = -1;
  int prepares = 0;
  cluster.network().drop_if = [&](int, int to, const Message& message) {
    if (is<ReplicaRequest, Prepare>(message)) ++prepares;
    if (!is<ReplicaRequest, Accept>(message)) return false;
    const bool at_leisure = std::get<Accept>(std::get<ReplicaRequest>(message)).at_leisure;
    if (at_leisure) laggard = to;
    return at_leisure;
  };
  REQUIRE(cluster.run(0, "SET k new") == "OK");
  cluster.run_for(10ms);
  REQUIRE(laggard > 0);
  prepares = 0;

  CHECK(cluster.run(laggard, "GET k") == "new");
  CHECK(prepares == 0);
}

TEST_CASE("only one replica sends a settled value") {
  SimCluster cluster({.nodes = 4, .racks = 4});
  const auto key = key_not_on(cluster, 0);
  const std::string value(5000, 'v');
  REQUIRE(cluster.run(0, "SET " + key + " " + value) == "OK");
  cluster.run_for(300ms);
  std::size_t bytes = 0;
  cluster.network().alter = [&](int, int, Message& message) {
    if (!is<ReplicaReply, Snapshot>(message)) return;
    bytes += std::get<Snapshot>(std::get<ReplicaReply>(message)).head.size();
  };

  CHECK(cluster.run(0, "GET " + key) == value);
  CHECK(bytes / value.size() == 1);
}

TEST_CASE("a witness that alone has the newest value is asked for it") {
  const auto [command, reply] =
      GENERATE(table<const char*, const char*>({{"GET n", "2"}, {"INCR n", "3"}}));
  SimCluster cluster({});
  REQUIRE(cluster.run(0, "SET n 1") == "OK");
  cluster.run_for(50ms);
  cluster.network().drop_if = [](int, int to, const Message& message) {
    return std::holds_alternative<SyncMessage>(message) ||
           (to == 2 && is<ReplicaRequest, Accept>(message));
  };
  REQUIRE(cluster.run(0, "INCR n") == "2");
  cluster.run_for(500ms);

  CHECK(cluster.run(2, command) == reply);
}

}  // namespace
}  // namespace gyre
