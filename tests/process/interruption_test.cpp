// kill -9 in the course of a join.
#include <fmt/core.h>

#include <algorithm>

#include "tests/process/busy_cluster.hpp"
#include "tests/process/mentions.hpp"

namespace gyre {
namespace {

enum class Victim { joiner, source, driver };
enum class Phase { request, transfer, commit };
enum class Fate { returns, gone };

// In the ring's order, so the first drives changes.
std::vector<TestNode*> members_of(TestCluster& cluster) {
  std::vector<TestNode*> members;
  const Json status = cluster[0].admin({"status"});
  for (const auto& member : status.at("nodes")) {
    members.push_back(
        &*std::ranges::find(cluster.nodes(), member.at("address").get<std::string>(),
                            [](const TestNode& node) { return node.address.text(); }));
  }
  return members;
}

// Asks without pause, as the moment lasts milliseconds.
void await_status(const TestNode& node, const std::function<bool(const Json&)>& wanted) {
  await("the moment to strike", [&] {
    for (const Stopwatch burst; burst.seconds() < 2;) {
      if (wanted(node.admin({"status"}))) return true;
    }
    return false;
  });
}

bool has_fetched_all(const Json& status) {
  return std::ranges::any_of(status.at("nodes"), [&](const Json& node) {
    return node.at("id") == status.at("self") && node.at("progress") == 1;
  });
}

void interrupt_join(Rigor rigor, Victim victim, Phase phase, Fate fate) {
  const auto name = [](auto value, const Words& names) {
    return names.at(static_cast<std::size_t>(value));
  };
  const std::string story =
      fmt::format("{} killed at the {}, {}", name(victim, {"Joiner", "Source", "Driver"}),
                  name(phase, {"request", "transfer", "commit"}), name(fate, {"returns", "gone"}));
  INFO(story);
  BusyCluster cluster(rigor);
  const auto members = members_of(cluster);
  const TestNode& bystander = *members[2];
  cluster.start_load(bystander);
  cluster.slow_down();
  TestNode& joiner = cluster.add({"--rack", "r4"});
  TestNode& target = victim == Victim::joiner ? joiner : *members[victim == Victim::driver ? 0 : 1];

  joiner.start();
  await_status(bystander, [](const Json& status) { return status.at("nodes").size() == 4; });
  if (phase != Phase::request) BusyCluster::await_midway(bystander);
  if (phase == Phase::commit) {
    joiner.admin({"setstreamthroughput", "100"});
    await_status(joiner, has_fetched_all);
  }
  target.kill();
  const Stopwatch killed;
  cluster.speed_up();

  if (fate == Fate::returns) {
    target.start();
  } else {
    // The change ends unasked. Only a dead member is left for the operator.
    bystander.run({"status", "--wait"});
    if (victim != Victim::joiner) CHECK(bystander.view_of(joiner).at("state") == "normal");
    if (const Json dead = bystander.view_of(target); !dead.is_null()) {
      bystander.await_down(target);
      bystander.run({"removenode", dead.at("id"), "--yes"});
    }
  }
  cluster.await_settled();
  report(rigor, story + ": seconds until settled", killed.seconds());
  cluster.verify();
}

TEST_CASE("a join ends well when the joiner, a source or the driver is killed") {
  interrupt_join(Rigor::quick, Victim::joiner, Phase::commit, Fate::returns);
  interrupt_join(Rigor::quick, Victim::source, Phase::transfer, Fate::gone);
  interrupt_join(Rigor::quick, Victim::driver, Phase::request, Fate::gone);
}

TEST_CASE("a join ends well whoever is killed at whichever phase", "[.acceptance]") {
  const auto victim = GENERATE(Victim::joiner, Victim::source, Victim::driver);
  const auto phase = GENERATE(Phase::request, Phase::transfer, Phase::commit);
  interrupt_join(Rigor::acceptance, victim, phase, GENERATE(Fate::returns, Fate::gone));
}

// Unless `removed`, the cluster waits 20 s for the joiner.
void outlive_joiner(Rigor rigor, bool removed) {
  BusyCluster cluster(rigor);
  cluster.start_load(cluster[0]);
  cluster.slow_down();
  TestNode& dead = cluster.add({"--rack", "r4"});
  dead.start();
  BusyCluster::await_midway(cluster[0]);
  const std::string id = dead.id();
  dead.kill();
  const Stopwatch killed;
  cluster.speed_up();

  cluster[0].await_down(dead);
  CHECK_THAT(cluster[0].run({"netstats"}), mentions("Stalled: node " + dead.address.text()));
  cluster.add({"--rack", "r5"}).start();
  if (removed) cluster[0].run({"removenode", id, "--yes"});
  cluster.await_settled();
  report(rigor, "Seconds from the joiner's death until the next had joined", killed.seconds());
  cluster.verify();
}

TEST_CASE("a dead joiner is named as the cause of the stall, and removing it lets the next in") {
  outlive_joiner(Rigor::quick, true);
}

TEST_CASE("a joiner that is dead for good does not block the next", "[.acceptance]") {
  outlive_joiner(Rigor::acceptance, false);
}

}  // namespace
}  // namespace gyre
