// How fast a handoff goes: limits, backing off, slow sources, progress and stalls.

#include "node/wire/frame.hpp"
#include "tests/catch.hpp"
#include "tests/cluster/handoff_stage.hpp"

namespace gyre {
namespace {

double stored_bytes(Machine& machine) {
  std::size_t bytes = 0;
  for (const auto& [key, value] : machine.platter) bytes += is_record_key(key) ? value.size() : 0;
  return static_cast<double>(bytes);
}

TEST_CASE("a node receives at the limit, and a new limit holds at once") {
  const std::size_t value_bytes = GENERATE(500, 20'000);
  SimCluster cluster({.racks = 1, .segment_bytes = 1U << 20U});
  fill(cluster, static_cast<int>(6'000'000 / value_bytes), value_bytes);
  set_limit(cluster, "0.1");
  join(cluster);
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
  for (int joiner = 0; joiner < 6; ++joiner) join(cluster);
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
  join(cluster);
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

TEST_CASE("progress is not taken for complete when a few hash tags hold the data") {
  SimCluster cluster({.nodes = 2, .segment_bytes = 1U << 20U});
  for (const char* tag : {"{a}", "{b}", "{c}"}) {
    for (int batch = 0; batch < 4; ++batch) {
      for_keys(cluster, 0, "SET", tag + std::to_string(batch) + "-", 50,
               {letters(cluster.scheduler().random(), 2000)});
    }
  }
  cluster.run_for(5s);
  set_limit(cluster, "0.1");
  const int joiner = join(cluster);
  await_records(cluster, joiner, 240);
  cluster.run_for(600ms);

  const double share = static_cast<double>(stored_records(cluster[joiner])) / 600;
  CHECK(std::abs(handoff_of(cluster, joiner)["progress"].get<double>() - share) < 0.25);
}

TEST_CASE("a stall is named, and ends with its cause") {
  SimCluster cluster({.racks = 1});
  fill(cluster, 1000, 500);
  set_limit(cluster, "0.1");
  join(cluster);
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
  join(cluster);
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
    return (bytes_of(cluster, kJoiner, "received_bytes") - before) / kMiB /
           static_cast<double>(time / 1s);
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
  join(cluster);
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

TEST_CASE("a join gets on though measuring takes the sources many seconds") {
  SimCluster cluster({.racks = 1});
  for (int db = 0; db < 16; ++db) fill(cluster, 10, 10, std::to_string(db));
  for (int node = 0; node < 3; ++node) cluster[node].disk().most_scan = 500ms;
  join(cluster);
  await_records(cluster, kJoiner, 1);
}

TEST_CASE("pages from slow sources are not sent twice") {
  SimCluster cluster({.racks = 1, .segment_bytes = 1U << 20U});
  fill(cluster, 300, 20'000);
  set_limit(cluster, "0.1");
  join(cluster);
  REQUIRE(eventually(cluster, 20s, [&] { return stored_records(cluster[kJoiner]) > 0; }));
  const int most_ms = GENERATE(400, 1500);
  CAPTURE(most_ms);
  for (int node = 0; node < 3; ++node) cluster[node].disk().most_scan = most_ms * 1ms;
  cluster.run_for(5s);

  const double bytes_before = bytes_of(cluster, kJoiner, "received_bytes");
  const double stored_before = stored_bytes(cluster[kJoiner]);
  cluster.run_for(20s);
  const double bytes = bytes_of(cluster, kJoiner, "received_bytes") - bytes_before;
  const double stored = stored_bytes(cluster[kJoiner]) - stored_before;

  CHECK(bytes / 20 / kMiB < 0.115);
  CHECK(bytes / stored < 1.2);
}

}  // namespace
}  // namespace gyre
