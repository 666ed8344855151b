#include "gossip/discovery.hpp"

#include <algorithm>

#include "tests/catch.hpp"
#include "tests/gossip/harness.hpp"

namespace gyre::test {
namespace {

using Seeds = std::vector<std::string>;

// Node i has the address "node<i>:7379", and is also reached as "<i>".
class Neighbourhood : public Timeline {
 public:
  struct Node final : DiscoveryHost {
    Node(Neighbourhood& world, NodeState state) : world(world), state(std::move(state)) {}

    void send(const Peer& to, DiscoveryMessage message) override {
      if (world.random.chance(world.loss)) return;
      world.after(world.random.between(1ms, 30ms), [this, to, message = std::move(message)] {
        for (std::size_t i = 0; i < world.nodes.size(); ++i) {
          Node& node = world[i];
          if (node.discovery &&
              (to.address == node.state.address || to.address == std::to_string(i))) {
            node.discovery->receive({state.id, state.address}, message, world.now());
          }
        }
      });
    }
    void found(std::vector<NodeState> states) override {
      founders = std::move(states);
      decide({state.id.high, 1});
    }
    void join(ClusterId id, const Peer& /*via*/) override { decide(id); }
    void warn(const std::string& message) override { warnings.push_back(message); }
    void fail(const std::string& message) override { failure = message; }

    void decide(ClusterId id) {
      REQUIRE_FALSE(cluster);
      cluster = id;
      world.after(world.random.between(0ms, 300ms), [this] { discovery->settle(cluster); });
    }
    void tick() {
      discovery->tick(world.now());
      world.after(Discovery::kInterval, [this] { tick(); });
    }
    void start(const Seeds& seeds, const std::string& name = "gyre") {
      discovery = std::make_unique<Discovery>(state, name, seeds, *this);
      tick();
    }
    void call(NodeId to) { discovery->called_by(kCluster, {{9, 9}, "old:7379"}, to, world.now()); }

    Neighbourhood& world;
    NodeState state;
    std::unique_ptr<Discovery> discovery;
    ClusterId cluster;
    std::vector<NodeState> founders;
    std::vector<std::string> warnings;
    std::string failure;
  };

  Neighbourhood(std::uint64_t seed, std::size_t size) : random(seed) {
    for (std::size_t i = 0; i < size; ++i) {
      nodes.push_back(std::make_unique<Node>(*this, make_state(i, random)));
    }
  }

  Node& operator[](std::size_t index) { return *nodes[index]; }

  void start_soon(std::size_t index, const Seeds& seeds) {
    after(random.between(0ms, 300ms), [this, index, seeds] { nodes[index]->start(seeds); });
  }
  bool is_one_cluster() const {
    return std::ranges::all_of(nodes, [&](const auto& node) {
      return node->cluster && node->cluster == nodes[0]->cluster;
    });
  }

