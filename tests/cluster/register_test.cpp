// Stories of what would go wrong without each of the register's rules.
#include <fmt/format.h>

#include <set>

#include "storage/codec.hpp"
#include "tests/catch.hpp"
#include "tests/cluster/stage.hpp"

namespace gyre {
namespace {

// Node 0's Accepts reach only these nodes, it hears of none that succeeds elsewhere, and nothing
// is repaired.
void confine_accepts_of_node_0(SimCluster& cluster, std::set<int> reached) {
  cluster.network().drop_if = [reached = std::move(reached)](int from, int to, const Message& m) {
    return (from == 0 && is<ReplicaRequest, Accept>(m) && !reached.contains(to)) ||
           (to == 0 && is<ReplicaReply, Accepted>(m)) || std::holds_alternative<SyncMessage>(m);
  };
}

TEST_CASE("an acknowledged write survives every node losing power") {
  const auto key = GENERATE("cart", "{user}cart");
  SimCluster cluster({.seed = GENERATE(range(1U, 11U))});
  cluster.isolate(2);
  REQUIRE(cluster.run(0, fmt::format("SET {} plums", key)) == "OK");

  for (int node = 0; node < 3; ++node) cluster[node].cut_power();
  cluster.heal();
  cluster.restart(1);  // Only it can remember.
  cluster.restart(2);

  CHECK(cluster.run(2, fmt::format("GET {}", key)) == "plums");
}

TEST_CASE("a read never returns a value that a power cut takes back") {
  SimCluster cluster({});
  REQUIRE(cluster.run(0, "SET k old") == "OK");
  for (int node = 0; node < 3; ++node) {
    cluster[node].disk().least_sync = cluster[node].disk().most_sync = 500ms;
  }
  cluster.begin(0, "SET k new");
  cluster.run_for(10ms);  // Every replica holds it, and none has synced it.

  const auto seen = cluster.run(1, "GET k");
  for (int node = 0; node < 3; ++node) cluster.restart(node);

  CHECK(cluster.run(2, "GET k") == seen);
}

TEST_CASE("a replica keeps its promises through a restart, and when its cache drops them") {
  SimCluster cluster({.cache_bytes = 1000});
  REQUIRE(cluster.run(0, "SET n 0") == "OK");
  cluster.run_for(50ms);
  // Node 0 prepares and then stalls; node 2 prepares at node 1, accepts only at itself, and stalls.
  bool hold_back_node_0 = true;
  cluster.network().drop_if = [&](int from, int to, const Message& m) {
    if (from + to == 2) return true;
    return is<ReplicaRequest, Accept>(m) && (from == 2 || hold_back_node_0);
  };
  const auto first = cluster.begin(0, "INCR n");
  cluster.run_for(60ms);
  const auto second = cluster.begin(2, "INCR n");
  cluster.run_for(100ms);
  cluster[2].freeze();
  cluster[0].freeze();

  if (GENERATE(true, false)) {
    cluster.restart(1);
  } else {
    for (int i = 0; i < 50; ++i) cluster.begin(1, fmt::format("GET other{}", i));
    cluster.run_for(15ms);
  }
  hold_back_node_0 = false;
  cluster[0].thaw();  // Its old Accept now reaches node 1, which must refuse it.
  cluster.await(first);
  cluster.heal();
  cluster[0].cut_power();
  cluster[2].thaw();

  CHECK(cluster.await(second) != *first);
  CHECK(cluster.run(1, "GET n") == "2");
}

TEST_CASE("a restarted coordinator takes no reply to its earlier run, and repeats no ballot") {
  SimCluster cluster({});
  REQUIRE(cluster.run(0, "SET k old") == "OK");
  cluster.run_for(20ms);
  const Ballot first = stored(cluster[0], "k").value().version;
  const auto read_after_restart = [&] {
    cluster.restart(0);
    cluster.network().drop_if = [](int, int to, const Message& m) {
      return to == 0 && (is<ReplicaReply, Snapshot>(m) || std::holds_alternative<SyncMessage>(m));
    };
    auto reply = cluster.begin(0, "GET k");
    cluster.run_for(300ms);
    return reply;
  };
  read_after_restart();
  cluster[0].cut_power();
  REQUIRE(cluster.run(1, "SET k new") == "OK");
  const auto read = read_after_restart();

  cluster.heal();
  cluster.network().deliver_dropped();

  CHECK(cluster.await(read) == "new");
  // Its counter may start again from below where it was, so this keeps two values from one version.
  REQUIRE(cluster.run(0, "SET k newest") == "OK");
  cluster.run_for(20ms);
  CHECK(stored(cluster[0], "k").value().version.boot == first.boot + 2);
}

TEST_CASE("an INCR that is retried after another node built on it counts once") {
  SimCluster cluster({});
  confine_accepts_of_node_0(cluster, {1, 2});
  const auto first = cluster.begin(0, "INCR n");
  cluster.run_for(50ms);
  REQUIRE(cluster.run(1, "INCR n") == "2");

  cluster.heal();

  CHECK(cluster.await(first) == "1");
  CHECK(cluster.run(2, "GET n") == "2");
}

TEST_CASE("a command retried after its trace was pruned is in doubt, and not applied again") {
  SimCluster cluster({});
  confine_accepts_of_node_0(cluster, {1, 2});
  const auto first = cluster.begin(0, "INCR n");
  cluster.run_for(50ms);
  cluster[0].freeze();
  cluster.heal();
  // Node 2 returns with a ballot clock an hour ahead, which makes that trace look old.
  cluster[2].cut_power();
  std::string& ceiling = cluster[2].platter.at("n/ceiling") = {kDataFormat};
  codec::append(ceiling, PromiseCeiling{Duration(1h).count()});
  cluster.restart(2);
  REQUIRE(cluster.run(2, "INCR n") == "2");

  cluster[0].thaw();

  CHECK(cluster.await(first).starts_with("ERR outcome unknown: it was retried for so long"));
  CHECK(cluster.run(0, "GET n") == "2");
}

TEST_CASE("a failed SET NX or a read never rests on a value that later vanishes") {
  const auto [look, saw_it] = GENERATE(table<const char*, const char*>(
      {{"SET k other NX", "(nil)"}, {"GET k", "faint"}, {"EXISTS k", "1"}}));
  SimCluster cluster({});
  confine_accepts_of_node_0(cluster, {});
  REQUIRE(cluster.run(0, "SET k faint").starts_with("ERR outcome unknown"));
  cluster.heal();

  cluster.isolate(1);
  REQUIRE(cluster.run(2, look) == saw_it);
  cluster.heal();
  cluster[0].cut_power();

  CHECK(cluster.run(1, "GET k") == "faint");
}

TEST_CASE("a retry that finds nothing to change keeps its first attempt from surfacing") {
  SimCluster cluster({.nodes = 4, .racks = 4});
  const auto key = key_not_on(cluster, 0);
  REQUIRE(cluster.run(0, fmt::format("SET {} v PX 60000", key)) == "OK");
  cluster.run_for(20ms);
  // Only node 3 takes the shorter life. By the retry, that would be a longer one.
  bool hold_back = true;
  cluster.network().drop_if = [&](int, int to, const Message& m) {
    return (hold_back && to != 3 && is<ReplicaRequest, Accept>(m)) ||
           std::holds_alternative<SyncMessage>(m);
  };
  const auto expiry = cluster.run(1, "PEXPIRETIME " + key);
  const auto shortened = cluster.begin(0, fmt::format("PEXPIRE {} 59900 LT", key));
  cluster.run_for(20ms);
  cluster[3].freeze();
  cluster.run_for(100ms);
  REQUIRE(cluster.run(1, fmt::format("SET {} outbids NX", key)) == "(nil)");
  hold_back = false;
  REQUIRE(cluster.await(shortened) == "0");

  cluster[1].cut_power();
  cluster.restart(3);

  CHECK(cluster.run(2, "PEXPIRETIME " + key) == expiry);
}

TEST_CASE("a read is not answered from replies that are older than it") {
  SimCluster cluster({});
  REQUIRE(cluster.run(0, "SET k old") == "OK");
  cluster.run_for(50ms);
  cluster.network().drop_if = [](int, int to, const Message& m) {
    return to == 0 && is<ReplicaReply, Snapshot>(m);
  };
  cluster.begin(0, GENERATE("GET k", "SET k other NX"));
  cluster.run_for(60ms);
  REQUIRE(cluster.run(1, "SET k new") == "OK");
  const auto read = cluster.begin(0, "GET k");
  cluster.run_for(1ms);

  cluster.heal();
  cluster.network().deliver_dropped();

  CHECK(cluster.await(read) == "new");
}

TEST_CASE("a late commit does not apply a newer change that was never chosen") {
  SimCluster cluster({});
  cluster.network().drop_if = [](int, int to, const Message& m) {
    return to == 1 && is<ReplicaRequest, Commit>(m);
  };
  REQUIRE(cluster.run(0, "SET {t}a chosen") == "OK");
  cluster.network().drop_if = [](int, int, const Message& m) {
    return is<ReplicaRequest, Accept>(m) || std::holds_alternative<SyncMessage>(m);
  };
  REQUIRE(cluster.run(1, "SET {t}a faint").starts_with("ERR outcome unknown"));
  cluster.heal();
  cluster.isolate(1);
  REQUIRE(cluster.run(2, "SET {t}b other") == "OK");

  cluster.network().deliver_dropped();
  cluster.run_for(50ms);
  cluster.heal();

  CHECK(cluster.run(1, "GET {t}a") == "chosen");
}

TEST_CASE("a row's change stays in the head until a majority has applied it") {
  SimCluster cluster({});
  cluster.network().drop_if = [](int, int, const Message& m) {
    return is<ReplicaRequest, Commit>(m);
  };
  REQUIRE(cluster.run(0, "SET {t}a 1") == "OK");  // Only node 0 applies these.
  REQUIRE(cluster.run(0, "SET {t}b 2") == "OK");
  REQUIRE(cluster.run(0, "SET {t}c 3") == "OK");
  cluster[0].cut_power();

  CHECK(cluster.run(1, "MGET {t}a {t}b {t}c") == "1,2,3");
}

TEST_CASE("heads stay small once their changes are applied") {
  SimCluster cluster({});
  for (int i = 0; i < 50; ++i) {
    REQUIRE(cluster.run(i % 3, fmt::format("SET {{t}}{} {}", i, std::string(40'000, 'v'))) == "OK");
  }
  cluster.run_for(100ms);

  for (int node = 0; node < 3; ++node) {
    CHECK(cluster[node].platter.at(record_key_of(cluster[node], "t")).size() < 1000);
    CHECK(cluster.admin(node, "tablestats")["keys"] == 50);
  }
}

TEST_CASE("a busy hash tag's head does not grow with its history") {
  SimCluster cluster({});
  std::size_t largest = 0;
  cluster.network().drop_if = [&](int, int, const Message& message) {
    if (is<ReplicaRequest, Accept>(message)) {
      largest = std::max(largest, std::get<Accept>(std::get<ReplicaRequest>(message)).head.size());
    }
    return false;
  };
  int written = 0;
  std::function<void(int)> write_next = [&](int via) {
    if (++written > 900) return;
    cluster[via].send_commands({{"SET", fmt::format("{{t}}{}", written), "v"}},
                               [&, via](const auto&) { write_next(via); });
  };
  for (int node = 0; node < 3; ++node) write_next(node);
  cluster.run_for(20s);

  CHECK(cluster.admin(0, "tablestats")["keys"] > 850);
  CHECK(largest < 600);
}

TEST_CASE("a large value is read whole by a node that missed its write") {
  SimCluster cluster({});
  std::string value;
  for (int i = 0; value.size() < 3'000'000; ++i) value += std::to_string(i);
  cluster.isolate(2);
  REQUIRE(cluster.run_all(0, {{"SET", "big", value}}).front().text == "OK");
  cluster.run_for(100ms);
  cluster.heal();
  cluster[0].cut_power();

  CHECK(cluster.run(2, "APPEND big !") == std::to_string(value.size() + 1));
  const bool whole = cluster.run(2, "GET big") == value + "!";
  CHECK(whole);
}

}  // namespace
}  // namespace gyre
