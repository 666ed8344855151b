#include <list>

#include "node/commands/fan_out.hpp"
#include "node/commands/keys.hpp"
#include "node/commands/pipeline.hpp"
#include "tests/catch.hpp"
#include "tests/commands/test_client.hpp"

namespace gyre {
namespace {

Words numbered_keys(const std::string& command, int count) {
  Words words{command};
  for (int i = 0; i < count; ++i) words.push_back("k" + std::to_string(i));
  return words;
}

TEST_CASE("commands on one partition overlap, and any other runs alone") {
  TestClient client;
  client.session.receive("SET a 1\nSET b 2\nNOPE\nGET a\nMGET a b\nINCR a\nPING\nINCR b\n");
  for (const std::size_t expected : {3, 2, 1, 1}) {
    CHECK(client.backend.pending() == expected);
    client.backend.finish_all();
    client.advance_if_woken();
  }
  CHECK(client.read_all() ==
        "+OK\r\n+OK\r\n-ERR unknown command 'NOPE', with args beginning with: \r\n$1\r\n1\r\n"
        "*2\r\n$1\r\n1\r\n$1\r\n2\r\n:2\r\n+PONG\r\n:3\r\n");
}

TEST_CASE("GYRE.ADMIN holds back what follows until the node answers") {
  TestClient client;
  CHECK(client("GYRE.ADMIN getendpoints k\nINCR n").empty());
  CHECK(client.backend.admin_words == Words{"getendpoints", "k"});
  client.backend.admin_done({true, "{}"});
  CHECK(client.read_all() == "$2\r\n{}\r\n:1\r\n");
  client("GYRE.ADMIN x");
  client.backend.admin_done({false, "no such\nverb"});
  CHECK(client.read_all() == "-ERR no such verb\r\n");
}

TEST_CASE("a failure says whether the command may have been applied") {
  TestClient client;
  client.backend.failures = {{"no", Outcome::not_applied},
                             {"nor", Outcome::not_applied},
                             {"maybe", Outcome::unknown},
                             {"never", Outcome::rejected}};
  CHECK(client("INCR no") == "-TRYAGAIN no quorum");
  CHECK(client("INCR maybe") == "-ERR outcome unknown: no quorum");
  CHECK(client("INCR never") == "-ERR no quorum");
  CHECK(client("MSET no 1 nor 1") == "-TRYAGAIN no quorum");
  CHECK(client("MGET fine no") == "-TRYAGAIN no quorum");
  for (int order = 0; order < 10; ++order) {
    for (const auto* command : {"MSET no 1 fine 1", "DEL no maybe", "MSET fine 1 never 1"}) {
      CHECK(client(command).starts_with("-ERR outcome unknown: no quorum"));
    }
  }
}

TEST_CASE("a command over many partitions has a window, and stops at a failure") {
  TestClient client;
  client("MSET k1 a k1999 b");
  CHECK(client.call(numbered_keys("EXISTS", 2000)) == ":2\r\n");
  CHECK(client.backend.most_pending == FanOut::kWindow);

  client.backend.failures["k0"] = Outcome::not_applied;
  CHECK(client.call(numbered_keys("DEL", 2000)).starts_with("-ERR outcome unknown"));
  CHECK(client("MGET k1 k1999") == "*2 $-1 $1 b");
}

TEST_CASE("a long pipeline runs through a window") {
  TestClient client;
  client.session.receive(repeat("INCR n\n", 3000));
  CHECK_FALSE(client.session.wants_input());
  CHECK(client.read_all().ends_with(":2999\r\n:3000\r\n"));
  CHECK(client.backend.most_pending == Pipeline::kMaxCommands);
  CHECK(client.session.wants_input());

  client.session.receive(repeat(encode({"SET", "k", pattern(kMiB)}), 12));
  CHECK(client.backend.pending() == Pipeline::kMaxRequestBytesInFlight / kMiB);
}

TEST_CASE("a client that does not read pins bounded memory, and loses nothing") {
  const std::string value = pattern(4 * kMiB);
  for (const auto* read : {"GET k\n", "GETEX k\n", "SET k v NX GET\n"}) {
    TestClient client;
    client.call({"SET", "k", value});
    client.session.receive(repeat(read, 20));
    client.settle();
    CHECK(client.backend.result_bytes < Pipeline::kMaxUnsentBytes + 2 * value.size());
    CHECK_FALSE(client.session.should_close());
    CHECK((client.read_all() == repeat(bulk(value), 20)));
  }
}

TEST_CASE("a client may write a long pipeline before it reads, up to a bound") {
  TestClient client;
  client.call({"SET", "k", pattern(4 * kMiB)});
  client.session.receive(repeat("GET k\n", 20));
  client.settle();
  const std::string more = encode({"SET", "other", pattern(kMiB)});
  std::size_t taken = 0;
  for (; taken < 1000 && client.session.wants_input(); ++taken) client.session.receive(more);

  CHECK(taken == 128);
  CHECK(client.read_all().ends_with(repeat("+OK\r\n", 128)));
}

TEST_CASE("a client that has not authenticated pins far less") {
  TestClient client("secret");
  client.session.receive(repeat("PING\n", 5000));
  CHECK(client.session.output().size() < 20 * kKiB);
  CHECK_FALSE(client.session.wants_input());
  CHECK((client.read_all() == repeat("-NOAUTH Authentication required.\r\n", 5000)));
}

TEST_CASE("one reply cannot grow without limit") {
  TestClient client;
  const std::string value(48 * kMiB, 'v');
  client.call({"MSET", "a", value, "b", value});
  for (const auto* command : {"MGET a a a", "MGET a b b"}) {
    CHECK(client(command).substr(0, 99) ==
          "-ERR too big reply: the limit for its values is 128 MiB");
  }
}

TEST_CASE("a session closes only after its last reply") {
  TestClient client;
  client.session.receive("INCR n\nPING\nINCR n\n");
  std::string expected = ":1\r\n+PONG\r\n:2\r\n";
  SECTION("when the client half-closes") {
    client.session.receive("*2\r\n$4\r\nINCR");
    client.session.end_input();
  }
  SECTION("on a protocol error") {
    client.session.receive("*x\r\nINCR n\n");
    expected += "-ERR Protocol error: invalid multibulk length\r\n";
  }
  SECTION("when stopped") {
    client.session.stop();
    expected = ":1\r\n";
  }
  client.settle();
  CHECK_FALSE(client.session.should_close());
  CHECK(client.read_all() == expected);
  CHECK(client.session.should_close());
}

TEST_CASE("the body of an HTTP request never runs") {
  TestClient client;
  CHECK(client.exchange("PUT /x HTTP/1.1\r\nAccept: */*\r\n\r\nSET k v\r\n").empty());
  CHECK(client.session.should_close());
  CHECK(client.backend.submitted == 0);
}

TEST_CASE("operations may outlive their session") {
  MemoryBackend backend;
  SessionHost host{backend};
  int wakes = 0;
  for (const auto* commands : {"SET k v\nGET k\n", "MSET a 1 b 2\n", "GYRE.ADMIN status\n"}) {
    Session(host, [&] { ++wakes; }).receive(commands);
  }
  backend.finish_all();
  backend.admin_done({true, "{}"});
  CHECK(wakes == 0);
  CHECK(host.counts->open_sessions == 0);
  CHECK(backend.partition("k").value);
}

// Random commands, with the replies that they get when run one at a time on a map.
struct Script {
  Script(Random& random, const std::string& prefix) {
    const std::string a = prefix + "a";
    const std::string b = prefix + "b";
    const Words keys = {a, "{" + a + "}1", "{" + a + "}2", b, "{" + b + "}1", prefix + "c", prefix};
    const std::vector<std::size_t> sizes = {
        0, 1, 9, 100, kMaxInlineValueBytes, kChunkBytes - 1, kChunkBytes, 2 * kChunkBytes + 1};
    for (int i = 0; i < 150; ++i) {
      add(random.below(11), random.pick(keys), random.pick(keys),
          pattern(random.pick(sizes), random.below(1000)));
    }
    Words remove_all = keys;
    remove_all.insert(remove_all.begin(), "DEL");
    step(remove_all, integer(model.size()));
  }

