// Stories in which damage or a full disk meets a purge or a ring change.
#include "tests/catch.hpp"
#include "tests/cluster/stage.hpp"

namespace gyre {
namespace {

KeySpan only(Machine& machine, const std::string& key) {
  const auto record_key = record_key_of(machine, key);
  return {record_key, key_after(record_key)};
}

bool is_sync(int /*from*/, int /*to*/, const Message& m) {
  return std::holds_alternative<SyncMessage>(m);
}

TEST_CASE("a page that was on its way during a mend does not bring a purged value back") {
  SimCluster cluster({});
  cluster.isolate(2);
  REQUIRE(cluster.run(0, "SET k old") == "OK");
  cluster.heal();
  cluster.run_for(200ms);
  int answers = 0;
  cluster.network().drop_if = [&](int, int to, const Message& m) {
    return to == 2 && is<SyncMessage, SyncAnswer>(m) && ++answers == 2;
  };
  inject(cluster, 2, Hint{{record_key_of(cluster[2], "k")}});
  REQUIRE(answers == 2);
  REQUIRE(cluster.run(0, "DEL k") == "1");
  cluster.run_for(10ms);
  REQUIRE(converged(cluster));
  purge_now(cluster, "k", {0, 1});  // Node 2 has confirmed too, but misses the Purge.
  cluster[2].damage(only(cluster[2], "k"), Notice::at_once);
  cluster.run_for(50ms);
  REQUIRE(is_whole(cluster, 2));
  REQUIRE_FALSE(stored(cluster[2], "k"));

  cluster.network().deliver_dropped();
  cluster.run_for(20ms);

  CHECK(cluster.run(2, "GET k") == "(nil)");
}

TEST_CASE("a round that heard an old row cannot finish on a replica that mended past its purge") {
  SimCluster cluster({});
  REQUIRE(cluster.run(0, "SET {t}k old") == "OK");
  cluster.run_for(20ms);
  cluster.network().drop_if = [](int, int to, const Message& m) {
    return to == 2 && is<ReplicaRequest, Commit>(m);
  };
  for (const auto* command : {"DEL {t}k", "SET t 1"}) {
    cluster.run(0, command);
    cluster.run_for(20ms);
  }
  REQUIRE(stored(cluster[2], "{t}k").value().body);
  bool mends = false;
  bool prepares = false;
  cluster.network().drop_if = [&](int from, int to, const Message& m) {
    if (from == 2 && is<ReplicaRequest, Prepare>(m)) return !prepares || to != 0;
    return !mends && (from == 0 || to == 0) && is_sync(from, to, m);
  };
  cluster[0].damage(only(cluster[0], "{t}k"), Notice::at_once);  // It has confirmed the purge.
  cluster.run_for(5ms);
  const auto reply = cluster.begin(2, "SET {t}k new NX");
  cluster.run_for(5ms);
  cluster.network().cut(0, 2);
  inject(cluster, 2, Hint{{record_key_of(cluster[2], "{t}k")}});
  REQUIRE(eventually(cluster, 800ms, [&] { return !stored(cluster[2], "{t}k").value().body; }));
  purge_now(cluster, "{t}k", {1, 2});
  auto drop_if = cluster.network().drop_if;
  cluster.heal();
  cluster.network().drop_if = drop_if;
  mends = true;
  REQUIRE(eventually(cluster, 800ms, [&] { return is_whole(cluster, 0); }));

  prepares = true;

  CHECK(cluster.await(reply) != "(nil)");
}

TEST_CASE("one damaged replica mends while three shrink to two") {
  SimCluster cluster({.keyspaces = 1});
  const bool missed = GENERATE(false, true);
  CAPTURE(missed);
  cluster.network().drop_if = [&](int from, int to, const Message& m) {
    return is_sync(from, to, m) || (missed && to == 2 && is<ReplicaRequest, Accept>(m));
  };
  REQUIRE(cluster.run(0, "SET k v") == "OK");
  REQUIRE(cluster.admin(2, "decommission force").is_object());
  REQUIRE(eventually(cluster, 10s, [&] { return cluster[0].stored_ring().value().joint; }));
  cluster[0].damage(only(cluster[0], "k"), Notice::at_once);
  cluster.heal();

  cluster.run_for(120s);

  CHECK(is_whole(cluster, 0));
  CHECK_FALSE(cluster[1].stored_ring().value().joint);
  CHECK(cluster.run(1, "GET k") == "v");
}

TEST_CASE("the only old replica mends from a new one that has synced") {
  SimCluster cluster({.nodes = 1, .keyspaces = 1});
  REQUIRE(cluster.run(0, "SET k v") == "OK");
  cluster[cluster.add_machine()].start();
  while (!cluster[1].platter.contains(record_key_of(cluster[0], "k"))) cluster.run_for(200us);
  REQUIRE(cluster[0].stored_ring().value().joint);
  cluster[0].damage(only(cluster[0], "k"), Notice::at_once);

  cluster.run_for(120s);

  CHECK(cluster.run(1, "GET k") == "v");
}

TEST_CASE("deleting gives space back although a low disk has missed a write") {
  SimCluster cluster({.tombstone_grace = 1s, .keyspaces = 1});
  const bool missed = GENERATE(false, true);
  CAPTURE(missed);
  for_keys(cluster, 0, "SET", "key", 500, {std::string(2000, 'v')});
  // The simulated tables keep no garbage, so this stands for the values once they are deleted.
  for (int node = 0; node < 3; ++node) {
    cluster[node].cut_power();
    cluster[node].platter["z"] = std::string(1'000'000, 'z');
    cluster.restart(node);
  }
  cluster.run_for(10s);
  cluster[1].room = Room::low;
  if (missed) REQUIRE(cluster.run(0, "SET one more") == "OK");
  const auto reclaims = [&](int node) { return cluster[node].drive.counts.reclaims; };
  const std::array before{reclaims(0), reclaims(2)};

  for_keys(cluster, 0, "DEL", "key", 500);
  cluster.run_for(300s);

  CHECK(reclaims(0) > before[0]);
  CHECK(reclaims(2) > before[1]);
}

TEST_CASE("keys expire although one low disk has missed writes") {
  SimCluster cluster({.segment_bytes = 1'000'000, .tombstone_grace = 1s, .keyspaces = 1});
  const bool missed = GENERATE(false, true);
  CAPTURE(missed);
  for_keys(cluster, 0, "SET", "kept", 3000, {std::string(4000, 'v')});
  for_keys(cluster, 0, "SET", "brief", 1000, {"v", "EX", "20"});
  cluster.run_for(10s);
  cluster[1].room = Room::low;
  if (missed) for_keys(cluster, 0, "SET", "more", 100, {"v"});

  cluster.run_for(300s);

  CHECK(netstat(cluster, "expired_keys") == 1000);
}

TEST_CASE("what lies past a span that cannot be mended is mended") {
  SimCluster cluster({.keyspaces = 1});
  for_keys(cluster, 0, "SET", "key", 100, {"v"});
  cluster.run_for(1s);
  cluster[0].damage(span_of_all_data(), Notice::at_once);
  cluster[1].damage(only(cluster[1], "key0"), Notice::at_once);
  cluster.run_for(60s);
  cluster[2].cut_power();

  int served = 0;
  for (int i = 1; i < 100; ++i) served += cluster.run(0, "GET key" + std::to_string(i)) == "v";

  CHECK(served == 99);
}

TEST_CASE("a mend that is blocked within a partition goes on only past it") {
  SimCluster cluster({.most_page_entries = 10, .keyspaces = 1});
  for_keys(cluster, 0, "SET", "{t}", 100, {"v"});
  cluster.run_for(1s);
  const auto rows = PartitionKey::of_record(record_key_of(cluster[0], "t")).value().rows();
  int begun_within = 0;
  cluster.network().drop_if = [&](int from, int, const Message& m) {
    const auto* fetch = call_of<Fetch>(m);
    if (from == 0 && fetch != nullptr && fetch->selection.span.begin > rows.begin &&
        rows.contains(fetch->selection.span.begin)) {
      ++begun_within;
    }
    return false;
  };

  for (const int node : {0, 1}) cluster[node].damage(only(cluster[node], "t"), Notice::at_once);
  cluster.run_for(10s);

  REQUIRE_FALSE(is_whole(cluster, 0));
  CHECK(begun_within == 0);
}

TEST_CASE("a ring change keeps the old copy for as long as a mend cannot do without it") {
  const int nodes = GENERATE(2, 4);
  SimCluster cluster({.nodes = nodes, .racks = 4, .keyspaces = 1});
  const auto key = nodes == 4 ? key_not_on(cluster, 3) : "k";
  REQUIRE(cluster.run(0, "SET " + key + " v") == "OK");
  cluster.run_for(1s);
  cluster.network().drop_if = [](int, int, const Message& m) {
    return is_call<Fetch>(m) && call_of<Fetch>(m)->purpose == Fetch::Purpose::mend;
  };
  cluster[0].damage(only(cluster[0], key), Notice::at_once);
  REQUIRE(cluster.admin(1, "decommission force").is_object());
  if (nodes == 4) {
    cluster.scheduler().run_until([&] { return cluster[3].stored_ring().value().joint; }, 10s);
    cluster.run_for(5ms);
    cluster[3].damage(only(cluster[3], key), Notice::at_once);
  }
  cluster.run_for(20s);

  cluster.heal();

  CHECK(eventually(cluster, 60s, [&] { return cluster[1].departed() && is_whole(cluster, 0); }));
  CHECK(cluster.run(0, "GET " + key) == "v");
}

TEST_CASE("a low disk gives back even a small share of garbage, and then rests") {
  SimCluster cluster({.nodes = 1, .tombstone_grace = 1s, .keyspaces = 1});
  for_keys(cluster, 0, "SET", "key", 1000, {std::string(2000, 'v')});
  cluster[0].cut_power();
  cluster[0].platter["z"] = std::string(400'000, 'z');  // Stands for the garbage.
  cluster.restart(0);
  cluster.run_for(10s);
  cluster.admin(0, "compact");
  const auto& reclaims = cluster[0].drive.counts.reclaims;
  const auto before = reclaims;

  cluster[0].room = Room::low;
  cluster.run_for(60s);
  for_keys(cluster, 0, "DEL", "key", 2);
  cluster.run_for(60s);

  CHECK(reclaims == before + 1);
}

TEST_CASE("a low disk learns of the deletions that it missed") {
  SimCluster cluster({.tombstone_grace = 1s, .keyspaces = 1});
  for (const auto* prefix : {"key", "{t}"}) for_keys(cluster, 0, "SET", prefix, 100, {"v"});
  cluster.run_for(5s);
  cluster[1].room = Room::low;
  GENERATE(false, true) ? cluster[1].damage(span_of_all_data(), Notice::at_once)
                        : cluster.isolate(1);
  for (const auto* prefix : {"key", "{t}"}) for_keys(cluster, 0, "DEL", prefix, 100);
  cluster.run_for(10s);

  cluster.heal();

  CHECK(eventually(cluster, 60s, [&] { return stored_records(cluster[1]) == 0; }));
}

TEST_CASE("a Purge that names a live row leaves it") {
  SimCluster cluster({.nodes = 1});
  for (const auto* command : {"SET {t}k v", "SET t 1"}) {
    cluster.run(0, command);
    cluster.run_for(20ms);
  }

  purge_now(cluster, "{t}k");

  CHECK(cluster.run(0, "GET {t}k") == "v");
}

}  // namespace
}  // namespace gyre
