#include <list>

#include "tests/catch.hpp"
#include "tests/commands/test_client.hpp"

namespace gyre {
namespace {

// Makes the pools for replies 1 MiB each, and those for requests 512 KiB and 2 MiB.
constexpr std::size_t kUnit = 16 * kKiB;

// Takes the part of a socket, as its owner would.
struct Client {
  Client(SessionHost& host, std::string requests, bool reads)
      : requests(std::move(requests)), reads(reads), session(host, [this] { woken = true; }) {}

  // False if there was nothing to do.
  bool act() {
    if (std::exchange(woken, false)) {
      session.advance();
    } else if (reads && !session.output().empty()) {
      replies += session.output();
      session.consume_output(session.output().size());
    } else if (sent < requests.size() && session.wants_input()) {
      const auto piece = std::string_view(requests).substr(sent, session.reserve_input());
      sent += piece.size();
      session.receive(piece);
    } else {
      return false;
    }
    return true;
  }

  std::string requests;
  std::size_t sent = 0;
  bool reads;
  std::string replies;
  bool woken = false;
  Session session;
};

struct CrowdedNode {
  Client& connect(std::string requests, bool reads = true) {
    return clients.emplace_back(host, std::move(requests), reads);
  }

  void connect_many(int count, const std::string& requests, bool reads = true) {
    for (int i = 0; i < count; ++i) connect(requests, reads);
  }

  bool turn() {
    bool any = false;
    for (auto& client : clients) any = client.act() || any;
    most_used = std::max(most_used, host.budget.used());
    return any;
  }

  void settle() {
    while (turn() || backend.pending() != 0) backend.finish_all();
  }

  std::string call(const std::string& requests) {
    Client& client = connect(requests);
    settle();
    return client.replies;
  }

  void review(unsigned times) {
    for (unsigned i = 0; i < times; ++i) {
      for (auto& client : clients) client.session.review();
      settle();
    }
  }

