// Stories of replicas that fall behind, and catch up with no operator.
#include "tests/catch.hpp"
#include "tests/cluster/stage.hpp"

namespace gyre {
namespace {

void block_audits(SimCluster& cluster) {
  cluster.network().drop_if = [](int, int, const Message& m) { return is_call<Summarize>(m); };
}

void set_hint_limit(SimCluster& cluster, std::size_t bytes) {
  for (int node = 0; node < cluster.size(); ++node) {
    cluster[node].settings.most_hint_bytes = bytes;
    cluster.restart(node);
  }
  cluster.settle(cluster.size());
}

void write_keys_of_every_kind(SimCluster& cluster) {
  for_keys(cluster, 0, "SET", "plain", 1000, {"v"});
  for_keys(cluster, 1 % cluster.size(), "SET", "{tag}", 300, {"v"});
  for_keys(cluster, 0, "SET", "large", 3, {std::string(200'000, 'x')});
}

TEST_CASE("hints alone make a returning replica whole, also after their keepers restart") {
  SimCluster cluster({.seed = GENERATE(1U, 2U)});
  block_audits(cluster);
  cluster[2].cut_power();
  write_keys_of_every_kind(cluster);
  cluster.run_for(1s);
  cluster.restart(0);
  cluster.restart(1);
  cluster.run_for(1s);
  REQUIRE(netstat(cluster, "hint_bytes") > 0);

  cluster[2].start();

  CHECK(eventually(cluster, 3s, [&] { return converged(cluster); }));
  CHECK(eventually(cluster, 1s, [&] { return netstat(cluster, "hint_bytes") == 0; }));
}

TEST_CASE("writes that all replicas take leave no hints, even if one is slow") {
  SimCluster cluster({});
  if (GENERATE(false, true)) cluster[2].disk().least_sync = cluster[2].disk().most_sync = 700ms;
  write_keys_of_every_kind(cluster);
  cluster.run_for(5s);

  CHECK(netstat(cluster, "hinted_records") == 0);
  CHECK(converged(cluster));
}

TEST_CASE("hints stay within their limit, and audits find what was dropped") {
  SimCluster cluster({.seed = GENERATE(1U, 2U, 3U)});
  set_hint_limit(cluster, 10'000);
  const int away = GENERATE(0, 2);
  cluster[away].cut_power();
  for_keys(cluster, 1, "SET", "plain", 3000, {"v"});
  for_keys(cluster, 1, "SET", "{tag}", 300, {"v"});
  cluster.run_for(10s);
  CHECK(netstat(cluster, "hint_bytes") <= 5000);
  CHECK(netstat(cluster, "dropped_hints") > 3000);

  cluster[away].start();

  CHECK(eventually(cluster, 10s, [&] { return converged(cluster); }));
}

TEST_CASE("an audit finds a few differing keys by sending a small share of the data") {
  SimCluster cluster({.cache_bytes = 64U << 20U, .segment_bytes = 4U << 20U});
  set_hint_limit(cluster, 0);
  for_keys(cluster, 0, "SET", "key", 20'000, {std::string(500, 'x')});
  cluster.run_for(8s);
  cluster[2].cut_power();
  for_keys(cluster, 0, "SET", "key", 2, {"new"});
  const auto before = netstat(cluster, "sent_bytes");

  cluster[2].start();
  cluster.run_for(15s);

  CHECK(converged(cluster));
  CHECK(netstat(cluster, "sent_bytes") - before < 20'000 * 500 / 1000);
}

TEST_CASE("an idle cluster reads and sends nothing for repair, until its scrub") {
  SimCluster cluster({.nodes = GENERATE(1, 3)});
  write_keys_of_every_kind(cluster);
  cluster.run_for(15s);
  const auto scans = cluster[0].scans();
  const auto sent = netstat(cluster, "sent_bytes");
  const auto scanned = netstat(cluster, "scanned_bytes");

  cluster.run_for(50min);
  CHECK(cluster[0].scans() == scans);
  CHECK(netstat(cluster, "sent_bytes") == sent);

  cluster.run_for(15min);
  CHECK(netstat(cluster, "scanned_bytes") - scanned > 600'000);
}

TEST_CASE("a write costs the next audit a scan of its leaf, not of all data") {
  SimCluster cluster({.cache_bytes = 64U << 20U, .segment_bytes = 4U << 20U});
  for_keys(cluster, 0, "SET", "key", 2000, {std::string(10'000, 'x')});
  cluster.run_for(15s);
  const auto before = cluster[0].scanned_bytes();

  REQUIRE(cluster.run(0, "SET key7 new") == "OK");
  cluster.run_for(15s);

  CHECK(cluster[0].scanned_bytes() > before);
  CHECK(cluster[0].scanned_bytes() - before < 2'000'000);
}

TEST_CASE("a read repairs the head and the rows that a replica missed") {
  SimCluster cluster({});
  block_audits(cluster);
  cluster[2].cut_power();
  for (const auto* key : {"plain", "{t}a", "{t}b", "{t}c"}) {
    REQUIRE(cluster.run(0, std::string("SET ") + key + " v") == "OK");
  }
  cluster.restart(0);  // Before it has saved its hints.
  cluster.restart(2);
  cluster.run_for(3s);
  REQUIRE_FALSE(stored(cluster[2], "plain"));

  CHECK(cluster.run(2, "GET plain") == "v");
  CHECK(cluster.run(2, "GET {t}a") == "v");
  cluster.run_for(1s);

  CHECK(stored(cluster[2], "plain"));
  CHECK(stored(cluster[2], "{t}a") == stored(cluster[1], "{t}a"));
}

TEST_CASE("repair does not make a minority's value the majority's") {
  SimCluster cluster({});
  REQUIRE(cluster.run(0, "SET n 0") == "OK");
  cluster.network().drop_if = [](int, int, const Message& m) {
    return is<ReplicaRequest, Accept>(m) || is_call<Summarize>(m);
  };
  cluster.begin(0, "SET n 100");  // Only node 0 accepts it.
  cluster.run_for(20ms);
  cluster.restart(0);
  cluster.run_for(1s);
  // Node 1 adds to 0 at a higher ballot, which only it accepts for now.
  cluster.network().drop_if = [](int from, int to, const Message& m) {
    return from == 1 &&
           (is<ReplicaRequest, Accept>(m) || (to == 0 && is<ReplicaRequest, Prepare>(m)));
  };
  const auto sum = cluster.begin(1, "INCR n");
  cluster.run_for(600ms);
  cluster.network().cut(1, 2);
  cluster.network().cut(2, 1);
  for (int tries = 0; tries < 30; ++tries) {
    inject(cluster, 2, Hint{{record_key_of(cluster[2], "n")}});
  }

  const auto seen = cluster.run(2, "GET n");
  cluster.heal();
  const auto counted = cluster.await(sum);

  REQUIRE(seen == "100");
  CHECK(counted == "101");
  CHECK(cluster.run(0, "GET n") == "101");
}

TEST_CASE("a replica does not copy a head's claim to have applied a row that it lacks") {
  SimCluster cluster({.seed = GENERATE(range(1U, 7U))});
  cluster.network().drop_if = [](int, int to, const Message& m) {
    return (to == 2 && is<ReplicaRequest, Accept>(m)) || (to == 1 && is<ReplicaRequest, Commit>(m));
  };
  REQUIRE(cluster.run(0, "SET {t}k v") == "OK");
  cluster.run_for(20ms);
  cluster.heal();
  inject(cluster, 2, Hint{{record_key_of(cluster[2], "t")}});
  cluster.run_for(20ms);

  // Nodes 0 and 2 drop the change if both claim it. Then node 0 is gone.
  cluster.isolate(1);
  REQUIRE(cluster.run(0, "SET t other") == "OK");
  cluster[0].cut_power();
  cluster.heal();

  CHECK(cluster.run(1, "GET {t}k") == "v");
}

TEST_CASE("a value that only one replica took is settled one way or the other") {
  SimCluster cluster({.seed = GENERATE(range(1U, 6U))});
  cluster.network().drop_if = [](int, int, const Message& m) {
    return is<ReplicaRequest, Accept>(m);
  };
  cluster.begin(2, GENERATE("SET k v", "SET {t}k v"));
  cluster.run_for(20ms);
  cluster.restart(2);
  cluster.heal();
  REQUIRE_FALSE(converged(cluster));

  CHECK(eventually(cluster, 10s, [&] { return converged(cluster); }));
}

TEST_CASE("a forced repair reads every disk again, and tells what it found") {
  SimCluster cluster({});
  write_keys_of_every_kind(cluster);
  cluster.run_for(1s);
  cluster[2].cut_power();
  cluster[2].platter.erase(record_key_of(cluster[2], "plain5"));
  cluster.run_for(4s);
  cluster.admin(0, "repair start");
  CHECK(cluster.admin(0, "repair status").at("error").get<std::string>().find("is down") !=
        std::string::npos);
  cluster[2].start();
  cluster.run_for(500ms);

  CHECK(cluster.admin(0, "repair start").at("running") == true);
  REQUIRE(eventually(cluster, 1s,
                     [&] { return cluster.admin(0, "repair status").at("running") == false; }));

  const auto status = cluster.admin(0, "repair status");
  CHECK(status.at("error").get<std::string>().empty());
  CHECK(status.at("progress") == 1);
  CHECK(status.at("differing_records") == 1);
  CHECK(converged(cluster));
}

}  // namespace
}  // namespace gyre