  void add(std::uint64_t kind, const std::string& key, const std::string& other,
           const std::string& value) {
    switch (kind) {
      case 0:
        model[key] = value;
        return step({"SET", key, value}, "+OK\r\n");
      case 1:
        step({"SET", key, value, "GET"}, get(key));
        model[key] = value;
        return;
      case 2:
        step({"GETDEL", key}, get(key));
        model.erase(key);
        return;
      case 3:
        return step({"APPEND", key, value}, integer(model[key].append(value).size()));
      case 4:
        return step({"STRLEN", key}, integer(model.contains(key) ? model[key].size() : 0));
      case 5:
        return step({"MGET", key, other, key}, "*3\r\n" + get(key) + get(other) + get(key));
      case 6:
        model[key] = value;
        model[other] = "x";
        return step({"MSET", key, value, other, "x"}, "+OK\r\n");
      case 7:
        return step({"ECHO", value}, bulk(value));
      default:
        return step({"GET", key}, get(key));
    }
  }

  void step(const Words& words, const std::string& reply) {
    requests += encode(words);
    replies += reply;
  }

  std::string get(const std::string& key) {
    return model.contains(key) ? bulk(model[key]) : "$-1\r\n";
  }
  static std::string integer(std::size_t number) { return ":" + std::to_string(number) + "\r\n"; }

