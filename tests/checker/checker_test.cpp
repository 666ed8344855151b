#include <algorithm>
#include <limits>
#include <numeric>

#include "ring/support/random.hpp"
#include "tests/catch.hpp"
#include "tests/history/history.hpp"
#include "tests/history/string_model.hpp"

namespace gyre {
namespace {

using Words = std::vector<std::string>;
using History = std::vector<Call>;
constexpr auto kNil = std::nullopt;

Call replied(std::int64_t invoked, std::int64_t returned, Words command, model::Value reply) {
  return {std::move(command), invoked, returned, Call::Status::replied, std::move(reply)};
}

Call unknown(std::int64_t invoked, Words command) {
  return {std::move(command), invoked, invoked + 1, Call::Status::unknown};
}

std::string verdict(const History& history) {
  return find_violation(history).value_or("legal");
}

bool is_violation(const History& history) {
  return verdict(history).find("is not linearizable") != std::string::npos;
}

Words any_command(Random& random, const std::string& text) {
  std::vector<Words> commands{{"GET", "k"},
                              {"GET", "k"},
                              {"GET", "k"},
                              {"SET", "k", text},
                              {"SET", "k", std::to_string(random.below(3) * 100)},
                              {"SET", "k", text, "NX"},
                              {"SET", "k", text, "XX"},
                              {"SET", "k", text, "GET"},
                              {"SET", "k", text, "NX", "GET"},
                              {"SET", "k", text, "XX", "GET"},
                              {"DEL", "k"},
                              {"GETDEL", "k"},
                              {"INCR", "k"},
                              {"INCRBY", "k", "5"},
                              {"APPEND", "k", text},
                              {"STRLEN", "k"},
                              {"EXISTS", "k"}};
  return random.pick(commands);
}

Words register_command(Random& random, const std::string& text) {
  return random.chance(0.5) ? Words{"GET", "k"} : Words{"SET", "k", text};
}

Words counter_command(Random& random, const std::string& /*text*/) {
  return {random.chance(0.3) ? "GET" : "INCR", "k"};
}

struct Workload {
  std::size_t calls = 0;
  std::size_t clients = 0;
  double unknown_share = 0;
  Words (*command)(Random&, const std::string&) = any_command;
};

// Runs clients against a correct store. Half of the unknown calls take effect, some of them late.
History run(const Workload& workload, Random& random) {
  const auto up_to = [&](std::uint64_t most) {
    return static_cast<std::int64_t>(random.below(most));
  };
  History history;
  std::vector<std::pair<std::int64_t, std::size_t>> effects;
  std::vector<std::int64_t> free_at(workload.clients);
  for (std::size_t i = 0; i < workload.calls; ++i) {
    std::int64_t& clock = *std::ranges::min_element(free_at);
    Call call{workload.command(random, "v" + std::to_string(i) + ";"), clock + up_to(10)};
    std::int64_t effect = call.invoked + up_to(50);
    clock = call.returned = effect + up_to(50);
    if (random.chance(workload.unknown_share)) {
      call.status = Call::Status::unknown;
      effect += up_to(1000);
    }
    if (call.status == Call::Status::replied || random.chance(0.5)) effects.emplace_back(effect, i);
    history.push_back(std::move(call));
  }
  std::ranges::sort(effects);
  model::Value value;
  for (const auto& [time, index] : effects) {
    Call& call = history[index];
    const model::Step step = model::apply(model::parse(call.command).value(), value);
    value = step.value;
    if (call.status == Call::Status::replied) call.reply = step.error ? "ERR no" : step.reply;
  }
  return history;
}

// The definition itself: some order of the calls respects real time and explains every reply.
// An unknown call that never took effect is one that comes last.
bool is_legal_by_brute_force(const History& history) {
  std::vector<model::Command> commands;
  for (const Call& call : history) commands.push_back(model::parse(call.command).value());
  std::vector<std::size_t> order(history.size());
  std::iota(order.begin(), order.end(), 0);
  do {
    model::Value value;
    std::int64_t latest_invocation = 0;
    const bool legal = std::ranges::all_of(order, [&](std::size_t index) {
      const Call& call = history[index];
      const model::Step step = model::apply(commands[index], value);
      value = step.value;
      latest_invocation = std::max(latest_invocation, call.invoked);
      return call.status == Call::Status::unknown ||
             (call.returned >= latest_invocation &&
              call.reply == (step.error ? "ERR no" : step.reply));
    });
    if (legal) return true;
  } while (std::next_permutation(order.begin(), order.end()));
  return false;
}

TEST_CASE("commands one after another must reply as Redis does") {
  const std::vector<std::pair<Words, model::Value>> script{
      {{"GET", "k"}, kNil},
      {{"SET", "k", "1", "XX"}, kNil},
      {{"set", "k", "7", "nx"}, "OK"},
      {{"SET", "k", "8", "NX", "GET"}, "7"},
      {{"INCRBY", "k", "-10"}, "-3"},
      {{"APPEND", "k", "0"}, "3"},
      {{"INCR", "k"}, "-29"},
      {{"SET", "k", "007", "GET"}, "-29"},
      {{"INCR", "k"}, "ERR value is not an integer or out of range"},
      {{"STRLEN", "k"}, "3"},
      {{"GETDEL", "k"}, "007"},
      {{"EXISTS", "k"}, "0"},
      {{"INCRBY", "k", "9223372036854775807"}, "9223372036854775807"},
      {{"INCR", "k"}, "ERR increment or decrement would overflow"},
      {{"DEL", "k"}, "1"},
      {{"DEL", "k"}, "0"}};
  History history;
  for (const auto& [command, reply] : script) {
    const std::int64_t time = 2 * std::ssize(history);
    history.push_back(replied(time, time + 1, command, "wrong"));
    CHECK(is_violation(history));
    history.back().reply = reply;
    CHECK(verdict(history) == "legal");
  }
}

TEST_CASE("a read may miss a write only while they overlap") {
  History history{replied(0, 1, {"SET", "k", "old"}, "OK"),
                  replied(2, 5, {"SET", "k", "new"}, "OK"), replied(5, 7, {"GET", "k"}, "old")};
  CHECK(verdict(history) == "legal");

  history.back().invoked = 6;
  CHECK(is_violation(history));
  CHECK(verdict(history).find(R"(> [6, 7] "GET" "k" -> "old")") != std::string::npos);
}

TEST_CASE("a value once read cannot be unread") {
  CHECK(is_violation({replied(0, 9, {"SET", "k", "a"}, "OK"), replied(1, 2, {"GET", "k"}, "a"),
                      replied(3, 4, {"GET", "k"}, kNil)}));
}

TEST_CASE("a lost write is a violation") {
  CHECK(is_violation({replied(0, 5, {"APPEND", "k", "a"}, "1"),
                      replied(0, 5, {"APPEND", "k", "b"}, "2"), replied(6, 7, {"GET", "k"}, "a")}));
  CHECK(is_violation({replied(0, 5, {"INCR", "k"}, "1"), replied(0, 5, {"INCR", "k"}, "1")}));
}

TEST_CASE("an unknown INCR counts once or never, and not before it was sent") {
  const auto reading = [](std::int64_t time, const model::Value& value) {
    return History{unknown(10, {"INCR", "k"}), replied(20, 21, {"GET", "k"}, kNil),
                   replied(time, time + 1, {"GET", "k"}, value)};
  };
  CHECK(verdict(reading(90, kNil)) == "legal");
  CHECK(verdict(reading(90, "1")) == "legal");
  CHECK(is_violation(reading(90, "2")));
  CHECK(is_violation(reading(0, "1")));
}

TEST_CASE("a write that was not applied must not show") {
  const Call refused{{"SET", "k", "a"}, 0, 1, Call::Status::not_applied};
  CHECK(verdict({refused, replied(2, 3, {"GET", "k"}, kNil)}) == "legal");
  CHECK(is_violation({refused, replied(2, 3, {"GET", "k"}, "a")}));
}

TEST_CASE("keys are independent") {
  const Call write = replied(0, 1, {"SET", "a", "1"}, "OK");
  CHECK(verdict({write, replied(2, 3, {"GET", "b"}, kNil)}) == "legal");
  CHECK(is_violation({write, replied(2, 3, {"GET", "b"}, "1")}));
}

TEST_CASE("what the checker cannot judge does not pass") {
  for (const Words& command : std::vector<Words>{
           {}, {"GET"}, {"LPUSH", "k", "a"}, {"DEL", "a", "b"}, {"SET", "k", "a", "EX", "1"}}) {
    CHECK(verdict({replied(0, 1, command, "OK")}).find("does not know") != std::string::npos);
  }
  CHECK(verdict({replied(1, 0, {"GET", "k"}, kNil)}) != "legal");

  // Whether some of these amounts add up to an odd number is a subset-sum problem.
  History history{replied(1, 2, {"GET", "k"}, "1")};
  for (unsigned i = 1; i < 30; ++i) {
    history.push_back(unknown(0, {"INCRBY", "k", std::to_string(1U << i)}));
  }
  CHECK(verdict(history).find("too large") != std::string::npos);
}

TEST_CASE("the checker agrees with brute force on small histories") {
  int violations = 0;
  constexpr int kRuns = 1500;
  for (int seed = 0; seed < kRuns; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    History history = run({.calls = 6, .clients = 3, .unknown_share = 0.25}, random);
    const model::Value other_reply = random.pick(history).reply;
    random.pick(history).reply = other_reply;
    const bool legal = is_legal_by_brute_force(history);
    REQUIRE((legal ? verdict(history) == "legal" : is_violation(history)));
    violations += legal ? 0 : 1;
  }
  CHECK(violations > kRuns / 5);
  CHECK(violations < kRuns * 4 / 5);
}

TEST_CASE("long histories of a dozen clients on one key are accepted") {
  const auto command = GENERATE(&any_command, &register_command, &counter_command);
  Random random(1);
  CHECK(verdict(run({30'000, 12, 0.002, command}, random)) == "legal");
  CHECK(verdict(run({2'000, 12, 0.03, command}, random)) == "legal");
}

TEST_CASE("one stale read at the end of a long history is found") {
  Random random(2);
  History history = run({20'000, 12, 0, register_command}, random);
  const auto is_read = [](const Call& call) { return call.command[0] == "GET"; };
  std::find_if(history.rbegin() + 50, history.rend(), is_read)->reply =
      std::find_if(history.rbegin() + 200, history.rend(), is_read)->reply;
  CHECK(is_violation(history));
}

}  // namespace
}  // namespace gyre
