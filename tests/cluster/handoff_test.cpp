// Filling gained ranges: verified, resumable and throttled.

#include "node/handoff/checkpoint.hpp"
#include "node/sync/packing.hpp"
#include "node/wire/frame.hpp"
#include "ring/topology.hpp"
#include "tests/catch.hpp"
#include "tests/cluster/stage.hpp"
#include "tests/simulator/convergence.hpp"

namespace gyre {
namespace {

constexpr int kJoiner = 3;
constexpr double kMiB = 1 << 20;

std::string noise(Random& random, std::size_t size) {
  std::string text;
  while (text.size() < size) text += static_cast<char>('a' + random.below(26));
  return text;
}

void fill(SimCluster& cluster, int keys, std::size_t value_bytes, const std::string& db = "0") {
  std::vector<Words> pipeline{{"SELECT", db}};
  const std::string values = noise(cluster.scheduler().random(), value_bytes + keys);
  for (int i = 0; i < keys; ++i) {
    pipeline.push_back({"SET", "k" + std::to_string(i), values.substr(i, value_bytes)});
  }
  for (const auto& reply : cluster.run_all(0, pipeline)) REQUIRE(reply.text == "OK");
  cluster.run_all(0, {{"SELECT", "0"}});
  cluster.run_for(5s);  // For the audits.
}

void set_limit(SimCluster& cluster, const std::string& mib_per_s) {
  REQUIRE(cluster.admin(0, "setstreamthroughput " + mib_per_s).is_object());
}

double bytes_of(SimCluster& cluster, int node, const char* figure) {
  return cluster.admin(node, "netstats").at(figure);
}

nlohmann::json handoff_of(SimCluster& cluster, int node) {
  return cluster.admin(node, "netstats")["handoff"];
}

void start_joiner(SimCluster& cluster) {
  cluster[cluster.add_machine()].start();
}

void await_records(SimCluster& cluster, int node, std::size_t count) {
  REQUIRE(eventually(cluster, 60s, [&] { return stored_records(cluster[node]) >= count; }));
}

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
    REQUIRE(decode_record(copy->second)->body == decode_record(value)->body);
  }
  REQUIRE(gained > 0);
}

void finish_join(SimCluster& cluster, int members = 4) {
  cluster.settle(members);
  await_convergence(cluster, {});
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

  start_joiner(cluster);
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

  start_joiner(cluster);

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

  start_joiner(cluster);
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
    start_joiner(cluster);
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
  start_joiner(cluster);
  await_records(cluster, kJoiner, 400);

  cluster[kJoiner].cut_power();
  cluster[kJoiner].damage(seed % 2 == 0 ? span_of_all_data() : KeySpan{"", "\xFF"});
  cluster[kJoiner].start();

  finish_join(cluster);
}