  MemoryBackend backend;
  SessionHost host{.backend = backend, .budget = ClientBudget(kUnit)};
  std::list<Client> clients;
  std::size_t most_used = 0;
};

TEST_CASE_METHOD(CrowdedNode, "clients that do not read share a bound, and others are served") {
  const std::string large = pattern(200 * kKiB);
  const std::string small = pattern(8 * kKiB);
  call(encode({"MSET", "large", large, "small", small, "other", small}));
  const auto [request, reply] = GENERATE_COPY(table<std::string, std::string>(
      {{"GET large\n", bulk(large)},
       {"GET small\n", bulk(small)},
       {"MGET small other small\n", "*3\r\n" + repeat(bulk(small), 3)}}));
  clients.clear();
  backend.other_thread = GENERATE(false, true);
  connect_many(60, repeat(request, 30), false);
  settle();
  CHECK(most_used < (backend.other_thread ? 6 : 3) * kMiB);

  CHECK(call("SET a 1\nGET a\nINCR a\n") == "+OK\r\n$1\r\n1\r\n:2\r\n");
  CHECK((call("GET large\n") == bulk(large)));

  // They have only waited, and lost nothing.
  for (auto& client : clients) client.reads = true;
  settle();
  const std::string expected = repeat(reply, 30);
  CHECK(std::ranges::count(clients, expected, &Client::replies) == 60);
}

TEST_CASE_METHOD(CrowdedNode, "long replies that come from no key wait for memory too") {
  const std::string text = pattern(50 * kKiB);
  connect_many(200, encode({"ECHO", text}), false);
  settle();
  CHECK(most_used < 3 * kMiB);
  for (auto& client : clients) client.reads = true;
  settle();
  for (const auto& client : clients) REQUIRE((client.replies == bulk(text)));
}

TEST_CASE_METHOD(CrowdedNode, "requests that grow side by side all finish, within a bound") {
  Words words{"MSET"};
  for (int i = 0; i < 200; ++i)
    words.insert(words.end(), {"k" + std::to_string(i), pattern(4 * kKiB)});
  connect_many(30, encode(words));
  settle();
  for (const auto& client : clients) REQUIRE(client.replies == "+OK\r\n");
  CHECK(most_used < 4 * kMiB);
  CHECK(host.budget.used() == 0);
}

TEST_CASE_METHOD(CrowdedNode, "a half-sent request gives way only to others, and is not run") {
  const std::string whole = encode({"SET", "k", pattern(kMiB)});
  const std::string half = "INCR n\r\n" + whole.substr(0, whole.size() / 2);
  const Client& first = connect(half);
  review(100);
  CHECK(host.counts->evicted_sessions == 0);

  connect_many(5, half);
  const Client& patient = connect(encode({"SET", "wanted", pattern(kMiB)}));
  CHECK(call(encode({"SET", "lesser", pattern(30 * kKiB)})) == "+OK\r\n");
  CHECK(patient.replies.empty());
  review(3 * (Session::kPatience + 1));
  CHECK(patient.replies == "+OK\r\n");
  CHECK(first.replies.starts_with(":1\r\n-ERR this request was not run"));
  CHECK(first.session.should_close());
  CHECK(call("EXISTS k\n") == ":0\r\n");
  CHECK(most_used < 5 * kMiB);
}

TEST_CASE_METHOD(CrowdedNode, "a client that would miss a write's reply is disconnected last") {
  const std::string value = pattern(700 * kKiB);
  call(encode({"SET", "k", value}));
  const Client& writer = connect("GET k\nINCR n\n", false);
  settle();
  const Client& reader = connect("GET k\nPING\n", false);
  settle();
  const Client& stuck = connect("GET k\nINCR n\n", false);
  settle();
  const Client& patient = connect("GET k\nPING\n");
  review(Session::kPatience);
  CHECK(host.counts->evicted_sessions == 0);
  review(1);
  CHECK(reader.session.should_close());

  review(Session::kPatienceInDoubt - Session::kPatience - 1);
  CHECK_FALSE(writer.session.should_close());
  CHECK_FALSE(stuck.session.should_close());
  CHECK(patient.replies.empty());
  review(1);
  CHECK(writer.session.should_close());
  CHECK((patient.replies == bulk(value) + "+PONG\r\n"));
}

TEST_CASE("clients that send all before they read take turns, and all finish") {
  CrowdedNode node{.backend = MemoryBackend(), .host = {.backend = node.backend}};
  const std::string request = encode({"ECHO", pattern(8 * kKiB)});
  std::string requests;
  while (requests.size() < 100 * kMiB) requests += request;
  node.connect_many(2, requests, false);
  node.settle();
  const auto has_sent_all = [](const Client& client) {
    return client.sent == client.requests.size();
  };
  REQUIRE_FALSE(std::ranges::all_of(node.clients, has_sent_all));

  for (auto& client : node.clients) {
    client.reads = has_sent_all(client);
    for (unsigned i = 0; !client.reads && i <= Session::kPatience; ++i) client.session.review();
  }
  node.settle();

  CHECK(node.host.counts->evicted_sessions == 0);
  CHECK(std::ranges::all_of(node.clients, has_sent_all));
}

TEST_CASE_METHOD(CrowdedNode, "a client that keeps reading is never disconnected") {
  call(encode({"SET", "k", pattern(20 * kMiB)}));
  Client& slow = connect("GET k\n", false);
  settle();
  const Client& waiting = connect("GET k\n");
  settle();
  CHECK(waiting.replies.empty());
  while (!slow.session.output().empty()) {
    slow.session.consume_output(std::min(slow.session.output().size(), 256 * kKiB));
    review(1);
  }
  CHECK(host.counts->evicted_sessions == 0);
  CHECK(waiting.replies.size() > 20 * kMiB);
}

TEST_CASE_METHOD(CrowdedNode, "deep pipelines share a window, and a newcomer gets its part") {
  constexpr std::size_t kWindow = 128;
  connect_many(3, repeat("INCR n\n", 2000));
  while (turn()) {
  }
  const std::size_t before = backend.pending();
  CHECK(before >= kWindow);
  connect(repeat("INCR m\n", 16));
  while (turn()) {
  }
  CHECK(backend.pending() == before + 16);
  settle();
  CHECK(backend.most_pending <= 2 * kWindow);
  CHECK(call("GET n\n") == bulk("6000"));
}

TEST_CASE_METHOD(CrowdedNode, "requests of a few KiB take turns, and small ones pass them") {
  connect_many(100, repeat(encode({"SET", "k", pattern(8 * kKiB)}), 3));
  while (turn()) {
  }
  const std::size_t running = backend.pending();
  connect("INCR n\n").act();
  CHECK(backend.pending() == running + 1);
  settle();
  CHECK(backend.most_pending < 12);
  CHECK(std::ranges::count(clients, repeat("+OK\r\n", 3), &Client::replies) == 100);
}

TEST_CASE_METHOD(CrowdedNode, "sessions that end give everything back") {
  call(encode({"MSET", "a", pattern(600 * kKiB), "b", pattern(600 * kKiB)}));
  for (const auto* requests : {"GET a\n", "MGET a b\n", "*1\r\n$999999\r\n"}) {
    connect_many(5, requests + repeat("GET b\n", 20'000), false);
  }
  settle();
  connect(repeat("GET a\n", 9)).act();
  REQUIRE(host.budget.used() > kMiB);
  clients.clear();
  backend.finish_all();
  const ClientBudget& budget = host.budget;
  CHECK(budget.used() + budget.fetches.used() + budget.work + budget.working_connections == 0);
}

}  // namespace
}  // namespace gyre
