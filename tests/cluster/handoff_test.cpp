// Filling gained ranges: verified and resumable.

#include "node/handoff/checkpoint.hpp"
#include "node/replication/head.hpp"
#include "node/sync/packing.hpp"
#include "node/wire/frame.hpp"
#include "ring/topology.hpp"
#include "tests/catch.hpp"
#include "tests/cluster/handoff_stage.hpp"
#include "tests/simulator/convergence.hpp"

namespace gyre {
namespace {

// With no time for an audit to make up for the handoff.
void require_whole_copy_at_commit(SimCluster& cluster, int original) {
  REQUIRE(cluster.scheduler().run_until(
      [&] { return !cluster[kJoiner].platter.contains(kCheckpointKey); }, 60s));
  const Topology topology(cluster[kJoiner].stored_ring().value());
  const MemberNumber joiner = cluster[kJoiner].stored_member().value().number;
  int gained = 0;
  for (const auto& [key, value] : cluster[original].platter) {
    const auto partition = PartitionKey::of_record(key);
    if (!partition) continue;
    const Route& route =
        topology.route(*topology.keyspace(partition->keyspace()), partition->token());
    if (!route.gained_by(joiner)) continue;
    ++gained;
    const auto copy = cluster[kJoiner].platter.find(key);
    REQUIRE(copy != cluster[kJoiner].platter.end());
    // A round may have given it a new version.
    const auto value_in = [](const std::string& stored) {
      return decode_head(decode_record(stored).value()).value().value;
    };
    REQUIRE((is_head_key(key) ? value_in(copy->second) == value_in(value) : copy->second == value));
  }
  REQUIRE(gained > 0);
}

Page* page_in(Message& message) {
  auto* answer = std::get_if<SyncAnswer>(std::get_if<SyncMessage>(&message));
  return answer != nullptr ? std::get_if<Page>(&answer->reply) : nullptr;
}

TEST_CASE("a join sends each record once, from all sources evenly, and passes empty keyspaces") {
  SimCluster cluster({.racks = 1});
  fill(cluster, 4000, 1000);
  int fetches_elsewhere = 0;
  const KeySpan used = span_of(cluster[0].stored_ring()->keyspaces.front().generation);
  cluster.network().drop_if = [&](int, int, const Message& message) {
    const Fetch* fetch = call_of<Fetch>(message);
    fetches_elsewhere += fetch != nullptr && !used.covers(fetch->selection.span) ? 1 : 0;
    return false;
  };

  join(cluster);
  finish_join(cluster);

  const double moved = 1005 * static_cast<double>(stored_records(cluster[kJoiner]));
  CHECK(static_cast<double>(netstat(cluster, "sent_bytes")) < 1.1 * moved);
  for (int node = 0; node < 3; ++node) CHECK(bytes_of(cluster, node, "sent_bytes") > 0.28 * moved);
  CHECK(fetches_elsewhere == 0);
}

TEST_CASE("a keyspace is not taken for empty on the word of a minority, or of the damaged") {
  SimCluster cluster({.racks = 1});
  cluster.network().drop_if = [](int, int to, const Message& message) {
    return to == 2 && (is<ReplicaRequest, Accept>(message) || is_call<Hint>(message));
  };
  fill(cluster, 40, 10);
  REQUIRE(stored_records(cluster[2]) == 0);
  SECTION("one replica missed it") {}
  SECTION("and another has lost it") {
    cluster[1].cut_power();
    std::erase_if(cluster[1].platter, [](const auto& entry) { return is_record_key(entry.first); });
    cluster[1].damage(span_of_all_data(), Notice::at_once);
    std::erase_if(cluster[1].platter, [](const auto& entry) { return is_record_key(entry.first); });
    cluster[1].start();
  }
  int fetches = 0;
  cluster.network().drop_if = [&](int from, int, const Message& message) {
    fetches += from == kJoiner && is_call<Fetch>(message) ? 1 : 0;
    return from != kJoiner && (is_call<Hint>(message) || is_call<Fetch>(message));
  };

  join(cluster);

  CHECK(eventually(cluster, 5s, [&] { return fetches > 0; }));
}

TEST_CASE("a page that was altered or has lost a record is never taken") {
  SimCluster cluster({.racks = 1});
  fill(cluster, 600, 50);
  std::function<void(Page&)> spoil;
  SECTION("a value has changed on the way") {
    spoil = [](Page& page) { page.records.back() ^= 1; };
  }
  SECTION("the source has skipped a record, and does not know") {
    spoil = [](Page& page) {
      const auto records = unpack(page).value();
      std::vector<KeyedView> views;
      for (std::size_t i = 1; i < records.size(); ++i) {
        views.push_back({records[i].key, {records[i].record.version, records[i].record.body}});
      }
      page.records.clear();
      pack(views, page);
    };
  }
  int spoiled = 0;
  cluster.network().alter = [&](int from, int to, Message& message) {
    Page* page = page_in(message);
    if (from != 1 || to != kJoiner || page == nullptr || page->records.empty()) return;
    spoil(*page);
    ++spoiled;
  };

  join(cluster);
  await_records(cluster, kJoiner, 1);

  require_whole_copy_at_commit(cluster, 0);
  CHECK(spoiled > 10);
}

TEST_CASE("a joiner that loses power midway fetches under a tenth again") {
  const auto [keys, value_bytes, limit] = GENERATE(table<int, std::size_t, std::string>(
      {{3000, 100, "0"}, {3000, 100, "0.1"}, {400, 30'000, "100"}}));
  const auto received_in_all = [&, keys = keys, value_bytes = value_bytes,
                                limit = limit](bool cut) {
    SimCluster cluster({.racks = 1, .segment_bytes = 1U << 20U});
    fill(cluster, keys, value_bytes);
    set_limit(cluster, limit);
    const auto sent_before = netstat(cluster, "sent_bytes");
    const std::size_t midway = stored_records(cluster[0]) * 3 / 4 * 6 / 10;
    std::size_t written = 0;
    cluster.on_edit = [&](const Edit& edit) { written += is_record_key(edit.key) ? 1 : 0; };
    join(cluster);
    REQUIRE(cluster.scheduler().run_until([&] { return written >= midway; }, 60s));
    cluster.on_edit = nullptr;
    if (cut) cluster.restart(kJoiner);
    require_whole_copy_at_commit(cluster, 0);
    double sent = -static_cast<double>(sent_before);
    for (int node = 0; node < 3; ++node) sent += bytes_of(cluster, node, "sent_bytes");
    finish_join(cluster);
    return sent;
  };
  CHECK(received_in_all(true) < 1.07 * received_in_all(false));
}

TEST_CASE("damage below a checkpoint is mended, and damage to the checkpoint only costs time") {
  const std::uint64_t seed = GENERATE(1, 2, 3, 4);
  SimCluster cluster({.seed = seed, .racks = 1, .cache_bytes = 1000, .segment_bytes = 2000});
  fill(cluster, 1000, 200);
  set_limit(cluster, "0.1");
  join(cluster);
  await_records(cluster, kJoiner, 400);

  cluster[kJoiner].cut_power();
  cluster[kJoiner].damage(seed % 2 == 0 ? span_of_all_data() : KeySpan{"", "\xFF"});
  cluster[kJoiner].start();

  finish_join(cluster);
}

// How often a record on its disk is replaced by an older version.
std::shared_ptr<int> count_setbacks(Machine& machine) {
  auto setbacks = std::make_shared<int>();
  machine.drive.on_edit = [setbacks,
                           last = std::map<std::string, Ballot>()](const Edit& edit) mutable {
    if (!is_record_key(edit.key)) return;
    const Ballot version = decode_record(edit.value.value()).value().version;
    *setbacks += version < std::exchange(last[std::string(edit.key)], version) ? 1 : 0;
  };
  return setbacks;
}

TEST_CASE("a page does not replace what was written and evicted while the gainer looked") {
  SimCluster cluster(
      {.seed = GENERATE(1U, 2U, 3U), .racks = 1, .cache_bytes = 1000, .segment_bytes = 2000});
  fill(cluster, 200, 10);
  join(cluster);
  cluster[kJoiner].disk().most_scan = 200ms;
  const auto setbacks = count_setbacks(cluster[kJoiner]);
  await_records(cluster, kJoiner, 1);

  for (int key = 0; key < 200; ++key) cluster.run(0, "SET k" + std::to_string(key) + " new");

  finish_join(cluster);
  CHECK(*setbacks == 0);
}

TEST_CASE("a late Accept does not replace a newer head that came in a page") {
  SimCluster cluster({.racks = 1});
  fill(cluster, 20, 10);
  cluster.network().drop_if = [](int, int to, const Message& message) {
    return is_call<Fetch>(message) ||
           (to == kJoiner && std::holds_alternative<ReplicaRequest>(message));
  };
  join(cluster);
  const auto setbacks = count_setbacks(cluster[kJoiner]);
  cluster.run_for(1s);
  for_keys(cluster, 0, "SET", "k", 20, {"first"});
  for_keys(cluster, 0, "SET", "k", 20, {"second"});
  cluster.run_for(50ms);
  // The joint epoch goes on, as no vote can end it.
  cluster.network().drop_if = [](int, int, const Message& message) {
    return std::holds_alternative<VoteMessage>(message);
  };
  await_records(cluster, kJoiner, 5);

  cluster.network().deliver_dropped();
  cluster.run_for(100ms);

  CHECK(*setbacks == 0);
}

// Asks the joiner alone for every key, as node 0, and counts those that it says it lacks.
int absent_on_joiner(SimCluster& cluster, int keys) {
  const Ring ring = cluster[kJoiner].stored_ring().value();
  std::string frame;
  begin_frame(
      frame,
      {ring.cluster, cluster[0].stored_member()->id, cluster[0].settings.address, {}, ring.epoch});
  for (int key = 0; key < keys; ++key) {
    const PartitionKey partition(ring.keyspaces.front().generation, "k" + std::to_string(key));
    append_message(frame, ReplicaRequest(Read{{}, partition, ring.epoch}));
  }
  int absent = 0;
  cluster.network().drop_if = [&](int, int, const Message& message) {
    const auto* snapshot = std::get_if<Snapshot>(std::get_if<ReplicaReply>(&message));
    absent += snapshot != nullptr && !snapshot->head.body ? 1 : 0;
    return false;
  };
  cluster[kJoiner].deliver(frame);
  cluster.run_for(200ms);
  cluster.heal();
  return absent;
}

TEST_CASE("a read that meets a page on its way to the disk does not cache what it replaces") {
  SimCluster cluster({.racks = 1});
  fill(cluster, 1000, 10);
  join(cluster);
  cluster[kJoiner].disk().least_sync = cluster[kJoiner].disk().most_sync = 40ms;
  await_records(cluster, kJoiner, 100);

  REQUIRE(absent_on_joiner(cluster, 1000) > 0);
  finish_join(cluster);

  CHECK(absent_on_joiner(cluster, 1000) == 0);
}

TEST_CASE("an aborted change leaves no checkpoint, and the next one starts afresh") {
  SimCluster cluster({.nodes = 4, .racks = 1});
  fill(cluster, 3000, 200);
  set_limit(cluster, "0.05");
  REQUIRE(cluster.admin(3, "decommission start").is_object());
  REQUIRE(eventually(cluster, 5s, [&] { return cluster[0].platter.contains(kCheckpointKey); }));
  cluster.run_for(1s);

  REQUIRE(cluster.admin(0, "abort start").is_object());
  finish_join(cluster);
  for (int node = 0; node < 4; ++node) CHECK_FALSE(cluster[node].platter.contains(kCheckpointKey));

  set_limit(cluster, "0");
  REQUIRE(cluster.admin(3, "decommission start").is_object());
  cluster.settle(3);
  for (int node = 0; node < 3; ++node) CHECK(stored_records(cluster[node]) == 3000);
}

TEST_CASE("a gainer that is short of space deletes its old copies") {
  SimCluster cluster({.nodes = 4, .racks = 1, .keyspaces = 1});
  fill(cluster, 400, 100);
  // As after a commit whose sweep the next change has cut short.
  const std::string key = key_not_on(cluster, 0);
  REQUIRE(cluster.run(0, "SET " + key + " v") == "OK");
  cluster.run_for(1s);
  const int holder = cluster.replicas(0, key).front();
  const std::string record_key = record_key_of(cluster[holder], key);
  const std::string copy = cluster[holder].platter.at(record_key);
  const int joiner = join(cluster);
  cluster.settle(5);
  block_handoff(cluster);
  REQUIRE(accepted(ask(cluster, joiner, "decommission start")));
  await_joint(cluster, 0);
  cluster.run_for(1s);
  cluster[0].cut_power();
  cluster[0].platter[record_key] = copy;
  cluster[0].start();
  cluster[0].room = Room::low;
  unblock_handoff(cluster);

  CHECK(eventually(cluster, 30s, [&] { return !cluster[0].platter.contains(record_key); }));
}

}  // namespace
}  // namespace gyre