// How often a record on its disk is replaced by an older version.
std::shared_ptr<int> count_setbacks(Machine& machine) {
  const auto setbacks = std::make_shared<int>();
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
  start_joiner(cluster);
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
  start_joiner(cluster);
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
  start_joiner(cluster);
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

TEST_CASE("a node receives at the limit, and a new limit holds at once") {
  const std::size_t value_bytes = GENERATE(500, 20'000);
  SimCluster cluster({.racks = 1, .segment_bytes = 1U << 20U});
  fill(cluster, static_cast<int>(6'000'000 / value_bytes), value_bytes);
  set_limit(cluster, "0.1");
  start_joiner(cluster);
  await_records(cluster, kJoiner, 1);

  for (const double limit : {0.1, 1.0, 0.25}) {
    set_limit(cluster, std::to_string(limit));
    cluster.run_for(300ms);  // For gossip.
    const double before = bytes_of(cluster, kJoiner, "received_bytes");
    cluster.run_for(2s);
    const double rate = (bytes_of(cluster, kJoiner, "received_bytes") - before) / 2 / kMiB;
    CHECK(rate > 0.85 * limit);
    CHECK(rate < 1.15 * limit);
  }
}

TEST_CASE("a source that many fetch from sends at the limit") {
  SimCluster cluster({.racks = 1, .segment_bytes = 1U << 20U});
  fill(cluster, 5000, 1000);
  const double limit = GENERATE(0.1, 0.5);
  set_limit(cluster, std::to_string(limit));
  for (int joiner = 0; joiner < 6; ++joiner) start_joiner(cluster);
  await_records(cluster, kJoiner, 20);

  std::array<double, 3> before{};
  for (int node = 0; node < 3; ++node) before.at(node) = bytes_of(cluster, node, "sent_bytes");
  cluster.run_for(2s);
  for (int node = 0; node < 3; ++node) {
    const double rate = (bytes_of(cluster, node, "sent_bytes") - before.at(node)) / 2 / kMiB;
    CHECK(rate > 0.85 * limit);
    CHECK(rate < 1.15 * limit);
  }
  set_limit(cluster, "0");
  finish_join(cluster, 9);
}

TEST_CASE("progress follows the bytes, also across keyspaces and a restart") {
  SimCluster cluster({.racks = 1, .segment_bytes = 1U << 20U});
  fill(cluster, 3000, 100, "0");
  fill(cluster, 3000, 600, "9");
  set_limit(cluster, "0.2");
  start_joiner(cluster);
  const double whole = 0.75 * 3000 * (115 + 615);

  for (const double share : {0.2, 0.5, 0.8}) {
    REQUIRE(eventually(cluster, 20s, [&] {
      const auto handoff = handoff_of(cluster, kJoiner);
      return handoff.is_object() && handoff["received_bytes"] > share * whole;
    }));
    const auto handoff = handoff_of(cluster, kJoiner);
    CHECK(std::abs(handoff["progress"].get<double>() - share) < 0.1);
    CHECK(std::abs(handoff["bytes_per_second"].get<double>() / kMiB - 0.2) < 0.04);
    if (share == 0.5) cluster.restart(kJoiner);
  }
}

TEST_CASE("a stall is named, and ends with its cause") {
  SimCluster cluster({.racks = 1});
  fill(cluster, 1000, 500);
  set_limit(cluster, "0.1");
  start_joiner(cluster);
  await_records(cluster, kJoiner, 100);
  const auto stall = [&] { return handoff_of(cluster, kJoiner).value("stall", ""); };
  CHECK(stall().empty());

  std::string cause;
  SECTION("its disk is full") {
    cluster[kJoiner].room = Room::low;
    cause = "disk";
  }
  SECTION("two sources send nothing") {
    cluster.network().drop_if = [](int, int to, const Message& message) {
      return to != 0 && is_call<Fetch>(message);
    };
    cause = "answer";
  }
  cluster.run_for(3s);
  CHECK(stall().find(cause) != std::string::npos);

  cluster.heal();
  cluster[kJoiner].room = Room::ample;
  CHECK(eventually(cluster, 5s, [&] { return stall().empty(); }));
  finish_join(cluster);
}

TEST_CASE("a write to a moving range waits for no replica that is silent") {
  SimCluster cluster({.racks = 1});
  fill(cluster, 100, 10);
  cluster.network().drop_if = [](int, int, const Message& message) {
    return is_call<Fetch>(message);
  };
  start_joiner(cluster);
  cluster.run_for(1s);
  REQUIRE(cluster[0].stored_ring()->joint);

  cluster[1].freeze();
  for (int key = 0; key < 100; ++key) {
    const Duration began = cluster.scheduler().now();
    REQUIRE(cluster.run(0, "SET k" + std::to_string(key) + " new") == "OK");
    REQUIRE(cluster.scheduler().now() - began < (key < 10 ? 60ms : 10ms));
  }
}

// One client that sends a command whenever the last is answered.
void keep_writing(SimCluster& cluster, const std::shared_ptr<bool>& wanted) {
  if (!*wanted) return;
  cluster[0].send_commands({{"SET", "busy", "v"}}, [&cluster, wanted](const auto&) {
    cluster.scheduler().after(0us, [&cluster, wanted] { keep_writing(cluster, wanted); });
  });
}

TEST_CASE("a move backs off while it slows clients down, and no longer") {
  SimCluster cluster({.racks = 1, .segment_bytes = 8U << 20U, .most_sync = 400us});
  fill(cluster, 1200, 60'000);
  set_limit(cluster, "8");
  const auto writing = std::make_shared<bool>(true);
  keep_writing(cluster, writing);
  cluster.run_for(2s);
  const auto rate_over = [&](Duration time) {
    const double before = bytes_of(cluster, kJoiner, "received_bytes");
    cluster.run_for(time);
    return (bytes_of(cluster, kJoiner, "received_bytes") - before) / kMiB / (time / 1s);
  };

  // Each page slows the disks for a moment.
  bool harmful = true;
  cluster.network().drop_if = [&](int, int, const Message& message) {
    if (!harmful || !is_call<Fetch>(message)) return false;
    for (int node = 0; node < 3; ++node) cluster[node].disk().most_sync = 5ms;
    cluster.scheduler().after(5ms, [&] {
      for (int node = 0; node < 3; ++node) cluster[node].disk().most_sync = 400us;
    });
    return false;
  };
  start_joiner(cluster);
  await_records(cluster, kJoiner, 1);
  cluster.run_for(1s);
  const double strained = rate_over(2s);
  CHECK(strained < 3);
  CHECK(strained > 1);
  CHECK(handoff_of(cluster, kJoiner)["backing_off"] == true);

  SECTION("it does no more harm") {
    harmful = false;
  }
  SECTION("the client has gone") {
    *writing = false;
  }
  SECTION("there is no limit") {
    set_limit(cluster, "0");
    cluster.settle(4, 3s);
    return;
  }
  cluster.run_for(3s);
  CHECK(rate_over(1s) > 7);
  CHECK(handoff_of(cluster, kJoiner)["backing_off"] == false);
}

}  // namespace
}  // namespace gyre
