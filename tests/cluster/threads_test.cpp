// Nodes whose partitions are spread over several threads.
#include <set>

#include "tests/catch.hpp"
#include "tests/cluster/ring_stage.hpp"
#include "tests/cluster/stage.hpp"

namespace gyre {
namespace {

TEST_CASE("acknowledged writes outlast power cuts that change every node's number of threads") {
  const auto seed = GENERATE(range(1U, 5U));
  CAPTURE(seed);
  SimCluster cluster({.seed = seed, .keyspaces = 1, .thread_counts = {1, 2, 3, 5}});
  for (const std::string value : {"first", "second"}) {
    set_all(cluster, 0, value);
    for (int node = 0; node < 3; ++node) cluster[node].cut_power();
    for (int node = 0; node < 3; ++node) cluster.restart(node);

    CHECK(count_holding(cluster, 1, value) == kKeys);
  }
}

TEST_CASE("commands on one key keep their order and count once, whichever thread takes them") {
  SimCluster cluster({.thread_counts = {4}});
  std::set<std::string> counts;
  for (int client = 0; client < 24; ++client) {
    cluster[client % 3].send_commands(std::vector<Words>(10, {"INCR", "n"}), [&](const auto& all) {
      for (std::size_t i = 0; i < all.size(); ++i) {
        counts.insert(all[i].text.value());
        if (i > 0) CHECK(std::stoi(all[i - 1].text.value()) < std::stoi(all[i].text.value()));
      }
    });
  }
  cluster.run_for(2s);

  CHECK(counts.size() == 240);
  CHECK(cluster.run(0, "GET n") == "240");
}

TEST_CASE("threads follow the cluster's time when it is put back") {
  SimCluster cluster({.thread_counts = {2}});
  for (const Duration error : {Duration(1h), Duration()}) {
    for (int node = 0; node < 3; ++node) cluster[node].clock_error = error;
    cluster.run_for(10s);
    REQUIRE(cluster.run(0, "SET k v EX 600") == "OK");
  }

  CHECK(cluster.run(1, "TTL k") == "600");
  CHECK(cluster.run(0, "GET k") == "v");
}

TEST_CASE("a large value that keeps growing is read from another thread") {
  SimCluster cluster({.segment_bytes = 1U << 24U, .thread_counts = {4}});
  REQUIRE(cluster.run(0, "SET k " + std::string(200'000, 'v')) == "OK");
  std::function<void()> append = [&] {
    cluster[1].send_commands({{"APPEND", "k", "more"}}, [&](const auto&) { append(); });
  };
  append();
  std::size_t answered = 0;
  for (int client = 0; client < 8; ++client) {
    cluster[0].send_commands({{"GET", "k"}}, [&](const auto& replies) {
      answered += replies.front().text.value().size() >= 200'000 ? 1 : 0;
    });
  }
  cluster.run_for(1s);

  CHECK(answered == 8);
  append = [] {};
}

TEST_CASE("threads hand their ranges over, and keep no copy") {
  SimCluster cluster({.keyspaces = 1, .thread_counts = {2, 3}});
  set_all(cluster, 0, "v");
  const int joiner = join(cluster);
  cluster.settle(4);
  CHECK(copies_stored(cluster) == 3 * kKeys);
  decommission(cluster, 0, 3);

  CHECK(count_holding(cluster, joiner, "v") == kKeys);
  CHECK(copies_stored(cluster) == 3 * kKeys);
}

TEST_CASE("what a thread's write missed is hinted, and its deletions are purged") {
  SimCluster cluster({.tombstone_grace = 1s, .keyspaces = 1, .thread_counts = {3}});
  cluster[2].cut_power();
  for_keys(cluster, 0, "SET", "k", 100, {"v"});
  cluster.run_for(2s);
  cluster.restart(2);
  CHECK(eventually(cluster, 10s, [&] { return converged(cluster); }));
  CHECK(netstat(cluster, "hinted_records") >= 100);

  for_keys(cluster, 1, "DEL", "k", 100);
  CHECK(eventually(cluster, 30s, [&] { return stored_records(cluster[2]) == 0; }));
}

}  // namespace
}  // namespace gyre
