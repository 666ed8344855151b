// SCAN, KEYS, DBSIZE and RANDOMKEY over the whole cluster.

#include <absl/strings/str_split.h>

#include <set>

#include "node/keyspaces/cursor.hpp"
#include "node/keyspaces/slot_plan.hpp"
#include "tests/catch.hpp"
#include "tests/cluster/handoff_stage.hpp"

namespace gyre {
namespace {

using KeyBag = std::multiset<std::string>;

// A scan that takes each step on the next of some nodes.
struct Scanning {
  std::string options;
  std::string cursor;
  KeyBag keys;
  std::size_t steps = 0;
  std::size_t largest_step = 0;

  bool finished() const { return cursor == "0"; }

  void step(SimCluster& cluster, const std::vector<int>& nodes) {
    const std::string reply = cluster.run(nodes[steps++ % nodes.size()],
                                          "SCAN " + (cursor.empty() ? "0" : cursor) + options);
    const std::vector<std::string> words = absl::StrSplit(reply, ',', absl::SkipEmpty());
    CAPTURE(reply);
    REQUIRE(std::stoull(words.at(0)) < std::uint64_t{1} << 53U);
    cursor = words[0];
    keys.insert(words.begin() + 1, words.end());
    largest_step = std::max(largest_step, words.size() - 1);
  }

