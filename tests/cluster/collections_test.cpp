// Collections in many pages, and clients that wait for them.
#include <fmt/format.h>

#include <array>
#include <set>

#include "tests/catch.hpp"
#include "tests/cluster/stage.hpp"

namespace gyre {
namespace {

void add_members(SimCluster& cluster, const std::string& key, int count) {
  Words command{"ZADD", key};
  for (int i = 0; i < count; ++i) {
    command.insert(command.end(), {std::to_string(i), fmt::format("member:{:08}", i)});
  }
  REQUIRE(cluster.run_all(0, {command}).front().text == std::to_string(count));
  cluster.run_for(100ms);
}

TEST_CASE("a pipeline on a large collection shares its fetches and one ballot") {
  SimCluster cluster({.segment_bytes = 1U << 24U});
  add_members(cluster, "z", 20'000);
  std::set<Ballot> ballots;
  int prepares = 0;
  cluster.network().alter = [&](int, int, Message& message) {
    if (!is<ReplicaRequest, Prepare>(message)) return;
    ballots.insert(std::get<Prepare>(std::get<ReplicaRequest>(message)).ballot);
    ++prepares;
  };
  std::vector<Words> pipeline;
  pipeline.reserve(16);
  for (int i = 0; i < 16; ++i) {
    pipeline.push_back({"ZADD", "z", std::to_string(i * 1200), fmt::format("new{}", i)});
  }

  for (const auto& reply : cluster.run_all(0, pipeline)) CHECK(reply.text == "1");
  CHECK(ballots.size() == 1);
  CHECK(prepares <= 5);
}

TEST_CASE("coordinators of a busy large collection take equal turns") {
  SimCluster cluster({.segment_bytes = 1U << 24U, .most_sync = 500us});
  add_members(cluster, "z", 5000);
  Random& random = cluster.scheduler().random();
  std::array<int, 3> served{};
  std::function<void(int)> send = [&](int via) {
    std::vector<Words> pipeline(12);
    for (auto& command : pipeline) {
      command = {"ZINCRBY", "z", "1000", fmt::format("member:{:08}", random.below(5000))};
    }
    cluster[via].send_commands(pipeline, [&, via](const auto&) { ++served.at(via), send(via); });
  };
  for (int client = 0; client < 6; ++client) send(client % 3);
  cluster.run_for(300ms);
  send = [](int) {};

  CHECK(2 * std::ranges::min(served) > std::ranges::max(served));
}

TEST_CASE("a read does not mix an old root with pages written since") {
  SimCluster cluster({.segment_bytes = 1U << 24U});
  add_members(cluster, "z", 2000);
  cluster.network().drop_if = [](int from, int, const Message& message) {
    return from == 0 && is<ReplicaRequest, Read>(message) &&
           std::get<Read>(std::get<ReplicaRequest>(message)).wants.further_rows;
  };
  const auto rank = cluster.begin(0, "ZRANK z member:00001000");
  cluster.run_for(2ms);
  REQUIRE(cluster.run(1, "ZREM z member:00000000 member:00000999") == "2");
  cluster.run_for(5ms);
  cluster.heal();
  cluster.network().deliver_dropped();

  CHECK(std::set<std::string>{"1000", "998"}.contains(cluster.await(rank)));
}

TEST_CASE("a replica that dies between two fetches costs a moment") {
  SimCluster cluster({.segment_bytes = 1U << 24U});
  add_members(cluster, "z", 2000);
  int dead = -1;
  cluster.network().drop_if = [&](int from, int to, const Message& message) {
    if (dead < 0 && is<ReplicaRequest, Prepare>(message) &&
        std::get<Prepare>(std::get<ReplicaRequest>(message)).wants.further_rows) {
      dead = to;
    }
    return from == dead || to == dead;
  };
  const auto added = cluster.begin(0, "ZADD z 5.5 new");
  cluster.run_for(120ms);

  CHECK(dead > 0);
  CHECK(*added == "1");
}

TEST_CASE("a huge collection is deleted by one small write, and its pages follow") {
  SimCluster cluster({.segment_bytes = 1U << 24U, .tombstone_grace = 1s});
  add_members(cluster, "z", 30'000);
  const auto records = stored_records(cluster[0]);
  REQUIRE(records > 500);
  std::size_t edits = 0;
  cluster.on_edit = [&](const Edit&) { ++edits; };

  REQUIRE(cluster.run(0, "DEL z") == "1");
  CHECK(edits < 20);
  CHECK(cluster.run(1, "ZCARD z") == "0");
  CHECK(eventually(cluster, 40s,
                   [&] { return stored_records(cluster[0]) == 0 && converged(cluster); }));
}

TEST_CASE("a blocked pop hears at once of a push through another node") {
  SimCluster cluster({.nodes = 4, .racks = 4, .thread_counts = {GENERATE(1U, 3U)}});
  const auto key = key_not_on(cluster, 0);
  const auto first = cluster.begin(0, fmt::format("BLPOP other {} 0", key));
  cluster.run_for(2500ms);
  REQUIRE(first->empty());
  const auto second = cluster.begin(2, fmt::format("BLPOP {} 1.5", key));
  cluster.run_for(100ms);

  REQUIRE(cluster.run(1, fmt::format("RPUSH {} only", key)) == "1");
  cluster.run_for(60ms);
  CHECK(*first + *second == key + ",only");

  REQUIRE(cluster.run(1, fmt::format("RPUSH {} next", key)) == "1");
  cluster.run_for(60ms);
  CHECK(std::set{*first, *second} == std::set{key + ",only", key + ",next"});
}

TEST_CASE("a blocked pop whose news is lost looks again, and an idle one costs little") {
  SimCluster cluster({.nodes = 4, .racks = 4});
  const auto key = key_not_on(cluster, 0);
  int requests = 0;
  cluster.network().drop_if = [&](int, int, const Message& message) {
    if (std::holds_alternative<ReplicaRequest>(message)) ++requests;
    return is<ReplicaReply, Changed>(message);
  };
  const auto popped = cluster.begin(0, fmt::format("BLPOP {} 0", key));
  cluster.run_for(5200ms);
  CHECK(requests < 60);

  REQUIRE(cluster.run(1, fmt::format("RPUSH {} v", key)) == "1");
  cluster.run_for(1100ms);
  CHECK(*popped == key + ",v");
}

}  // namespace
}  // namespace gyre
