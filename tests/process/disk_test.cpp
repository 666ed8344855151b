#include <fmt/format.h>

#include "ring/support/random.hpp"
#include "tests/process/cluster.hpp"
#include "tests/process/mentions.hpp"
#include "tests/process/workload.hpp"
#include "tests/storage/files.hpp"
#include "tests/storage/small_disk.hpp"

namespace gyre {
namespace {

constexpr int kPipeline = 500;

// Null, after a warning, where that is not allowed.
std::unique_ptr<SmallDisk> start_on_small_disk(TestCluster& cluster, int mebibytes) {
  std::filesystem::create_directories(cluster[0].data_dir);
  auto disk = std::make_unique<SmallDisk>(cluster[0].data_dir, mebibytes);
  if (!disk->mounted()) {
    WARN(SmallDisk::kSkipped);
    return nullptr;
  }
  cluster.start();
  return disk;
}

bool reports(const TestNode& node, const std::string& command, const char* field,
             const Json& value) {
  const Json answer = node.ask({command});
  return answer.is_object() && answer.at(field) == value;
}

TEST_CASE("bits flipped in a node's tables never reach a client, and the node ends up whole") {
  constexpr int kKeys = 5000;
  TestCluster cluster(kThreeRacks);
  cluster.start();
  TestNode& victim = cluster[0];
  write_keys(cluster[1].address, kKeys);
  await("the node to hold every key", [&] { return reports(victim, "tablestats", "keys", kKeys); });
  REQUIRE(victim.ask({"compact"}).is_object());

  const bool running = GENERATE(false, true);
  CAPTURE(running);
  if (!running) victim.kill();
  Random random(1);
  for (const auto& table : files_named(victim.data_dir, ".ldb")) {
    for (int flips = 0; flips < 20; ++flips) {
      flip_bit(table, random.below(std::filesystem::file_size(table)), random.below(8));
    }
  }
  cluster.start();
  verify_keys(victim.address, kKeys);
  REQUIRE(victim.ask({"repair"}).is_object());
  await("the node to be whole", [&] {
    return reports(victim, "tablestats", "keys", kKeys) &&
           reports(victim, "netstats", "damaged_spans", 0);
  });
  CHECK_THAT(victim.program().log(), mentions(".ldb fails a checksum"));

  // Now every majority needs its copy.
  cluster[1].kill();
  verify_keys(victim.address, kKeys);
}

TEST_CASE("a full disk refuses writes clearly, serves reads, and recovers") {
  constexpr int kKeys = 2000;
  TestCluster cluster({Words{}});
  TestNode& node = cluster[0];
  const auto small = start_on_small_disk(cluster, 32);
  if (!small) return;
  write_keys(node.address, kKeys + 1);

  small->fill();
  await("the node to notice", [&] { return reports(node, "info", "disk", "low"); });
  if (GENERATE(false, true)) {
    node.kill();
    cluster.start();
  }
  TestClient client(node.address);
  const auto refusal = client.call({"SET", "more", "data"});
  CHECK(refusal.starts_with("-TRYAGAIN"));
  CHECK_THAT(refusal, mentions("full"));
  verify_keys(node.address, kKeys);
  CHECK(client.call({"DEL", numbered_key(kKeys)}) == "1");
  Program compact({"compact", "--node", node.address.text()});
  CHECK(compact.await_exit() == 1);
  CHECK_THAT(compact.err(), mentions("full"));

  small->free();
  await("writes to succeed", [&] { return client.call({"SET", "other", "data"}) == "OK"; });
  node.kill();
  cluster.start();
  verify_keys(node.address, kKeys);
  CHECK(TestClient(node.address)
            .pipeline({{"GET", "more"}, {"GET", numbered_key(kKeys)}, {"GET", "other"}}) ==
        Words{kNil, kNil, "data"});
}

TEST_CASE("a disk that clients fill takes writes again once they delete") {
  TestCluster cluster({Words{"--tombstone-grace", "1s"}});
  TestNode& node = cluster[0];
  const auto small = start_on_small_disk(cluster, 16);
  if (!small) return;
  // With values this small, a tombstone is about as large as what it deletes.
  const std::size_t key_bytes = GENERATE(8U, 200U, 30'000U);
  TestClient client(node.address);
  std::vector<Words> deletions;
  for (int next = 0; std::cmp_equal(next, deletions.size());) {
    std::vector<Words> sets;
    while (sets.size() < (key_bytes < 1000 ? kPipeline : 2)) {
      sets.push_back({"SET", fmt::format("{:k<{}}", next++, key_bytes), "v"});
    }
    const auto replies = client.pipeline(sets);
    for (std::size_t i = 0; i < sets.size(); ++i) {
      if (replies[i] == "OK") deletions.push_back({"DEL", sets[i][1]});
    }
  }
  CHECK(bytes_under(node.data_dir) > 5'000'000);
  for_keys(
      node.address, deletions.size(), [&](std::size_t i) { return deletions[i]; }, always("1"));
  await("the space to come back", [&] { return bytes_under(node.data_dir) < 2'000'000; });
  await("writes to succeed", [&] { return client.call({"SET", "more", "data"}) == "OK"; });
}

TEST_CASE("a value that the disk cannot hold is refused before it takes any space") {
  TestCluster cluster({Words{}});
  TestNode& node = cluster[0];
  const auto small = start_on_small_disk(cluster, 16);
  if (!small) return;
  TestClient client(node.address);
  const auto refusal = client.call({"SET", "big", std::string(GENERATE(7U, 20U) << 20U, 'v')});
  CHECK(refusal.starts_with("-TRYAGAIN"));
  CHECK_THAT(refusal, mentions("full"));
  CHECK(bytes_under(node.data_dir) < 1'000'000);
  CHECK(client.call({"SET", "big", std::string(2U << 20U, 'v')}) == "OK");
}

TEST_CASE("a node whose file reaches the limit on size exits with the cause") {
  TestCluster cluster({Words{}});
  TestNode& node = cluster[0];
  node.launcher = {"/usr/bin/prlimit", "--fsize=100000"};
  node.start();
  CHECK(node.program().await_exit() == 1);
  CHECK_THAT(node.program().log(), mentions("File too large"));
}

void delete_everything(Rigor rigor, int keys) {
  auto flags = kThreeRacks;
  for (auto& words : flags) words.insert(words.end(), {"--tombstone-grace", "1s"});
  TestCluster cluster(flags);
  cluster.start();
  const auto bytes = [&] {
    std::uintmax_t sum = 0;
    for (const auto& node : cluster.nodes()) sum += bytes_under(node.data_dir);
    return static_cast<double>(sum);
  };
  write_keys(cluster[0].address, keys);
  const double before = bytes();
  const auto deletion = [](std::size_t i) { return Words{"DEL", numbered_key(i)}; };
  for_keys(cluster[1].address, keys, deletion, always("1"));
  const Stopwatch watch;
  await("90% of the disk to come back", [&] { return bytes() < before / 10; });
  report(rigor, "seconds until 90% of the disk was back", watch.seconds());
  report(rigor, "share of the disk still in use", bytes() / before);
  for (const auto& node : cluster.nodes()) CHECK(reports(node, "tablestats", "keys", 0));
}

TEST_CASE("deleting everything gives the disk back unasked") {
  delete_everything(Rigor::quick, 40'000);
}

TEST_CASE("deleting a larger data set gives the disk back unasked", "[.acceptance]") {
  delete_everything(Rigor::acceptance, 1'000'000);
}

}  // namespace
}  // namespace gyre
