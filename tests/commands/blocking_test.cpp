#include "node/commands/blocking_pop.hpp"
#include "tests/catch.hpp"
#include "tests/commands/test_client.hpp"

namespace gyre {
namespace {

struct Waiter : TestClient {
  // From another connection. The waiter is not advanced meanwhile.
  std::string from_other(const std::string& line) {
    Session other(host, [] {});
    other.receive(line + "\r\n");
    backend.finish_all();
    other.advance();
    return std::string(other.output());
  }

  std::string after(Duration duration) {
    backend.pass(duration);
    return read_all();
  }
};

constexpr auto kEnded = "-TRYAGAIN the wait was ended, as the connection is closing\r\n";

TEST_CASE_METHOD(Waiter, "a blocking pop tries its keys in order, one partition at a time") {
  from_other("RPUSH c 3");
  from_other("RPUSH {a}2 4");
  from_other("RPUSH b 2");
  for (const auto* reply : {"*2 $1 b $1 2", "*2 $1 c $1 3", "*2 $4 {a}2 $1 4"}) {
    CHECK((*this)("BLPOP a b c {a}2 0") == reply);
  }
  CHECK(backend.most_pending == 1);
}

TEST_CASE_METHOD(Waiter, "a push wakes a blocked client, and the commands behind it then run") {
  backend.other_thread = GENERATE(false, true);
  const auto [waiting, push] =
      GENERATE(table<std::string, std::string>({{"BRPOP a b 0", "RPUSH b x"},
                                                {"BLMPOP 0 2 a b LEFT COUNT 2", "RPUSH b x"},
                                                {"BLMOVE b {b}2 LEFT LEFT 0", "RPUSH b x"},
                                                {"BZPOPMIN b a 0", "ZADD b 1 x"},
                                                {"BZMPOP 0 2 a b MAX", "ZADD b 1 x"}}));
  from_other("RPUSH {b}2 old");
  CHECK(exchange(waiting + "\r\nEXISTS b\r\n").empty());
  CHECK(after(5s).empty());
  CHECK(host.budget.work == 0);
  from_other(push);
  const std::string replies = read_all();
  CHECK(replies.find("$1\r\nx\r\n") != std::string::npos);
  CHECK(replies.ends_with(":0\r\n"));
  CHECK(host.budget.used() == 0);
}

TEST_CASE_METHOD(Waiter,
                 "a client that loses the race for an element waits on, until its timeout") {
  CHECK(exchange("BLPOP a b 1.5\r\n").empty());
  from_other("RPUSH a x");
  from_other("LPOP a");
  CHECK(after(1s).empty());
  CHECK(after(499ms).empty());
  CHECK(after(1ms) == "*-1\r\n");
}

TEST_CASE_METHOD(Waiter, "a blocked client that leaves pops nothing") {
  CHECK(exchange("BLPOP a 0\r\nLPOP a\r\n" + repeat("PING\r\n", GENERATE(0, 9000))).empty());
  CHECK(session.wants_input());
  from_other("RPUSH a x");
  // Even if its pop is on its way.
  if (GENERATE(false, true)) session.advance();
  if (GENERATE(false, true)) {
    session.stop();
  } else {
    session.end_input();
  }
  session.advance();
  CHECK(read_all() == kEnded);
  CHECK(session.should_close());
  CHECK(from_other("LLEN a") == ":1\r\n");
}

TEST_CASE_METHOD(Waiter, "a client that has only stopped sending gets what needs no wait") {
  from_other("RPUSH b x");
  session.receive("BLPOP a b 0\r\nBLPOP a b 0\r\nPING\r\n");
  session.end_input();
  CHECK(read_all() == "*2\r\n$1\r\nb\r\n$1\r\nx\r\n" + std::string(kEnded));
  CHECK(session.should_close());
}

TEST_CASE_METHOD(Waiter, "a wait outlasts a passing failure, but not a lasting one or a doubt") {
  CHECK(exchange("BLPOP a 0\r\n").empty());
  const bool in_doubt = GENERATE(false, true);
  backend.failures["a"] = in_doubt ? Outcome::unknown : Outcome::not_applied;
  backend.pass(1s);
  if (in_doubt) {
    CHECK(read_all() == "-ERR outcome unknown: no quorum\r\n");
  } else if (GENERATE(false, true)) {
    CHECK(read_all() == "-TRYAGAIN no quorum\r\n");
  } else {
    for (int i = 0; i < 4; ++i) {
      session.advance();
      backend.finish_all();
    }
    backend.failures.clear();
    from_other("RPUSH a x");
    CHECK(read_all() == "*2\r\n$1\r\na\r\n$1\r\nx\r\n");
  }
}

TEST_CASE_METHOD(Waiter, "a blocking pop of a large element waits for its memory") {
  backend.other_thread = true;
  call({"RPUSH", "a", pattern(kMiB)});
  CHECK((call({"BLPOP", "a", "0"}) == "*2\r\n" + bulk("a") + bulk(pattern(kMiB))));
  CHECK(host.budget.used() == 0);
}

TEST_CASE_METHOD(Waiter, "a blocking pop has a bounded number of partitions") {
  Words words{"BLPOP"};
  for (std::size_t i = 0; i <= BlockingPop::kMaxPartitions; ++i) words.push_back(std::to_string(i));
  words.emplace_back("0");
  CHECK(call(words).starts_with("-ERR too many partitions"));
  words.erase(words.begin() + 1);
  CHECK(call(words).empty());
  CHECK(backend.watches() == BlockingPop::kMaxPartitions);
}

}  // namespace
}  // namespace gyre