  Random random;
  double loss = 0;
  std::vector<std::unique_ptr<Node>> nodes;
};

bool mentions(const std::string& text, const std::vector<std::string>& parts) {
  return std::ranges::all_of(
      parts, [&](const std::string& part) { return text.find(part) != std::string::npos; });
}

TEST_CASE("the lowest seed founds one cluster of all seeds, however they are spelled") {
  Neighbourhood world(GENERATE(range(0, 30)), 4);
  world.loss = 0.05;
  for (std::size_t i = 0; i < 4; ++i) world.start_soon(i, {"3", "node2:7379", "1", "2", "3"});
  REQUIRE(world.within(2s, [&] { return world.is_one_cluster(); }));
  CHECK(world[1].founders == std::vector{world[1].state, world[2].state, world[3].state});
}

TEST_CASE("nodes that share a seed never both found") {
  int founded = 0;
  for (int seed = 0; seed < 300; ++seed) {
    CAPTURE(seed);
    Neighbourhood world(seed, 5);
    world.loss = 0.2;
    for (std::size_t i = 0; i < 5; ++i) {
      Seeds seeds{"4"};
      for (int other = 0; other < 4; ++other) {
        if (world.random.chance(0.6)) seeds.push_back(std::to_string(other));
      }
      world.start_soon(i, seeds);
    }
    world.run_for(3s);
    const auto founders =
        std::ranges::count_if(world.nodes, [](auto& node) { return !node->founders.empty(); });
    REQUIRE(founders <= 1);
    founded += static_cast<int>(founders);
  }
  CHECK(founded > 100);
}

TEST_CASE("a node without other seeds listens, then founds alone") {
  Neighbourhood world(1, 2);
  world[1].start(GENERATE(Seeds{}, Seeds{"1"}, Seeds{"node1:7379"}));
  world[0].start({"0", "1"});
  world.run_for(900ms);
  CHECK_FALSE(world[1].cluster);
  CHECK(world.within(1s, [&] { return world.is_one_cluster(); }));
  CHECK(world[1].founders == std::vector{world[1].state});
}

TEST_CASE("nodes that are not their own seeds never found, and say what to do") {
  Neighbourhood world(1, 2);
  world[0].start({"1"});
  world[1].start({"0"});
  world.run_for(5s);
  CHECK_FALSE((world[0].cluster || world[1].cluster));
  CHECK(mentions(world[0].warnings.at(0), {"same --seeds"}));
}

TEST_CASE("an unreachable seed is reported now and then, and waited for") {
  Neighbourhood world(1, 2);
  world[0].start({"0", "1"});
  world.run_for(1900ms);
  CHECK(world[0].warnings.empty());
  world.run_for(20s);
  REQUIRE(world[0].warnings.size() == 2);
  CHECK(mentions(world[0].warnings[0], {"\"1\" does not answer", "--seeds"}));
  CHECK_FALSE(world[0].cluster);

  world[1].start({"0", "1"});
  CHECK(world.within(1s, [&] { return world.is_one_cluster(); }));
}

TEST_CASE("one seed in a cluster is enough to join it") {
  Neighbourhood world(1, 3);
  world[2].start({});
  world[2].discovery->settle(kCluster);
  world[0].start({"0", "1", "2"});
  world.run_for(2s);
  CHECK(world[0].cluster == kCluster);
  CHECK(world[2].founders.empty());
}

TEST_CASE("a seed with another cluster name is waited for until it has a cluster") {
  Neighbourhood world(1, 2);
  world[0].start({"0", "1"}, "blue");
  world[1].start({"0", "1"}, "red\x1b");
  world.run_for(3s);
  CHECK(mentions(world[0].warnings.at(0), {"blue", "red\\x1b", "--cluster-name"}));
  CHECK(world[0].failure.empty());

  world[1].discovery->settle(kCluster);
  world.run_for(1s);
  CHECK(mentions(world[0].failure, {"blue", "red\\x1b", "--cluster-name"}));
  CHECK_FALSE(world[0].cluster);
}

TEST_CASE("a cluster's call decides what an empty node may do") {
  Neighbourhood world(1, 2);
  Neighbourhood::Node& node = world[0];

  SECTION("by its own id: it is in the first ring") {
    node.start({"0", "1"});
    node.call(node.state.id);
    node.call(node.state.id);
    CHECK(node.cluster == kCluster);
  }
  SECTION("as a seed: nothing") {
    node.start({});
    node.call({});
    CHECK(world.within(2s, [&] { return !node.founders.empty(); }));
  }
  SECTION("by another id, without other seeds: it was wiped, and fails") {
    node.start({"0"});
    node.call({5, 5});
    world.run_for(3s);
    CHECK(mentions(node.failure, {"old:7379", "--seeds"}));
    CHECK_FALSE(node.cluster);
  }
  SECTION("by another id, with other seeds: it may only join") {
    node.start({"0", "1"});
    world[1].start({"0", "1"});
    node.call({5, 5});
    world.run_for(3s);
    CHECK_FALSE((node.cluster || world[1].cluster));
    CHECK(mentions(node.warnings.at(0), {"old:7379", "--seeds"}));

    world[1].discovery->settle(kCluster);
    world.run_for(1s);
    CHECK(node.cluster == kCluster);
  }
}

TEST_CASE("malformed introductions are ignored") {
  Neighbourhood world(1, 2);
  world[0].start({"0", "1"});
  const Introduction sound{"1", "gyre", kCluster, world[1].state};
  std::vector flawed(3, sound);
  flawed[0].seed = "never greeted";
  flawed[1].state.id = {5, 5};
  flawed[2].state.profile.weight = -1;
  const Peer from{world[1].state.id, world[1].state.address};
  for (const Introduction& message : flawed)
    world[0].discovery->receive(from, message, world.now());
  CHECK_FALSE(world[0].cluster);

  world[0].discovery->receive(from, sound, world.now());
  CHECK(world[0].cluster == kCluster);
}

}  // namespace
}  // namespace gyre::test
