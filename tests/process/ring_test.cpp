#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "ring/token.hpp"
#include "tests/process/busy_cluster.hpp"
#include "tests/process/mentions.hpp"
#include "tests/process/workload.hpp"

namespace gyre {
namespace {

// The output of `gyre ring`, walked without the product's own code.
class PrintedRing {
 public:
  struct Entry {
    std::uint64_t token;
    std::string address;
    std::string rack;
    std::set<std::string> replicas;
  };

  explicit PrintedRing(const TestNode& node) {
    const Json ring = node.ask({"ring"});
    for (const auto& entry : ring.at("tokens")) {
      entries_.push_back({std::stoull(entry.at("token").get<std::string>()), entry.at("address"),
                          entry.at("rack"), entry.at("replicas")});
    }
  }

  const std::vector<Entry>& entries() const { return entries_; }

  // Clockwise to the first node of each of the three racks.
  std::set<std::string> walk(std::uint64_t token) const {
    const auto start = std::ranges::lower_bound(entries_, token, {}, &Entry::token);
    std::set<std::string> racks;
    std::set<std::string> replicas;
    for (std::size_t step = 0; step < entries_.size() && racks.size() < 3; ++step) {
      const Entry& entry = entries_[(start - entries_.begin() + step) % entries_.size()];
      if (racks.insert(entry.rack).second) replicas.insert(entry.address);
    }
    return replicas;
  }

  std::map<std::string, double> shares() const {
    std::map<std::string, double> shares;
    std::uint64_t previous = entries_.back().token;
    for (const auto& entry : entries_) {
      const double width = static_cast<double>(entry.token - previous) * 0x1p-64;
      for (const auto& address : walk(entry.token)) shares[address] += width;
      previous = entry.token;
    }
    return shares;
  }

