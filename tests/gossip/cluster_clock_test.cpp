#include "tests/catch.hpp"
#include "tests/gossip/harness.hpp"

namespace gyre::test {
namespace {

// Every running node has the time, and is ahead of the true time by about `error`.
bool all_show(const GossipCluster& cluster, Duration error, Duration tolerance = 20ms) {
  return cluster.all_running([&](const GossipNode& node) {
    const auto shown = node.time_error();
    return shown && abs(*shown - error) <= tolerance;
  });
}

void start_with_clocks(GossipCluster& cluster, const std::vector<Duration>& errors) {
  for (std::size_t i = 0; i < errors.size(); ++i) cluster[i].clock_error = errors[i];
  cluster.start_all();
}

TEST_CASE("a lone member has the time at once") {
  GossipCluster cluster(1, 1);
  GossipNode& node = cluster[0];
  const auto topology = std::exchange(node.topology, nullptr);
  node.start({});
  CHECK_FALSE(node.time_error());
  node.gossiper->set_ring(topology);
  CHECK(all_show(cluster, 0s, 0s));
}

TEST_CASE("a member waits for a majority's clocks, and no longer") {
  GossipCluster cluster(1, 3);
  cluster[1].start(cluster.states());
  cluster.run_for(5010ms);
  CHECK_FALSE(cluster[1].time_error());
  cluster[2].start(cluster.states());
  cluster.run_for(20ms);
  CHECK(all_show(cluster, 0s));
}

TEST_CASE("of two clocks that disagree the earlier counts, and a third brings no jump") {
  GossipCluster cluster(1, 3);
  cluster[0].clock_error = -1h;
  cluster[0].start(cluster.states());
  cluster[1].start(cluster.states());
  cluster.run_for(1min);
  REQUIRE(all_show(cluster, -1h));

  cluster[2].start(cluster.states());
  cluster.run_for(100s);
  CHECK(all_show(cluster, -1h + 1s));
}

TEST_CASE("clocks hours apart yield their median from the first moment") {
  GossipCluster cluster(GENERATE(range(0, 20)), 3);
  cluster[0].clock_error = 1h;
  cluster[2].clock_error = -1h;
  for (const auto& node : cluster.nodes) {
    cluster.after(cluster.random.between(0ms, 300ms), [&] { node->start(cluster.states()); });
  }
  const auto is_wrong = [](const auto& node) {
    return node->gossiper && abs(node->time_error().value_or(0s)) > 20ms;
  };
  CHECK_FALSE(cluster.within(1s, [&] { return std::ranges::any_of(cluster.nodes, is_wrong); }));
  CHECK(all_show(cluster, 0s));
}

TEST_CASE("one clock that jumps moves nothing, and all together move the time") {
  GossipCluster cluster(1, 3);
  cluster.start_all();
  cluster[1].clock_error = GENERATE(-1h, 1h);
  CHECK_FALSE(cluster.within(2s, [&] { return !all_show(cluster, 0s); }));

  cluster[2].kill();
  cluster[0].clock_error = cluster[1].clock_error = 2h;
  cluster.run_for(500ms);
  CHECK(all_show(cluster, 2h));
}

TEST_CASE("the member with the median clock may die, restart wrong and be removed") {
  GossipCluster cluster(GENERATE(range(0, 5)), 5);
  start_with_clocks(cluster, {-2h, -1h, 0h, 1h, 2h});
  cluster.run_for(5s);
  const Duration start = cluster[0].time_error().value_or(9h);
  const Instant started = cluster.now();
  const auto stays_smooth = [&] {
    return !cluster.within(
        5s, [&] { return !all_show(cluster, start, 50ms + (cluster.now() - started) / 100); });
  };
  cluster[2].kill();
  CHECK(stays_smooth());

  cluster[2].clock_error = 5h;
  cluster[2].start(cluster.states());
  cluster.run_for(20ms);
  CHECK(stays_smooth());

  cluster[2].kill();
  cluster[0].adopt(without(cluster[0].topology->ring(), cluster[2].state.id));
  CHECK(stays_smooth());
}

TEST_CASE("a node that restarts while another is down keeps step with the survivor") {
  GossipCluster cluster(1, 3);
  start_with_clocks(cluster, {-1h, 0h, 1h});
  cluster[2].kill();
  cluster[1].clock_error = 2h;
  cluster[1].start(cluster.states());
  cluster.run_for(200s);
  CHECK(all_show(cluster, 2s));
}

TEST_CASE("groups that started apart with different times end up with one") {
  GossipCluster cluster(GENERATE(range(0, 5)), 7);
  cluster.drops = [](const GossipNode& from, const GossipNode& to, const GossipMessage&) {
    return from.clock_error != to.clock_error;
  };
  start_with_clocks(cluster, {1h, 1h, 1h, 0h, 0h, 0h, 0h});
  REQUIRE(cluster[0].time_error().value_or(0s) > 59min);
  cluster.drops = nullptr;
  cluster.run_for(10s);
  CHECK(all_show(cluster, 0s, 500ms));
}

TEST_CASE("a slow and jittery network does not shake the time") {
  GossipCluster cluster(1, 3);
  start_with_clocks(cluster, {-1h, 0h, 1h});
  cluster.most_delay = 700ms;
  CHECK_FALSE(cluster.within(50s, [&] { return !all_show(cluster, 0s); }));
}

}  // namespace
}  // namespace gyre::test
