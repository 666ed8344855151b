#include <algorithm>
#include <thread>

#include "tests/catch.hpp"
#include "tests/process/cluster.hpp"
#include "tests/process/workload.hpp"

namespace gyre {
namespace {

constexpr double kBytesPerMiB = 1 << 20;

// One rack, so that a fourth node takes three quarters of the keys.
const std::vector<Words> kThreeNodes(3);

Json admin(const TestNode& node, Words request) {
  request.insert(request.begin(), "GYRE.ADMIN");
  return Json::parse(TestClient(node.address).call(request));
}

double bytes_of(const TestNode& node, const char* figure) {
  return admin(node, {"netstats"}).at(figure);
}

double sent_by_founders(TestCluster& cluster) {
  double sum = 0;
  for (std::size_t node = 0; node < 3; ++node) sum += bytes_of(cluster[node], "sent_bytes");
  return sum;
}

void set_limit(const TestNode& node, double mib_per_s) {
  admin(node, {"setstreamthroughput", std::to_string(mib_per_s)});
}

void await_progress(const TestNode& joiner, double share) {
  joiner.await_serving();
  await("the joiner to get on", [&] {
    const Json handoff = admin(joiner, {"netstats"}).at("handoff");
    return handoff.is_object() && handoff.at("progress") >= share;
  });
}

void resume_after_kill(Rigor rigor) {
  const std::size_t keys = rigor == Rigor::acceptance ? 1'000'000 : 30'000;
  TestCluster cluster(kThreeNodes);
  cluster.start();
  write_keys(cluster[0].address, keys);
  set_limit(cluster[0], static_cast<double>(keys) * 20 / kBytesPerMiB);
  const double sent_before = sent_by_founders(cluster);
  TestNode& joiner = cluster.add({});
  joiner.start();
  await_progress(joiner, 0.6);
  joiner.kill();
  REQUIRE(admin(cluster[0], {"status"}).at("settled") == false);

  cluster.start();

  // A second joiner, which takes the place of the first undisturbed, shows what has to be sent.
  const double sent = sent_by_founders(cluster) - sent_before;
  const double held = admin(joiner, {"tablestats"}).at("keys");
  REQUIRE_NOTHROW(verify_keys(joiner.address, keys));
  CHECK(held > 0.74 * static_cast<double>(keys));
  set_limit(cluster[0], 0);
  const std::string id = admin(joiner, {"status"}).at("self");
  joiner.kill();
  await("the joiner to be down", [&] { return cluster[0].view_of(joiner).at("up") == false; });
  const double sent_between = sent_by_founders(cluster);
  TestNode& heir = cluster.add({"--replace", id});
  heir.start();
  cluster.await_settled();
  const double needed = sent_by_founders(cluster) - sent_between;

  report(rigor, "Share fetched twice", sent / needed - 1);
  CHECK(sent < 1.1 * needed);
  CHECK(admin(heir, {"tablestats"}).at("keys") == held);
}

TEST_CASE("a joiner killed at 60% fetches under a tenth again") {
  resume_after_kill(Rigor::quick);
}

TEST_CASE("a joiner killed at 60% of a million keys fetches under a tenth again", "[.acceptance]") {
  resume_after_kill(Rigor::acceptance);
}

TEST_CASE("a set limit holds within 15%, and changes while a node joins", "[.acceptance]") {
  TestCluster cluster(kThreeNodes);
  cluster.start();
  TestClient client(cluster[0].address);
  Random random(1);
  const std::size_t value_bytes = GENERATE(2000, 1'000'000);
  std::string value(value_bytes, '\0');
  for (std::size_t first = 0; first < 200'000'000 / value_bytes;) {
    std::vector<Words> commands;
    for (std::size_t bytes = 0; bytes < 1'000'000; bytes += value_bytes) {
      for (std::size_t at = 0; at < 200; ++at) value[at] = static_cast<char>(random.next());
      commands.push_back({"SET", numbered_key(first++), value});
    }
    REQUIRE(client.pipeline(commands) == Words(commands.size(), "OK"));
  }
  set_limit(cluster[0], 1);
  TestNode& joiner = cluster.add({});
  joiner.start();
  await_progress(joiner, 0.01);

  for (const double limit : {1.0, 30.0, 0.1, 5.0}) {
    set_limit(joiner, limit);
    await("the sources to have the limit", [&] {
      return std::ranges::all_of(cluster.nodes(), [&](const TestNode& node) {
        return std::abs(admin(node, {"setstreamthroughput"}).at("mib_per_s").get<double>() -
                        limit) < 0.01;
      });
    });
    const double before = bytes_of(joiner, "received_bytes");
    const Stopwatch measuring;
    std::this_thread::sleep_for(limit < 1 ? 6s : 2s);
    const double rate =
        (bytes_of(joiner, "received_bytes") - before) / kBytesPerMiB / measuring.seconds();
    report(Rigor::acceptance, "MiB/s at a limit of " + std::to_string(limit), rate);
    CHECK(rate > 0.85 * limit);
    CHECK(rate < 1.15 * limit);
  }
}

}  // namespace
}  // namespace gyre
