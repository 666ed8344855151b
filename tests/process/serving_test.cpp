#include <algorithm>
#include <array>
#include <csignal>
#include <set>

#include "ring/support/random.hpp"
#include "tests/process/cluster.hpp"
#include "tests/process/mentions.hpp"
#include "tests/process/workload.hpp"

namespace gyre {
namespace {

void form_in_any_order(Rigor rigor) {
  std::array<std::size_t, 3> order{0, 1, 2};
  do {
    CAPTURE(order);
    TestCluster cluster(kThreeRacks);
    const Stopwatch forming;
    for (const auto index : order) cluster[index].start();
    cluster.await_settled();
    report(rigor, "Seconds to form a cluster", forming.seconds());
    if (rigor == Rigor::acceptance) CHECK(forming.seconds() < 5);

    const Json id = cluster[0].ask({"info"}).at("cluster_id");
    for (auto& node : cluster.nodes()) REQUIRE(node.ask({"info"}).at("cluster_id") == id);
    REQUIRE(TestClient(cluster[order[0]].address).call({"SET", "k", "v"}) == "OK");
    REQUIRE(TestClient(cluster[order[2]].address).call({"GET", "k"}) == "v");
  } while (std::ranges::next_permutation(order).found);
}

void survive_killing_all(Rigor rigor) {
  const std::size_t keys = rigor == Rigor::acceptance ? 1'000'000 : 20'000;
  TestCluster cluster(kThreeRacks);
  cluster.start();

  const Stopwatch writing;
  write_keys(cluster[0].address, keys);
  report(rigor, "Seconds to write a million keys", writing.seconds());
  const Stopwatch reading;
  REQUIRE_NOTHROW(verify_keys(cluster[1].address, keys));
  report(rigor, "Seconds to read them through another node", reading.seconds());

  // Acknowledged at the last moment, when nothing but its own fsync can have saved it.
  REQUIRE(TestClient(cluster[0].address).call({"SET", "last", "word"}) == "OK");
  for (auto& node : cluster.nodes()) node.signal(SIGKILL);
  for (auto& node : cluster.nodes()) node.program().await_exit();
  const Stopwatch restarting;
  cluster.start();
  report(rigor, "Seconds to restart after kill -9", restarting.seconds());
  REQUIRE(TestClient(cluster[2].address).call({"GET", "last"}) == "word");
  REQUIRE_NOTHROW(verify_keys(cluster[2].address, keys));
}

void lose_one_node(Rigor rigor, std::size_t index, int signal) {
  CAPTURE(index, signal);
  TestCluster cluster(kThreeRacks);
  cluster.start();
  TestNode& victim = cluster[index];
  const TestNode& first = cluster[(index + 1) % 3];
  const TestNode& second = cluster[(index + 2) % 3];
  Workload workload({first.address, second.address});
  workload.await_progress();

  victim.signal(signal);
  const Stopwatch detection;
  await("the node to be seen as down", [&] {
    return first.view_of(victim)["up"] == false && second.view_of(victim)["up"] == false;
  });
  const double detected = detection.seconds();
  REQUIRE_THAT(gyre_text({"status", "--node", first.address.text()}),
               mentions("DN  " + victim.address.text()));
  workload.await_progress();

  victim.signal(SIGCONT);
  cluster.start();
  workload.await_progress();
  const auto outcome = workload.finish();
  REQUIRE_THAT(outcome.errors, Catch::Matchers::Equals(Words{}));
  REQUIRE(find_violation(outcome.history).value_or("linearizable") == "linearizable");

  const std::string fault = signal == SIGKILL ? "Killed node" : "Frozen node";
  report(rigor, fault + ", seconds until DN", detected);
  report(rigor, fault + ", longest call in ms", outcome.longest_call_seconds * 1000);
  if (rigor == Rigor::acceptance) {
    CHECK(detected < 5);
    CHECK(outcome.longest_call_seconds < 0.25);
  }
}

void lose_two_nodes(Rigor rigor) {
  TestCluster cluster(kThreeRacks);
  cluster.start();
  TestClient client(cluster[0].address);
  REQUIRE(client.call({"SET", "k", "before"}) == "OK");
  cluster[1].kill();
  cluster[2].kill();

  const Stopwatch waiting;
  REQUIRE_THAT(client.call({"SET", "k", "after"}), Catch::Matchers::StartsWith("-TRYAGAIN "));
  report(rigor, "Seconds until a write without a majority fails", waiting.seconds());
  if (rigor == Rigor::acceptance) CHECK(waiting.seconds() < 2.25);
  REQUIRE_THAT(client.call({"GET", "k"}), Catch::Matchers::StartsWith("-TRYAGAIN "));

  cluster.start();
  REQUIRE(client.call({"GET", "k"}) == "before");
}

void count_on_one_key(Rigor rigor) {
  constexpr std::size_t kClients = 50;
  const std::size_t each = rigor == Rigor::acceptance ? 2000 : 100;
  TestCluster cluster(kThreeRacks);
  cluster.start();

  std::vector<Words> replies(kClients);
  const Stopwatch counting;
  in_parallel(kClients, [&](std::size_t index) {
    TestClient client(cluster[index % 3].address);
    while (replies[index].size() < each) replies[index].push_back(client.call({"INCR", "hot"}));
  });
  const std::size_t total = kClients * each;
  report(rigor, "INCRs a second on one key", static_cast<double>(total) / counting.seconds());

  std::set<std::string> unseen;
  for (std::size_t count = 1; count <= total; ++count) unseen.insert(std::to_string(count));
  for (const auto& own : replies) {
    for (const auto& reply : own) {
      if (unseen.erase(reply) == 0) FAIL("an error, or a repeated or impossible count: " << reply);
    }
  }
  REQUIRE(TestClient(cluster[0].address).call({"GET", "hot"}) == std::to_string(total));
}

bool has_ipv6_loopback() {
  const int probe = socket(AF_INET6, SOCK_STREAM, 0);
  const sockaddr_in6 local{.sin6_family = AF_INET6, .sin6_addr = in6addr_loopback};
  const bool bound = bind(probe, reinterpret_cast<const sockaddr*>(&local), sizeof local) == 0;
  close(probe);
  return bound;
}

void serve_on(const std::string& host) {
  TestCluster cluster(kThreeRacks, host);
  cluster.start();
  REQUIRE(gyre_text({"put", "k", "v", "--node", cluster[0].address.text()}) == "OK\n");
  REQUIRE(gyre_text({"get", "k", "--node", cluster[1].address.text()}) == "v");
}

TEST_CASE("three nodes started together form one cluster, in any order") {
  form_in_any_order(Rigor::quick);
}

TEST_CASE("a cluster forms within 5 s", "[.acceptance]") {
  form_in_any_order(Rigor::acceptance);
}

TEST_CASE("one node alone serves, stops on SIGTERM, and keeps its identity and data") {
  TestCluster cluster({Words{}});
  TestNode& node = cluster[0];
  node.flags.clear();
  cluster.start();
  const Json id = node.ask({"info"}).at("id");
  REQUIRE(TestClient(node.address).call({"SET", "k", "v"}) == "OK");
  REQUIRE_THAT(gyre_text({"status", "--node", node.address.text()}),
               mentions("only 1 of the 3 replicas"));

  node.signal(SIGTERM);
  REQUIRE(node.program().await_exit() == 0);
  cluster.start();
  REQUIRE(node.ask({"info"}).at("id") == id);
  REQUIRE(TestClient(node.address).call({"GET", "k"}) == "v");
}

TEST_CASE("keys written through one node read back through another, also after kill -9 of all") {
  survive_killing_all(Rigor::quick);
}

TEST_CASE("a million keys survive kill -9 of every node", "[.acceptance]") {
  survive_killing_all(Rigor::acceptance);
}

TEST_CASE("clients of the others carry on when a node is killed") {
  lose_one_node(Rigor::quick, 0, SIGKILL);
}

TEST_CASE("clients of the others carry on when a node is frozen") {
  lose_one_node(Rigor::quick, 1, SIGSTOP);
}

TEST_CASE("losing any one node pauses nobody for 250 ms, and shows within 5 s", "[.acceptance]") {
  for (std::size_t index = 0; index < 3; ++index) {
    for (const int signal : {SIGKILL, SIGSTOP}) lose_one_node(Rigor::acceptance, index, signal);
  }
}

TEST_CASE("without a majority a write fails, and is not applied") {
  lose_two_nodes(Rigor::quick);
}

TEST_CASE("without a majority a write fails within its timeout", "[.acceptance]") {
  lose_two_nodes(Rigor::acceptance);
}

TEST_CASE("fifty clients that INCR one key get distinct values and the exact total") {
  count_on_one_key(Rigor::quick);
}

TEST_CASE("fifty clients INCR one key 100,000 times", "[.acceptance]") {
  count_on_one_key(Rigor::acceptance);
}

TEST_CASE("a large binary value reads back through other nodes, also after a restart") {
  TestCluster cluster(kThreeRacks);
  cluster.start();
  Random random(7);
  std::string value((std::size_t{8} << 20U) + 13, '\0');
  for (char& byte : value) byte = static_cast<char>(random.next());

  REQUIRE(TestClient(cluster[0].address).call({"SET", "large", value}) == "OK");
  REQUIRE((gyre_text({"get", "large", "--node", cluster[1].address.text()}) == value));
  for (auto& node : cluster.nodes()) node.kill();
  cluster.start();
  REQUIRE((TestClient(cluster[2].address).call({"GET", "large"}) == value));
}

TEST_CASE("nodes can be addressed by host name") {
  serve_on("localhost");
}

TEST_CASE("nodes can be addressed by IPv6") {
  if (has_ipv6_loopback()) {
    serve_on("::1");
  } else {
    WARN("not run: this machine has no IPv6 loopback");
  }
}

}  // namespace
}  // namespace gyre