  std::map<std::string, std::string> model;
  std::string requests;
  std::string replies;
};

// A client that sends, reads and is woken at random times.
struct ErraticClient {
  ErraticClient(SessionHost& host, Random& random, const std::string& prefix)
      : script(random, prefix), session(host, [this] { woken = true; }) {}

  void act(Random& random) {
    if (session.wants_input()) {
      const auto most = random.chance(0.3) ? 20 : session.reserve_input();
      const auto piece = unsent.substr(0, 1 + random.below(most));
      unsent.remove_prefix(piece.size());
      session.receive(piece);
      if (piece.empty()) session.end_input();
    }
    if (random.chance(0.5) && std::exchange(woken, false)) session.advance();
    const auto piece = session.output().substr(0, random.below(100'000));
    replies += piece;
    if (!piece.empty()) session.consume_output(piece.size());
  }

  const Script script;
  std::string_view unsent = script.requests;
  std::string replies;
  bool woken = false;
  Session session;
};

TEST_CASE("pipelines act as their commands would one by one, under any timing and any budget") {
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    MemoryBackend backend(seed);
    const std::vector<std::size_t> units{1, kKiB, 8 * kKiB, kMiB};
    SessionHost host{.backend = backend, .budget = ClientBudget(units[seed % units.size()])};
    std::list<ErraticClient> clients;
    for (const auto* prefix : {"", "p", "q"}) clients.emplace_back(host, random, prefix);

    const auto is_done = [](const ErraticClient& client) { return client.session.should_close(); };
    for (int turn = 0; !std::ranges::all_of(clients, is_done); ++turn) {
      if (turn == 100'000) FAIL("a session is stuck");
      for (auto& client : clients) client.act(random);
      for (auto steps = random.below(6); steps > 0 && backend.pending() != 0; --steps)
        backend.step();
    }
    for (const auto& client : clients) REQUIRE((client.replies == client.script.replies));
    for (const auto& [name, partition] : backend.partitions) {
      REQUIRE((!partition.value && partition.rows.empty()));
    }
    REQUIRE(host.budget.used() + host.budget.fetches.used() + host.budget.medium_requests.used() +
                host.budget.work ==
            0);
  }
}

TEST_CASE("a read that is repeated keeps its place among other clients' writes") {
  TestClient client;
  const std::string large = pattern(Pipeline::kMaxUnsentBytes);
  client.call({"SET", "k", large});
  client.session.receive("GET k\nGET k\nSTRLEN k\n");
  client.backend.finish_all();

  Session rival(client.host, [] {});
  rival.receive("SET k new\n");
  client.backend.finish_all();
  CHECK((client.read_all() == bulk(large) + "$3\r\nnew\r\n:3\r\n"));
}

}  // namespace
}  // namespace gyre
