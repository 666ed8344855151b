#include "tests/process/busy_cluster.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "ring/support/time.hpp"
#include "ring/token.hpp"
#include "tests/catch.hpp"

namespace gyre {
namespace {

const TestNode& any_running(TestCluster& cluster) {
  for (auto& node : cluster.nodes()) {
    if (node.is_running()) return node;
  }
  throw std::runtime_error("no node is running");
}

void set_limit(TestCluster& cluster, double mib_per_s) {
  any_running(cluster).run({"setstreamthroughput", fmt::format("{}", mib_per_s)});
}

}  // namespace

Json tokens_of(const TestNode& node) {
  Json tokens = node.admin({"ring"}).at("tokens");
  for (auto& token : tokens) {
    token.erase("up");
    token.erase("state");
  }
  return tokens;
}

void await_exact_copies(TestCluster& cluster, std::size_t count) {
  const TestNode& witness = any_running(cluster);
  std::map<std::uint64_t, Words> ranges;
  for (const auto& token : tokens_of(witness)) {
    REQUIRE(token.at("replicas").size() == 3);
    ranges[std::stoull(token.at("token").get<std::string>())] = token.at("replicas");
  }
  std::map<std::string, std::size_t> owned;
  const auto place = [&](const std::string& key) {
    const auto range = ranges.lower_bound(token_of(key).value);
    for (const auto& address : (range == ranges.end() ? ranges.begin() : range)->second)
      ++owned[address];
  };
  for (std::size_t i = 0; i < count; ++i) place(numbered_key(i));
  TestClient client(witness.address);
  for (std::size_t i = 0; i < kSharedKeys; ++i) {
    if (client.call({"EXISTS", shared_key(i)}) == "1") place(shared_key(i));
  }
  for (auto& node : cluster.nodes()) {
    if (!node.is_running()) continue;
    const std::size_t expected = owned[node.address.text()];
    owned.erase(node.address.text());
    await(fmt::format("{} to hold its {} keys and no others", node.address.text(), expected),
          [&] { return node.admin({"tablestats"}).at("keys") == expected; });
  }
  REQUIRE(owned.empty());
}

BusyCluster::BusyCluster(Rigor rigor, const std::vector<Words>& flags)
    : TestCluster(flags), keys_(rigor == Rigor::acceptance ? 200'000 : 10'000) {
  start();
  write_keys(nodes().front().address, keys_);
}

void BusyCluster::start_load(const TestNode& node) {
  workload_.emplace(std::vector{node.address}, WorkloadOptions{.pause = 1ms});
  workload_->await_progress(20);
}

void BusyCluster::slow_down() {
  const double limit = static_cast<double>(keys_) / 500'000;
  set_limit(*this, limit);
  for (auto& node : nodes()) {
    if (!node.is_running()) continue;
    await("the limit to spread",
          [&] { return node.admin({"netstats"}).at("stream_limit_mib_per_s") < 2 * limit; });
  }
}

void BusyCluster::speed_up() {
  set_limit(*this, 100);
}

void BusyCluster::await_midway(const TestNode& node) {
  Json change;
  await("data to move", [&] {
    change = node.admin({"status"}).at("change");
    return !change.is_null() && change.at("received_bytes") > 0;
  });
  REQUIRE(change.at("progress") < 1);
}

void BusyCluster::verify() {
  await_settled();
  if (workload_) {
    workload_->await_progress(20);
    const auto outcome = workload_->finish();
    workload_.reset();
    REQUIRE(find_violation(outcome.history).value_or("linearizable") == "linearizable");
    CHECK_THAT(outcome.errors, Catch::Matchers::Equals(Words{}));
  }
  await_exact_copies(*this, keys_);
  REQUIRE_NOTHROW(verify_keys(any_running(*this).address, keys_));
}

}  // namespace gyre
