#include <fmt/format.h>

#include <csignal>
#include <thread>

#include "tests/catch.hpp"
#include "tests/faults/traffic.hpp"

namespace gyre {
namespace {

void lose_rack(Testbed& testbed, std::size_t rack, const std::string& how,
               const std::function<void(const Group&)>& inflict, const WorkloadOptions& traffic,
               std::vector<Call>& history) {
  INFO("the rack is " << how);
  const Group lost = testbed.rack(rack);
  const Group others = testbed.all_but(lost);
  Workload clients = testbed.start_clients(others, traffic);
  clients.await_progress(50);
  inflict(lost);
  testbed.await_seen_down(lost, others);
  clients.await_progress(50);

  testbed.network().set_cuts({});
  for (const std::size_t node : lost) testbed[node].signal(SIGCONT);
  testbed.cluster().start();
  clients.await_progress(50);
  const Workload::Outcome outcome = clients.finish();
  fmt::print("One rack {}: {} calls, {} errors, the longest {:.0f} ms\n", how,
             outcome.history.size(), outcome.errors.size(), outcome.longest_call_seconds * 1000);
  CHECK_THAT(outcome.errors, Catch::Matchers::Equals(Words{}));
  history.insert(history.end(), outcome.history.begin(), outcome.history.end());
}

TEST_CASE("one rack of three killed, frozen or cut off costs the others' clients no error") {
  Testbed testbed(6);
  testbed.cluster().start();
  const WorkloadOptions traffic = mixed_traffic(1, 5ms);
  const auto send = [&](int signal) {
    return [&testbed, signal](const Group& rack) {
      for (const std::size_t node : rack) testbed[node].signal(signal);
    };
  };
  const auto cut_off = [&](const Group& rack) {
    testbed.network().set_cuts(cuts_between(rack, testbed.all_but(rack)));
  };

  std::vector<Call> history;
  lose_rack(testbed, 0, "killed", send(SIGKILL), traffic, history);
  lose_rack(testbed, 1, "frozen", send(SIGSTOP), traffic, history);
  lose_rack(testbed, 2, "cut off", cut_off, traffic, history);
  read_everything(testbed, history);
  CHECK(find_violation(history).value_or("linearizable") == "linearizable");
  CHECK_NOTHROW(testbed.require_no_exit());
}

constexpr std::size_t kKeys = 40;

// `verb prefixN [value]` for each key.
std::vector<Words> on_each_key(const std::string& verb, const std::string& prefix,
                               const Words& value = {}) {
  std::vector<Words> commands;
  for (std::size_t key = 0; key < kKeys; ++key) {
    Words& command = commands.emplace_back(Words{verb, prefix + std::to_string(key)});
    command.insert(command.end(), value.begin(), value.end());
  }
  return commands;
}

// TCP doubles its pauses, and left to itself would be early in a long one by then.
TEST_CASE("a command sent as a partition heals is answered") {
  Testbed testbed(3);
  testbed.cluster().start();
  const Group minority = testbed.rack(0);
  testbed.network().set_cuts(cuts_between(minority, testbed.all_but(minority)));
  std::this_thread::sleep_for(3700ms);

  testbed.network().set_cuts({});

  CHECK(testbed.client(minority.front()).call({"GET", "k"}) == kNil);
}

TEST_CASE("a minority accepts no write, and what it refused never appears") {
  Testbed testbed(6);
  testbed.cluster().start();
  const auto all_reply = [&](std::size_t node, const std::vector<Words>& commands,
                             const std::string& reply) {
    CHECK(testbed.client(node).pipeline(commands) == Words(commands.size(), reply));
  };
  all_reply(0, on_each_key("SET", "changed", {"1"}), "OK");
  all_reply(0, on_each_key("SET", "deleted", {"1"}), "OK");

  const Group minority = testbed.rack(0);
  const Group majority = testbed.all_but(minority);
  const std::vector<std::vector<Words>> attempts{
      on_each_key("SET", "new", {"1"}), on_each_key("INCR", "changed"),
      on_each_key("DEL", "deleted"), on_each_key("GET", "changed")};
  const auto is_refused = [&](std::size_t node, const std::vector<Words>& commands) {
    for (const std::string& reply : testbed.client(node).pipeline(commands)) {
      if (!reply.starts_with("-TRYAGAIN ")) throw std::runtime_error("the minority gave " + reply);
    }
  };

  // Cut off; unheard; and heard but deaf, so that its prepares compete with the majority's.
  int count = 1;
  for (const auto& cuts : {cuts_between(minority, majority), cuts_from(minority, majority),
                           cuts_from(majority, minority)}) {
    CAPTURE(count);
    testbed.network().set_cuts(cuts);
    auto refusals = std::async(std::launch::async, [&] {
      in_parallel(minority.size() * attempts.size(), [&](std::size_t i) {
        is_refused(minority[i / attempts.size()], attempts[i % attempts.size()]);
      });
    });
    while (refusals.wait_for(100ms) != std::future_status::ready) {
      all_reply(majority[0], on_each_key("INCR", "changed"), std::to_string(++count));
    }
    REQUIRE_NOTHROW(refusals.get());
    testbed.network().set_cuts({});
    testbed.cluster().await_settled();
  }

  await_convergence(testbed, 2 * kKeys);
  for (const std::size_t node : testbed.all()) {
    all_reply(node, on_each_key("GET", "new"), kNil);
    all_reply(node, on_each_key("GET", "changed"), std::to_string(count));
    all_reply(node, on_each_key("GET", "deleted"), "1");
  }
}

}  // namespace
}  // namespace gyre