  const KeyBag& run(SimCluster& cluster, const std::vector<int>& nodes) {
    while (!finished()) step(cluster, nodes);
    return keys;
  }
};

KeyBag staged_keys(int first = 0) {
  KeyBag keys;
  for (int i = first; i < kKeys; ++i) keys.insert(key_name(i));
  return keys;
}

void suspend_repair(SimCluster& cluster, const std::function<bool(int to, const Message&)>& drop) {
  cluster.network().drop_if = [drop](int, int to, const Message& message) {
    return (is<SyncMessage, SyncCall>(message) && !is_call<ListKeys>(message)) || drop(to, message);
  };
}

TEST_CASE("a scan gives each key once, from any node, and none that is deleted or expired") {
  SimCluster cluster({.nodes = 5, .most_page_entries = 7, .thread_counts = {1, 3}});
  CHECK(cluster.run(0, "RANDOMKEY") == "(nil)");
  set_all(cluster, 0, "v");
  for_keys(cluster, 1, "SET", "gone", 50, {"v"});
  for_keys(cluster, 1, "DEL", "gone", 50);
  for_keys(cluster, 2, "SET", "{tag3}brief", 20, {"v", "PX", "1"});
  cluster.run_all(0, {{"SELECT", "1"}, {"SET", "elsewhere", "v"}});
  cluster.run_for(20ms);

  for (const char* options : {"", " COUNT 1", " COUNT 100000", " TYPE STRING"}) {
    CHECK(Scanning{options}.run(cluster, cluster.running()) == staged_keys());
  }
  CHECK(Scanning{" TYPE hash"}.run(cluster, {0}).empty());
  CHECK(Scanning{" MATCH key[1-2]"}.run(cluster, {0}) == KeyBag{"key1", "key2"});
  CHECK(cluster.run(3, "DBSIZE") == std::to_string(kKeys));
  CHECK(cluster.run(4, "KEYS *}29?").size() ==
        std::string("{tag21}291,{tag24}294,{tag27}297").size());
  CHECK(cluster.run(0, "SCAN 18446744073709551615") == "0,");
  CHECK(cluster.run(0, "SCAN -1") == "ERR invalid cursor");
  std::set<std::string> picked;
  for (int i = 0; i < 20; ++i) picked.insert(cluster.run(i % 5, "RANDOMKEY"));
  CHECK(picked.size() > 10);
  CHECK(std::ranges::includes(staged_keys(), picked));
}

TEST_CASE("a step is short within a large hash tag, and reads little of large values") {
  SimCluster cluster({});
  suspend_repair(cluster, [](int, const Message&) { return false; });
  for_keys(cluster, 0, "SET", "{wide}", 1500, {"v"});
  const std::string large(std::size_t{4} << 20U, 'x');
  cluster.run_all(0, {{"SET", "large", large}, {"SET", "{wide}large", large}});
  cluster.run_all(0, {{"SET", "{large}a", "v"}, {"SET", "{wide}0", "v"}});
  cluster.run_for(1s);

  const auto sent_before = netstat(cluster, "sent_bytes");
  Scanning scan{" COUNT 100"};
  CHECK(scan.run(cluster, {0, 1, 2}).size() == 1503);
  CHECK(std::set(scan.keys.begin(), scan.keys.end()).size() == 1503);
  CHECK(scan.largest_step <= 110);
  CHECK(netstat(cluster, "sent_bytes") - sent_before < 500'000);

  cluster.run(0, "FLUSHDB");
  Words members{"RPUSH", "{large}list"};
  members.resize(500, std::string(2000, 'm'));
  cluster.run_all(0, {{"SET", "large", large}, members, {"SET", "{large}a", "v"}});
  cluster.run_for(5s);
  const auto read_before = cluster[0].scanned_bytes();
  CHECK(cluster.run(0, "DBSIZE") == "3");
  CHECK(cluster[0].scanned_bytes() - read_before < large.size() / 8);
  CHECK(Scanning{" TYPE list"}.run(cluster, {1}) == KeyBag{"{large}list"});
}

TEST_CASE("hash tags that share a bucket of the cursor are each scanned once") {
  const std::string first = "245369";
  const std::string second = "291740";
  REQUIRE((token_of(first).value ^ token_of(second).value) >> (64 - cursor::kBucketBits) == 0);
  SimCluster cluster({});
  KeyBag keys{first, second};
  for (int i = 0; i < 200; ++i)
    keys.insert("{" + (i % 2 == 0 ? first : second) + "}" + std::to_string(i));
  for (const auto& key : keys) REQUIRE(cluster.run(0, "SET " + key + " v") == "OK");

  Scanning scan;
  CHECK(scan.run(cluster, {0, 1}) == keys);
  CHECK(scan.largest_step < 40);
}

TEST_CASE("a scan is right with one replica behind and another down") {
  SimCluster cluster({});
  const bool commits_arrive = GENERATE(true, false);
  suspend_repair(cluster, [](int, const Message&) { return false; });
  for (int i = 0; i < 200; ++i) cluster.run(0, "SET " + key_name(i) + " old");
  cluster.run_for(100ms);
  suspend_repair(cluster, [&](int to, const Message& message) {
    return (to == 2 && std::holds_alternative<ReplicaRequest>(message)) ||
           (!commits_arrive && is<ReplicaRequest, Commit>(message));
  });
  set_all(cluster, 0, "v");
  for (int i = 0; i < 100; ++i) REQUIRE(cluster.run(0, "DEL " + key_name(i)) == "1");
  cluster[0].cut_power();
  suspend_repair(cluster, [](int, const Message&) { return false; });

  CHECK(Scanning().run(cluster, {2, 1}) == staged_keys(100));

  cluster[1].cut_power();
  CHECK(cluster.run(2, "DBSIZE").starts_with("TRYAGAIN no majority"));
}

TEST_CASE("a scan leaves out a key whose write was never chosen") {
  SimCluster cluster({});
  suspend_repair(cluster, [](int to, const Message& message) {
    return to != 0 && is<ReplicaRequest, Accept>(message);
  });
  cluster.begin(0, "SET {tag}lost v");
  cluster.run_for(100ms);
  cluster[0].cut_power();
  suspend_repair(cluster, [](int, const Message&) { return false; });
  REQUIRE(cluster.run(1, "SET {tag}kept v") == "OK");
  cluster[2].cut_power();
  cluster[0].start();

  CHECK(cluster.run(1, "KEYS *") == "{tag}kept");
}

TEST_CASE("a scan finds a key that moves from heads to rows between two replicas' answers") {
  SimCluster cluster({});
  const auto misses_rows = [](int to, const Message& message) {
    return to == 1 && is<ReplicaRequest, Commit>(message);
  };
  suspend_repair(cluster, [&](int to, const Message& message) {
    return misses_rows(to, message) || (to == 2 && std::holds_alternative<ReplicaRequest>(message));
  });
  REQUIRE(cluster.run(0, "SET {tag}moving v") == "OK");

  // Node 2 answers before it has the row, and node 1 after its head has dropped the change.
  suspend_repair(cluster, [&](int to, const Message& message) {
    return misses_rows(to, message) || (to != 2 && is_call<ListKeys>(message)) ||
           (to == 1 && is<ReplicaRequest, Prepare>(message));
  });
  const auto keys = cluster.begin(2, "KEYS *moving");
  cluster.run_for(5ms);
  for (int i = 0; i < 4; ++i) REQUIRE(cluster.run(0, "INCR {tag}other") == std::to_string(i + 1));
  cluster.run_for(20ms);
  REQUIRE((stored(cluster[2], "{tag}moving") && !stored(cluster[1], "{tag}moving")));
  cluster[0].cut_power();
  cluster.network().deliver_dropped();
  suspend_repair(cluster, misses_rows);

  CHECK(cluster.await(keys) == "{tag}moving");
}

TEST_CASE("a scan during a join and a leave gives every key that existed throughout, once") {
  SimCluster cluster({.seed = GENERATE(1U, 2U, 3U), .racks = 1, .keyspaces = 2});
  set_all(cluster, 0, "v");
  const auto scan_until = [&](const std::function<bool()>& is_over) {
    std::set<Epoch> epochs;
    do {
      Scanning scan;
      while (!scan.finished()) {
        epochs.insert(ring_at(cluster, 0).epoch);
        scan.step(cluster, {0, 2});
        cluster.begin(0, scan.steps % 2 == 0 ? "SET {tag3}coming v" : "DEL {tag3}coming");
      }
      scan.keys.erase("{tag3}coming");
      REQUIRE(scan.keys == staged_keys());
    } while (!is_over() || !epochs.contains(ring_at(cluster, 0).epoch));
    CHECK(epochs.size() == 3);
  };
  set_limit(cluster, "0.05");

  join(cluster);
  scan_until([&] { return ring_at(cluster, 0).committed != 0; });
  const Epoch joined = ring_at(cluster, 0).committed;
  cluster.settle(4);
  REQUIRE(cluster.admin(1, "decommission force").is_object());
  scan_until([&] { return ring_at(cluster, 0).committed != joined; });
}

TEST_CASE("slots go to their replicas by weight, in few ranges") {
  const std::size_t nodes = GENERATE(1U, 2U, 3U, 4U, 7U, 30U);
  std::vector<Candidate> founders;
  double weights = 0;
  for (std::size_t i = 1; i <= nodes; ++i) {
    const double weight = nodes > 4 && i == 1 ? 2 : 1;
    founders.push_back({{i, i}, {"dc", "rack", "host" + std::to_string(i), weight}});
    weights += weight;
  }
  const Topology topology(found_ring({1, 1}, founders));
  const Keyspace& keyspace = *topology.keyspace(0);
  std::map<MemberNumber, double> slots;
  unsigned next = 0;
  std::size_t ranges = 0;
  MemberNumber last{};
  for (const SlotRun& run : plan_slots(topology)) {
    REQUIRE(std::exchange(next, run.last + 1) == run.first);
    for (const unsigned slot : {run.first, run.last}) {
      const Token middle{std::uint64_t{2 * slot + 1} << (63 - kSlotBits)};
      CHECK(std::ranges::is_permutation(run.servers, topology.route(keyspace, middle).current));
    }
    slots[run.servers[0]] += run.last - run.first + 1;
    ranges += std::exchange(last, run.servers[0]) != run.servers[0] ? 1 : 0;
  }
  CHECK(next == kSlots);
  CHECK(ranges <= topology.routes(keyspace).size() + 2 * nodes);
  for (const Member& member : topology.ring().members) {
    CHECK(std::abs(slots[member.number] - kSlots * member.profile.weight / weights) <= 1);
  }
}

}  // namespace
}  // namespace gyre
