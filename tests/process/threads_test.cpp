// Real nodes with several threads.
#include <algorithm>

#include "tests/catch.hpp"
#include "tests/process/busy_cluster.hpp"

namespace gyre {
namespace {

TEST_CASE("nodes with different numbers of threads serve, hand over and restart as one") {
  auto flags = kThreeRacks;
  flags[0].emplace_back("--threads=3");
  flags[1].emplace_back("--threads=2");
  BusyCluster cluster(Rigor::quick, flags);
  CHECK(cluster[0].admin({"info"}).at("threads") == 3);
  cluster.start_load(cluster[0]);

  cluster[1].kill();
  std::ranges::replace(cluster[1].flags, std::string("--threads=2"), std::string("--threads=4"));
  cluster[1].start();
  cluster.add({"--rack", "r4", "--threads=2"}).start();
  cluster.verify();

  // Several chunks, which the thread that has the connection must find the memory for.
  const std::string large(300'000, 'v');
  const auto key = [](std::size_t number) { return "large" + std::to_string(number); };
  for_keys(
      cluster[1].address, 40,
      [&](std::size_t i) {
        return Words{"SET", key(i), large};
      },
      always("OK"), 4);
  for_keys(
      cluster[1].address, 40,
      [&](std::size_t i) {
        return Words{"GET", key(i)};
      },
      always(large.c_str()), 4);

  cluster[0].run({"drain"});
  CHECK(cluster[0].program().await_exit() == 0);
}

}  // namespace
}  // namespace gyre
