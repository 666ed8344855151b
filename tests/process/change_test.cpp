// Joins, leaves and new weights, several at once, and their abort.
#include <cmath>

#include "tests/process/busy_cluster.hpp"
#include "tests/process/mentions.hpp"
#include "tests/storage/files.hpp"

namespace gyre {
namespace {

Words command_for(const TestNode& node, Words words) {
  words.insert(words.end(), {"--yes", "--node", node.address.text()});
  return words;
}

unsigned epoch_at(const TestNode& node) {
  return node.admin({"status"}).at("epoch");
}

void five_join_at_once(Rigor rigor) {
  BusyCluster cluster(rigor);
  cluster.start_load(cluster[0]);
  const unsigned before = epoch_at(cluster[0]);
  for (const auto* rack : {"r1", "r2", "r3", "r1", "r2"}) cluster.add({"--rack", rack});
  const Stopwatch joining;
  cluster.start();
  report(rigor, "Seconds for five nodes to join", joining.seconds());
  cluster.verify();

  // One at a time, they would take ten.
  const unsigned epochs = epoch_at(cluster[0]) - before;
  report(rigor, "Epochs that they took", epochs);
  CHECK(epochs <= 6);
}

TEST_CASE("five nodes started at once under load all join, in few plans") {
  five_join_at_once(Rigor::quick);
}

TEST_CASE("five nodes started at once join a larger cluster under load", "[.acceptance]") {
  five_join_at_once(Rigor::acceptance);
}

void change_three_ways(Rigor rigor) {
  BusyCluster cluster(rigor, kFourRacks);
  cluster.start_load(cluster[2]);
  TestNode& joiner = cluster.add({"--rack", "r5"});
  joiner.start();
  Program leave(command_for(cluster[0], {"decommission"}));
  Program reweight(command_for(cluster[1], {"reweight", "0.5"}));
  REQUIRE(leave.await_exit() == 0);
  REQUIRE(reweight.await_exit() == 0);
  REQUIRE(cluster[0].program().await_exit() == 0);
  cluster.verify();
  CHECK(std::abs(joiner.view_of(cluster[1]).at("owns").get<double>() - 3 * 0.5 / 3.5) < 0.02);
}

TEST_CASE("a join, a decommission and a reweight asked at once all happen") {
  change_three_ways(Rigor::quick);
}

TEST_CASE("a join, a decommission and a reweight at once move more data", "[.acceptance]") {
  change_three_ways(Rigor::acceptance);
}

TEST_CASE("a dry run changes nothing and foretells the shares; a new weight outlasts a restart") {
  auto flags = kFourRacks;
  flags[1].insert(flags[1].end(), {"--weight", "1"});
  BusyCluster cluster(Rigor::quick, flags);
  const auto check_shares = [&](const Json& plan) {
    for (const auto& node : plan.at("nodes")) {
      const TestNode planned{.address = parse_address(node.at("address").get<std::string>())};
      const double owns = cluster[0].view_of(planned).at("owns");
      CHECK(std::abs(owns - node.at("owns_after").get<double>()) < 0.02);
    }
  };
  const unsigned epoch = epoch_at(cluster[0]);
  const Json lighter = cluster[1].ask({"reweight", "0.5", "--dry-run"});
  REQUIRE(epoch_at(cluster[0]) == epoch);
  REQUIRE(cluster[1].admin({"status"}).at("settled") == true);
  REQUIRE_THAT(cluster[1].run({"reweight", "0.5", "--yes"}),
               mentions("1 -> 0.5") && mentions("now has the weight 0.5"));
  cluster.await_settled();
  check_shares(lighter);
  cluster[1].kill();
  cluster.start();
  CHECK(cluster[1].admin({"info"}).at("weight") == 0.5);

  TestNode& joiner = cluster.add({"--rack", "r5"});
  Words preview{"node",     "--dry-run",          "--json", "--data-dir", joiner.data_dir,
                "--listen", joiner.address.text()};
  preview.insert(preview.end(), joiner.flags.begin(), joiner.flags.end());
  const Json join = Json::parse(gyre_text(preview));
  CHECK(!std::filesystem::exists(joiner.data_dir));
  REQUIRE(cluster[0].admin({"status"}).at("nodes").size() == 4);

  cluster.slow_down();
  joiner.start();
  Program watch({"status", "--wait", "--node", joiner.address.text()});
  watch.await_log("Ring change: ");
  CHECK_THAT(joiner.run({"netstats"}),
             mentions("This node's part  : ") && mentions("Stream limit      : 0.02"));
  cluster.speed_up();
  REQUIRE(watch.await_exit() == 0);
  CHECK_THAT(watch.out(), mentions("UN  " + joiner.address.text()));
  cluster.verify();
  check_shares(join);
  CHECK(cluster[0].run({"getstreamthroughput"}) == "Stream limit: 100 MiB/s\n");
}

void abort_midway(Rigor rigor) {
  BusyCluster cluster(rigor, kFourRacks);
  const Json before = tokens_of(cluster[0]);
  REQUIRE_THROWS_WITH(cluster[0].run({"abort", "--yes"}), mentions("no ring change"));
  cluster.start_load(cluster[2]);
  cluster.slow_down();
  const auto abort = [&] {
    BusyCluster::await_midway(cluster[3]);
    REQUIRE_THAT(cluster[3].run({"abort", "--yes"}), mentions("Aborted"));
  };
  const auto check_restored = [&] {
    cluster.await_settled();
    for (std::size_t i = 0; i < kFourRacks.size(); ++i) CHECK(tokens_of(cluster[i]) == before);
  };

  TestNode& joiner = cluster.add({"--rack", "r5"});
  joiner.start();
  abort();
  REQUIRE(joiner.program().await_exit() == 0);
  CHECK_THAT(joiner.program().log(), mentions("aborted"));
  CHECK(bytes_under(joiner.data_dir) < 1000);
  check_restored();

  for (const Words& change : {Words{"decommission"}, Words{"reweight", "0.5"}}) {
    CAPTURE(change);
    Program asked(command_for(cluster[0], change));
    abort();
    REQUIRE(asked.await_exit() == 1);
    CHECK_THAT(asked.err(), mentions("`gyre abort`"));
    check_restored();
    CHECK(cluster[1].view_of(cluster[0]).at("weight") == 1);
  }
  cluster.verify();
}

TEST_CASE("abort midway restores the ring, with nothing lost or left over") {
  abort_midway(Rigor::quick);
}

TEST_CASE("abort midway restores a larger cluster", "[.acceptance]") {
  abort_midway(Rigor::acceptance);
}

}  // namespace
}  // namespace gyre
