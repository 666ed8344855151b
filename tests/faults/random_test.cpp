#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <thread>

#include "tests/faults/nemesis.hpp"
#include "tests/faults/traffic.hpp"
#include "tests/process/mentions.hpp"

namespace gyre {
namespace {

// With 18 clients, at most 600 calls a second between faults.
constexpr Duration kPause = 30ms;

std::uint64_t setting(const char* name, std::uint64_t otherwise) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::stoull(text) : otherwise;
}

struct Tally {
  std::size_t replied = 0;
  std::size_t refused = 0;
  std::size_t in_doubt = 0;
  std::size_t cut_off = 0;
  Words other_errors;
};

Tally tally_of(const std::vector<Call>& history) {
  Tally tally;
  for (const Call& call : history) {
    const std::string reply = call.reply.value_or(kNil);
    if (call.status == Call::Status::replied) {
      ++tally.replied;
    } else if (call.status == Call::Status::not_applied) {
      ++tally.refused;
    } else if (reply.starts_with("-ERR outcome unknown")) {
      ++tally.in_doubt;
    } else if (reply == kConnectionLost) {
      ++tally.cut_off;
    } else {
      tally.other_errors.push_back(reply);
    }
  }
  return tally;
}

void print_counts(const Nemesis& nemesis, const Tally& tally) {
  std::size_t faults = 0;
  for (const auto& [kind, count] : nemesis.counts()) faults += count;
  fmt::print("Faults: {}\n", faults);
  for (const auto& [kind, count] : nemesis.counts()) fmt::print("  {}: {}\n", kind, count);
  fmt::print(
      "Calls: {} answered, {} TRYAGAIN, {} unknown by reply, {} unknown by lost connection\n",
      tally.replied, tally.refused, tally.in_doubt, tally.cut_off);
}

TEST_CASE("random faults lose no write, keep the history linearizable, and heal", "[random]") {
  const std::uint64_t seed = setting("GYRE_FAULT_SEED", 1);
  const std::uint64_t seconds = setting("GYRE_FAULT_SECONDS", 20);
  Testbed testbed(6);
  fmt::print("Random faults for {} s with seed {}\n", seconds, seed);
  std::fflush(stdout);
  testbed.cluster().start();

  WorkloadOptions options = mixed_traffic(seed, kPause);
  options.reconnects = true;
  Workload clients = testbed.start_clients(testbed.all(), options);
  // A fault that finds the clients pausing would interrupt no round.
  Nemesis nemesis(testbed, seed, [&] {
    clients.hurry(2 * kPause);
    std::this_thread::sleep_for(kPause + 5ms);
  });
  for (const Stopwatch run; run.seconds() < static_cast<double>(seconds);) nemesis.strike();
  INFO("The faults were:\n" << nemesis.log());

  testbed.cluster().await_settled();
  std::vector<Call> history = clients.finish().history;
  const Tally tally = tally_of(history);
  print_counts(nemesis, tally);
  CHECK_THAT(tally.other_errors, Catch::Matchers::Equals(Words{}));
  // The faults hurt, but not so much that the history says nothing.
  CHECK(tally.refused + tally.in_doubt + tally.cut_off > 0);
  CHECK(tally.replied > 20 * seconds);

  // Before the reads, which would mend what they find.
  const Stopwatch healing;
  CHECK_NOTHROW(await_convergence(testbed));
  fmt::print("Replicas equal and tombstones gone after: {:.1f} s\n", healing.seconds());

  const std::size_t keys = read_everything(testbed, history);
  const Stopwatch checking;
  CHECK(find_lost_write(history).value_or("none") == "none");
  CHECK(find_violation(history).value_or("linearizable") == "linearizable");
  fmt::print("Checked: {} calls in {:.1f} s; {} keys exist\n", history.size(), checking.seconds(),
             keys);
  CHECK_NOTHROW(await_convergence(testbed, keys));
  CHECK_NOTHROW(testbed.require_no_exit());
}

TEST_CASE("the checks notice a stale read, wiped disks and a node that exits") {
  Testbed testbed(3);
  testbed.cluster().start();
  Workload clients = testbed.start_clients(testbed.all(), mixed_traffic(1, 0ms));
  clients.await_progress(100);
  const std::vector<Call> honest = clients.finish().history;

  std::vector<Call> history = honest;
  REQUIRE(read_everything(testbed, history) > 0);
  REQUIRE_FALSE(find_lost_write(history));
  REQUIRE_FALSE(find_violation(history));
  std::find_if(history.rbegin(), history.rend(), [](const Call& call) {
    return call.reply.has_value();
  })->reply.reset();
  CHECK_THAT(find_violation(history).value_or(""), mentions("is not linearizable"));

  for (TestNode& node : testbed.cluster().nodes()) {
    node.kill();
    std::filesystem::remove_all(node.data_dir);
  }
  testbed.cluster().start();
  history = honest;
  CHECK(read_everything(testbed, history) == 0);
  CHECK_THAT(find_lost_write(history).value_or(""), mentions("but read as (nil)"));

  REQUIRE_NOTHROW(testbed.require_no_exit());
  testbed[0].signal(SIGTERM);
  testbed[0].program().await_exit();
  CHECK_THROWS_WITH(testbed.require_no_exit(), mentions("ended by itself"));
}

}  // namespace
}  // namespace gyre
