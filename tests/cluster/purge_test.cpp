// Stories of deleted and expired keys: they leave the disk, and never come back.
#include "tests/catch.hpp"
#include "tests/cluster/stage.hpp"

namespace gyre {
namespace {

bool all_empty(SimCluster& cluster) {
  for (int node = 0; node < cluster.size(); ++node) {
    if (stored_records(cluster[node]) > 0) return false;
  }
  return true;
}

void for_every_kind(SimCluster& cluster, const std::string& command, const Words& options = {}) {
  const auto arguments = [&](std::size_t size) {
    Words words = options;
    if (command == "SET") words.insert(words.begin(), std::string(size, 'v'));
    return words;
  };
  for_keys(cluster, 0, command, "plain", 500, arguments(200));
  for_keys(cluster, 0, command, "{tag}", 200, arguments(200));
  for_keys(cluster, 0, command, "large", 2, arguments(200'000));
}

// Node 0's Accepts succeed, but it does not hear so, and then it stands still.
std::shared_ptr<std::string> stall_after_accept(SimCluster& cluster, const std::string& command) {
  cluster.network().drop_if = [](int, int to, const Message& m) {
    return to == 0 && is<ReplicaReply, Accepted>(m);
  };
  auto reply = cluster.begin(0, command);
  cluster.run_for(15ms);
  cluster[0].freeze();
  cluster.heal();
  return reply;
}

TEST_CASE("tombstones stay for the grace, and then leave every disk unasked") {
  SimCluster cluster(
      {.nodes = GENERATE(1, 2, 3, 5), .most_page_entries = 70, .tombstone_grace = 10s});
  for_every_kind(cluster, "SET");
  for_every_kind(cluster, "DEL");
  cluster.run_for(9s);
  REQUIRE(netstat(cluster, "purged_tombstones") == 0);

  CHECK(eventually(cluster, 20s, [&] { return all_empty(cluster); }));
  CHECK(cluster.run(0, "GET plain1") == "(nil)");
  CHECK(cluster.run(0, "SET {tag}1 again") == "OK");
  CHECK(cluster.run(0, "GET {tag}1") == "again");
}

TEST_CASE("keys deleted while a replica is away for far past the grace stay deleted") {
  SimCluster cluster({.tombstone_grace = 1s});
  const int away = GENERATE(1, 2);
  for_every_kind(cluster, "SET");
  cluster.run_for(100ms);
  // It may also be up, and only out of reach of repair.
  const bool down = GENERATE(true, false);
  if (down) cluster[away].cut_power();
  cluster.network().drop_if = [&](int from, int to, const Message& m) {
    return ((from == away || to == away) && std::holds_alternative<ReplicaRequest>(m)) ||
           (from == away && is_call<Fetch>(m));
  };
  for_every_kind(cluster, "DEL");
  cluster.run_for(1min);
  CHECK(netstat(cluster, "purged_tombstones") == 0);

  cluster.heal();
  cluster[away].start();

  CHECK(eventually(cluster, 40s, [&] { return all_empty(cluster); }));
  CHECK(cluster.run(away, "MGET plain1 {tag}1 large1") == "(nil),(nil),(nil)");
}

TEST_CASE("a purge leaves live keys, also those that share a tag with deleted ones") {
  SimCluster cluster({.most_page_entries = GENERATE(1U, 2U, 1000U), .tombstone_grace = 1s});
  for_keys(cluster, 0, "SET", "{tag}", 10, {"v"});
  for_keys(cluster, 0, "DEL", "{tag}", 9);
  cluster.run_for(20s);
  const auto scans = cluster[0].scans();

  CHECK(stored_records(cluster[0]) == 2);
  CHECK(converged(cluster));
  cluster.run_for(20s);
  CHECK(cluster[0].scans() == scans);
  CHECK(cluster.run(1, "GET {tag}9") == "v");
}

TEST_CASE("expired keys leave every disk with no command, but not by one wrong clock") {
  SimCluster cluster({.tombstone_grace = 1s});
  for_every_kind(cluster, "SET", {"EX", "30"});
  cluster[GENERATE(0, 1, 2)].clock_error = 1h;
  cluster.run_for(28s);
  REQUIRE(netstat(cluster, "expired_keys") == 0);

  CHECK(eventually(cluster, 20s, [&] { return all_empty(cluster); }));
  CHECK(netstat(cluster, "expired_keys") == 702);
}

TEST_CASE("a round that heard the old value before a purge cannot finish after it") {
  SimCluster cluster({});
  REQUIRE(cluster.run(0, "SET k old") == "OK");
  cluster.run_for(20ms);
  cluster.isolate(2);
  REQUIRE(cluster.run(0, "DEL k") == "1");
  cluster.heal();
  cluster.network().drop_if = [](int from, int, const Message& m) {
    return from == 2 && is<ReplicaRequest, Prepare>(m);
  };
  cluster.run_for(100ms);
  const auto length = cluster.begin(2, "APPEND k new");  // It has heard "old" from itself.
  cluster.run_for(2ms);
  inject(cluster, 2, Hint{{record_key_of(cluster[2], "k")}});
  purge_now(cluster, "k");
  REQUIRE(all_empty(cluster));

  cluster.heal();
  cluster.network().deliver_dropped();

  CHECK(cluster.await(length) == "3");
  CHECK(cluster.run(0, "GET k") == "new");
}

TEST_CASE("a page that was on its way during a purge does not bring the value back") {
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
  purge_now(cluster, "k");

  cluster.network().deliver_dropped();
  cluster.run_for(20ms);

  CHECK(all_empty(cluster));
  CHECK(cluster.run(2, "GET k") == "(nil)");
}

TEST_CASE("a read that heard an old row before a purge does not return it") {
  SimCluster cluster({});
  REQUIRE(cluster.run(0, "SET {t}k old") == "OK");
  cluster.run_for(20ms);
  cluster.network().drop_if = [](int from, int to, const Message& m) {
    return (to == 2 && is<ReplicaRequest, Commit>(m)) || (from == 2 && is<ReplicaRequest, Read>(m));
  };
  for (const auto* command : {"DEL {t}k", "SET t 1"}) {
    cluster.run(0, command);
    cluster.run_for(20ms);
  }
  REQUIRE(stored(cluster[2], "{t}k").value().body);
  const auto seen = cluster.begin(2, "GET {t}k");
  cluster.run_for(10ms);
  inject(cluster, 2, Hint{{record_key_of(cluster[2], "{t}k")}});
  purge_now(cluster, "{t}k");
  REQUIRE_FALSE(stored(cluster[0], "{t}k"));

  cluster.heal();
  cluster.network().deliver_dropped();

  CHECK(cluster.await(seen) == "(nil)");
}

TEST_CASE("a row's tombstone stays where the head still carries an older change to it") {
  SimCluster cluster({});
  cluster.network().drop_if = [](int, int to, const Message& m) {
    return to == 2 && is<ReplicaRequest, Commit>(m);
  };
  REQUIRE(cluster.run(0, "SET {t}k old") == "OK");
  cluster.run_for(20ms);
  cluster.network().drop_if = [](int, int to, const Message& m) {
    return to == 2 && is<ReplicaRequest, Accept>(m);
  };
  for (const auto* command : {"DEL {t}k", "SET t 1"}) {
    cluster.run(0, command);
    cluster.run_for(20ms);
  }
  inject(cluster, 2, Hint{{record_key_of(cluster[2], "{t}k")}});
  purge_now(cluster, "{t}k");

  cluster.network().deliver_dropped();  // The first Commit arrives.
  cluster.heal();
  cluster.run_for(20ms);

  CHECK(cluster.run(2, "GET {t}k") == "(nil)");
}

TEST_CASE("a late purge leaves a newer tombstone") {
  SimCluster cluster({});
  const std::string key = GENERATE("k", "{t}k");
  const auto run = [&](const std::string& command) {
    for (const auto& each : {command, std::string("SET t tidy")}) {
      cluster.run(0, each);
      cluster.run_for(40ms);
    }
  };
  run("SET " + key + " first");
  run("DEL " + key);
  const Ballot purged = stored(cluster[0], key).value().version;
  run("SET " + key + " second");
  cluster.isolate(2);
  run("DEL " + key);

  for (const int node : {0, 1}) {
    inject(cluster, node, Purge{purged, {{record_key_of(cluster[node], key), {purged}}}});
  }
  cluster.heal();

  CHECK(cluster.run(2, "GET " + key) == "(nil)");
}

TEST_CASE("a purge is called off if a replica that confirmed it has been damaged since") {
  SimCluster cluster({.tombstone_grace = 1s});
  for (const auto* command : {"SET k v", "DEL k"}) cluster.run(0, command);
  std::optional<int> auditor;
  cluster.network().drop_if = [&](int from, int to, const Message& m) {
    const auto* fetch = call_of<Fetch>(m);
    if (fetch == nullptr || fetch->purpose != Fetch::Purpose::confirm) return false;
    auditor = auditor.value_or(from);
    return to == (from + 1) % 3;
  };
  REQUIRE(eventually(cluster, 5s, [&] { return auditor.has_value(); }));
  cluster.run_for(10ms);
  const int damaged = (auditor.value_or(0) + 2) % 3;
  cluster[damaged].damage(span_of_all_data(), Notice::at_once);
  cluster.run_for(10ms);
  REQUIRE(eventually(cluster, 1s, [&] { return is_whole(cluster, damaged); }));

  cluster.network().deliver_dropped();
  cluster.run_for(50ms);

  CHECK(netstat(cluster, "purged_tombstones") == 0);
  cluster.heal();
  CHECK(eventually(cluster, 20s, [&] { return all_empty(cluster); }));
}

TEST_CASE("a command retried after its key was purged is in doubt, and not applied again") {
  SimCluster cluster({.nodes = 4, .racks = 4, .tombstone_grace = 1s});
  const auto key = key_not_on(cluster, 0);
  const auto first = stall_after_accept(cluster, "INCR " + key);
  REQUIRE(cluster.run(1, "GETDEL " + key) == "1");
  REQUIRE(eventually(cluster, 5s, [&] { return all_empty(cluster); }));
  const bool restart = GENERATE(false, true);
  for (int node = 1; restart && node < 4; ++node) cluster.restart(node);
  cluster.run_for(300ms);

  cluster[0].thaw();

  CHECK(cluster.await(first).starts_with("ERR outcome unknown"));
  CHECK(cluster.run(1, "GET " + key) == "(nil)");
}

TEST_CASE("nothing is purged in a range that is moving, and the purge floor moves with it") {
  SimCluster cluster({.nodes = 1, .tombstone_grace = 1s});
  for_keys(cluster, 0, "SET", "key", 2, {"v"});
  REQUIRE(cluster.run(0, "DEL key0") == "1");
  REQUIRE(eventually(cluster, 5s, [&] { return stored_records(cluster[0]) == 1; }));
  const auto floor = cluster[0].platter.at("n/purge-floor");
  cluster.network().drop_if = [](int, int, const Message& m) { return is_call<Fetch>(m); };
  cluster[cluster.add_machine()].start();
  cluster.run_for(2s);
  REQUIRE(cluster.run(0, "DEL key1") == "1");
  cluster.run_for(10s);
  purge_now(cluster, "key1");
  CHECK(stored(cluster[0], "key1"));

  cluster.heal();
  REQUIRE(eventually(cluster, 30s, [&] { return cluster[1].platter.contains("n/purge-floor"); }));

  CHECK(cluster[1].platter.at("n/purge-floor") == floor);
  CHECK(eventually(cluster, 30s, [&] { return all_empty(cluster); }));
}

}  // namespace
}  // namespace gyre