 private:
  std::vector<Entry> entries_;
};

void place_by_rack_and_weight(TestCluster& cluster) {
  const PrintedRing ring(cluster[0]);
  REQUIRE(std::ranges::is_sorted(ring.entries(), {}, &PrintedRing::Entry::token));
  for (const auto& entry : ring.entries()) {
    CAPTURE(entry.token);
    REQUIRE(entry.replicas.size() == 3);
    REQUIRE(entry.replicas == ring.walk(entry.token));
  }
  for (std::size_t number = 0; number < 60; ++number) {
    const Json endpoints = cluster[number % 6].ask({"getendpoints", numbered_key(number)});
    const auto token = std::stoull(endpoints.at("token").get<std::string>());
    REQUIRE(token == token_of(numbered_key(number)).value);
    REQUIRE(endpoints.at("replicas").get<std::set<std::string>>() == ring.walk(token));
  }

  auto shares = ring.shares();
  for (const auto& node : cluster.nodes()) {
    const double owns = cluster[0].view_of(node).at("owns");
    REQUIRE(std::abs(owns - shares[node.address.text()]) < 0.001);
  }
  const auto ratio = [&](std::size_t a, std::size_t b) {
    return shares[cluster[a].address.text()] / shares[cluster[b].address.text()];
  };
  REQUIRE(std::abs(ratio(3, 0) - 2) < 0.06);
  REQUIRE(std::abs(ratio(4, 1) - 1) < 0.03);
  REQUIRE(std::abs(ratio(5, 2) - 1) < 0.03);
}

const std::vector<Words> kSecondInEachRack{
    {"--rack", "r1", "--weight", "2"}, {"--rack", "r2"}, {"--rack", "r3"}};

void join_and_leave_under_load(Rigor rigor) {
  const std::size_t keys = rigor == Rigor::acceptance ? 1'000'000 : 10'000;
  TestCluster cluster(kThreeRacks);
  cluster.start();
  write_keys(cluster[0].address, keys);
  Workload workload({cluster[1].address, cluster[2].address});
  workload.await_progress();

  const Stopwatch joining;
  TestNode& newcomer = cluster.add({"--rack", "r1"});
  cluster.start();
  report(rigor, "Seconds to join under load", joining.seconds());
  workload.await_progress();

  const Stopwatch leaving;
  TestNode& leaver = cluster[0];
  REQUIRE_THAT(gyre_text({"decommission", "--yes", "--node", leaver.address.text()}),
               mentions("has left the cluster"));
  report(rigor, "Seconds to decommission under load", leaving.seconds());
  REQUIRE(leaver.program().await_exit() == 0);
  cluster.await_settled();
  workload.await_progress();

  const auto outcome = workload.finish();
  report(rigor, "Calls meanwhile", static_cast<double>(outcome.history.size()));
  report(rigor, "Longest call in ms", outcome.longest_call_seconds * 1000);
  REQUIRE_THAT(outcome.errors, Catch::Matchers::Equals(Words{}));
  REQUIRE(find_violation(outcome.history).value_or("linearizable") == "linearizable");

  // The two other nodes alone could answer every read, so count what the newcomer itself holds.
  REQUIRE(newcomer.ask({"tablestats"}).at("keys").get<std::size_t>() >= keys);
  cluster[1].kill();
  REQUIRE_NOTHROW(verify_keys(newcomer.address, keys));

  leaver.start();
  REQUIRE(leaver.program().await_exit() == 1);
  REQUIRE_THAT(leaver.program().log(), mentions("decommissioned"));
}

TEST_CASE("six founders in three racks hold one replica per rack, by weight") {
  auto flags = kThreeRacks;
  flags.insert(flags.end(), kSecondInEachRack.begin(), kSecondInEachRack.end());
  TestCluster cluster(flags);
  cluster.start();
  place_by_rack_and_weight(cluster);
}

TEST_CASE("three nodes that join at once get their shares, and the old copies go") {
  constexpr std::size_t kKeys = 6000;
  TestCluster cluster(kThreeRacks);
  cluster.start();
  write_keys(cluster[0].address, kKeys);
  for (const auto& flags : kSecondInEachRack) cluster.add(flags);
  cluster.start();
  place_by_rack_and_weight(cluster);

  await_exact_copies(cluster, kKeys);
  REQUIRE_NOTHROW(verify_keys(cluster[5].address, kKeys));
}

TEST_CASE("a join and a decommission under load are linearizable and cause no error") {
  join_and_leave_under_load(Rigor::quick);
}

TEST_CASE("a join and a decommission move a million keys under load", "[.acceptance]") {
  join_and_leave_under_load(Rigor::acceptance);
}

TEST_CASE("losing a replica takes --force, and the last node cannot leave") {
  TestCluster cluster({kThreeRacks[0], kThreeRacks[1]});
  cluster.start();
  write_keys(cluster[0].address, 500);
  const std::string leaver = cluster[0].address.text();
  const Json epoch = cluster[0].ask({"status"}).at("epoch");

  REQUIRE_THAT(gyre_text({"decommission", "--dry-run", "--node", leaver}),
               mentions("2 now, 1 after"));
  REQUIRE_THROWS_WITH(gyre_text({"decommission", "--yes", "--node", leaver}), mentions("--force"));
  REQUIRE_THAT(TestClient(cluster[0].address).call({"GYRE.ADMIN", "decommission", "start"}),
               Catch::Matchers::StartsWith("-"));
  REQUIRE(cluster[0].ask({"status"}).at("epoch") == epoch);

  gyre_text({"decommission", "--yes", "--force", "--no-wait", "--node", leaver});
  REQUIRE(cluster[0].program().await_exit() == 0);
  cluster.await_settled();
  REQUIRE_NOTHROW(verify_keys(cluster[1].address, 500));
  REQUIRE_THROWS_WITH(
      gyre_text({"decommission", "--yes", "--force", "--node", cluster[1].address.text()}),
      mentions("no node would be left"));
}

}  // namespace
}  // namespace gyre
