#include <algorithm>
#include <limits>

#include "tests/catch.hpp"
#include "tests/gossip/harness.hpp"

namespace gyre::test {
namespace {

constexpr Duration kDetectionTime = 3500ms;

bool all_see_down(GossipCluster& cluster, const std::vector<GossipNode*>& dead) {
  return cluster.within(kDetectionTime, [&] {
    return cluster.all_running([&](const GossipNode& node) {
      return std::ranges::all_of(dead, [&](auto* other) { return node.sees_down(*other); });
    });
  });
}

bool converges(GossipCluster& cluster, Duration limit) {
  return cluster.within(limit, [&] { return cluster.has_converged(); });
}

bool all_reach(GossipCluster& cluster, Epoch epoch, Duration limit) {
  return cluster.within(limit, [&] {
    return cluster.all_running([&](const GossipNode& node) { return node.epoch() == epoch; });
  });
}

void deliver(GossipCluster& cluster, GossipMessage message) {
  cluster[0].gossiper->receive({cluster[1].state.id, cluster[1].state.address}, std::move(message),
                               cluster.now(), cluster[0].wall());
}

TEST_CASE("a newcomer learns the ring and every node from one seed, and they learn of it") {
  GossipCluster cluster(GENERATE(range(0, 5)), 20);
  cluster.start_all();
  GossipNode& newcomer = cluster.add_node();
  newcomer.start({});
  CHECK(all_reach(cluster, 1, 50ms));
  CHECK(converges(cluster, 1s));
}

TEST_CASE("a request to leave spreads at once, and load in time") {
  GossipCluster cluster(GENERATE(range(0, 5)), 5);
  cluster.start_all();
  Gossiper& gossiper = *cluster[2].gossiper;
  NodeState state = gossiper.self();
  gossiper.update_self(state);
  CHECK(gossiper.self().revision == 0);

  state.mending = true;
  gossiper.update_self(state);
  CHECK(converges(cluster, 10ms));

  state.load_bytes = 99;
  gossiper.update_self(state);
  CHECK(gossiper.self().revision == 2);
  CHECK(converges(cluster, 1s));
}

TEST_CASE("dead and frozen nodes are soon down everywhere, and up again on returning") {
  const std::size_t size = GENERATE(3, 24);
  GossipCluster cluster(GENERATE(range(0, 5)), size);
  cluster.loss = 0.05;
  cluster.start_all();
  cluster[0].kill();
  cluster[1].frozen = true;
  REQUIRE(all_see_down(cluster, {&cluster[0], &cluster[1]}));
  CHECK(cluster.verdicts_on_running_nodes == 0);

  cluster.run_for(5s);
  cluster[0].start(cluster.states());
  cluster[1].frozen = false;
  CHECK(converges(cluster, 1500ms));
}

TEST_CASE("a long run of dead neighbours is found together") {
  GossipCluster cluster(GENERATE(range(0, 3)), 40);
  cluster.start_all();
  std::vector<GossipNode*> dead;
  for (const auto& node : cluster.nodes) dead.push_back(node.get());
  std::ranges::sort(dead, {}, [](const GossipNode* node) { return node->state.id; });
  dead.resize(14);
  for (GossipNode* node : dead) node->kill();
  CHECK(all_see_down(cluster, dead));
}

TEST_CASE("remembered members that never return are down, and still pinged") {
  GossipCluster cluster(1, 3);
  cluster[2].start(cluster.states());
  REQUIRE(all_see_down(cluster, {&cluster[0], &cluster[1]}));

  cluster.run_for(2 * GossipSettings{}.forget_after);
  int pings = 0;
  cluster.drops = [&](const GossipNode&, const GossipNode& to, const GossipMessage& message) {
    if (&to == &cluster[1] && std::holds_alternative<Ping>(message)) ++pings;
    return false;
  };
  for (int i = 0; i < 20; ++i) {
    cluster.run_for(300ms);
    CHECK(std::exchange(pings, 0) > 0);
  }
}

TEST_CASE("a second opinion saves a node that only one other cannot reach") {
  GossipCluster cluster(1, 3);
  cluster.start_all();
  cluster.drops = [&](const GossipNode& from, const GossipNode& to, const GossipMessage&) {
    return &from == &cluster[1] && &to == &cluster[2];
  };
  cluster.run_for(30s);
  CHECK(cluster.verdicts_on_running_nodes == 0);
}

TEST_CASE("a node that was paused blames nobody for it") {
  GossipSettings settings;
  FailureDetector detector(settings);
  const std::vector<NodeId> peer{{1, 1}};
  Instant now{};
  detector.review(peer, now);
  now += 1min;
  CHECK(detector.review(peer, now).suspects.empty());

  const Instant resumed = now;
  while (detector.review(peer, now).dead.empty() && now - resumed < 1min) now += settings.interval;
  CHECK(now - resumed > 1s);
  CHECK(now - resumed < 3s);
}

TEST_CASE("irregular answers earn a node more patience") {
  const auto rounds_until_suspect = [](int answers_every) {
    const GossipSettings settings;
    FailureDetector detector(settings);
    const std::vector<NodeId> peer{{1, 1}};
    Instant now{};
    for (int round = 0; round <= 120; ++round) {
      detector.review(peer, now += settings.interval);
      if (round % answers_every == 0) detector.heard(peer[0], now);
    }
    int rounds = 1;
    while (detector.review(peer, now += settings.interval).suspects.empty()) ++rounds;
    return rounds;
  };
  CHECK(rounds_until_suspect(1) < rounds_until_suspect(4));
}

TEST_CASE("both sides of a healed partition agree again") {
  GossipCluster cluster(GENERATE(range(0, 5)), 12);
  cluster.start_all();
  cluster.drops = [](const GossipNode& from, const GossipNode& to, const GossipMessage&) {
    return from.state.id.low % 2 != to.state.id.low % 2;
  };
  cluster.run_for(10s);
  REQUIRE(cluster.verdicts_on_running_nodes > 0);
  cluster.drops = nullptr;
  CHECK(converges(cluster, 2s));
}

TEST_CASE("a removed node learns of it and is never listed again") {
  GossipCluster cluster(1, 4);
  cluster.start_all();
  GossipNode& removed = cluster[3];
  removed.kill();
  cluster[0].adopt(without(cluster[0].topology->ring(), removed.state.id));
  cluster[0].announce();
  REQUIRE(all_reach(cluster, 2, 20ms));

  removed.start(cluster.states());
  CHECK(all_reach(cluster, 2, 20ms));
  cluster.run_for(10s);
  CHECK(removed.gossiper->nodes().size() == 4);
  CHECK(cluster.verdicts_on_running_nodes == 0);
  for (std::size_t i = 0; i < 3; ++i) CHECK(cluster[i].gossiper->find(removed.state.id) == nullptr);
}

TEST_CASE("a dead node that never joined is forgotten for good") {
  GossipCluster cluster(GENERATE(range(0, 3)), 5);
  cluster.start_all();
  GossipNode& stranger = cluster.add_node();
  stranger.start({});
  REQUIRE(converges(cluster, 1s));
  stranger.kill();
  cluster[4].frozen = true;
  REQUIRE(all_see_down(cluster, {&stranger}));

  const auto forgotten = [&] {
    return cluster.all_running([&](auto& node) { return !node.gossiper->find(stranger.state.id); });
  };
  const Duration limit = GossipSettings{}.forget_after + 5s;
  REQUIRE(cluster.within(limit, forgotten));

  // This one still believes that it lives.
  cluster[4].frozen = false;
  REQUIRE(cluster.within(limit, forgotten));
  CHECK_FALSE(cluster.within(10s, [&] { return !forgotten(); }));
}

TEST_CASE("a stream of frames from a newer epoch asks for the ring only now and then") {
  GossipCluster cluster(1, 3);
  cluster.start_all();
  int requests = 0;
  cluster.drops = [&](const GossipNode&, const GossipNode&, const GossipMessage& message) {
    if (std::holds_alternative<RingRequest>(message)) ++requests;
    return false;
  };
  for (int i = 0; i < 1000; ++i) {
    cluster[0].gossiper->note_epoch({cluster[1].state.id, cluster[1].state.address}, 2,
                                    cluster.now());
    cluster.run_for(1ms);
  }
  CHECK(requests >= 10);
  CHECK(requests <= 20);
}

TEST_CASE("the host may change the ring and its own state from a callback") {
  GossipCluster cluster(1, 4);
  cluster.start_all();
  cluster[0].on_change = [&](const NodeState& changed) {
    if (!changed.down) return;
    cluster[0].adopt(without(cluster[0].topology->ring(), changed.id));
    NodeState self = cluster[0].gossiper->self();
    self.profile.rack = changed.profile.host;
    cluster[0].gossiper->update_self(self);
  };
  cluster[2].kill();
  cluster[3].kill();
  CHECK(all_reach(cluster, 3, kDetectionTime));
  CHECK(converges(cluster, 1s));
  CHECK(cluster[1].gossiper->nodes().size() == 2);
}

TEST_CASE("malformed messages change nothing") {
  GossipCluster cluster(1, 3);
  cluster.start_all();
  const auto before = cluster[0].gossiper->nodes();

  const NodeState sound = make_state(9, cluster.random);
  std::vector<NodeState> flawed(6, sound);
  flawed[0].id = {};
  flawed[1].address = "\x1b[2J";
  flawed[2].address.assign(5000, 'a');
  flawed[3].profile.weight = std::numeric_limits<double>::quiet_NaN();
  flawed[4].transfer.permille = 1001;
  flawed[5] = cluster[0].state;
  flawed[5].revision = std::numeric_limits<std::uint32_t>::max();
  deliver(cluster, Rumors{flawed});
  deliver(cluster, Deltas{flawed, {sound.id}});
  deliver(cluster, Rumors{std::vector(kMaxNodes + 1, sound)});
  deliver(cluster, BucketHashes{{1, 2, 3}});
  deliver(cluster, Digests{~0ULL, {{}, {sound.id}}});
  deliver(cluster, ProbeRequest{sound.id});
  deliver(cluster, ProbeSuccess{sound.id});

  constexpr auto kLeast = std::numeric_limits<std::int64_t>::min();
  deliver(cluster, Pong{{1}, kLeast, {kLeast, kLeast, true}});
  deliver(cluster, Pong{{1}, cluster.now().time_since_epoch().count(), {kLeast, kLeast, true}});

  deliver(cluster, RingReply{{.cluster = kCluster, .epoch = 5}});
  Ring foreign = without(cluster[0].topology->ring(), cluster[2].state.id);
  foreign.cluster = {8, 8};
  deliver(cluster, RingReply{foreign});

  cluster.run_for(1s);
  CHECK(cluster[0].gossiper->nodes() == before);
  CHECK(cluster[0].epoch() == 1);
  CHECK(abs(cluster[0].time_error().value_or(1h)) < 10ms);
}

TEST_CASE("a full table still admits members") {
  Random random(1);
  const std::vector members{make_state(0, random), make_state(1, random)};
  NodeTable table(members[0]);
  table.set_ring(std::make_shared<Topology>(make_ring(members)));
  for (std::size_t i = 0; i < kMaxNodes + 10; ++i) table.merge(make_state(i, random));
  CHECK(table.nodes().size() == kMaxNodes);
  CHECK(table.merge(members[1]));
}

void check_at_scale(std::size_t size) {
  GossipCluster cluster(1, size);
  cluster.loss = 0.05;
  cluster.start_all();
  const auto seconds_since = [&](Instant start) { return (cluster.now() - start) / 1.0s; };

  constexpr std::size_t kIdleSeconds = 120;
  for (const auto& node : cluster.nodes) node->sent_bytes = node->received_bytes = 0;
  cluster.run_for(kIdleSeconds * 1s);
  std::size_t most_sent = 0;
  std::size_t most_received = 0;
  for (const auto& node : cluster.nodes) {
    most_sent = std::max(most_sent, node->sent_bytes / kIdleSeconds);
    most_received = std::max(most_received, node->received_bytes / kIdleSeconds);
  }
  CHECK(most_sent < std::size_t{20} * 1024);
  CHECK(most_received < std::size_t{20} * 1024);

  Instant start = cluster.now();
  GossipNode& dead = cluster[size - 1];
  dead.kill();
  CHECK(all_see_down(cluster, {&dead}));
  const auto detection = seconds_since(start);

  start = cluster.now();
  cluster[1].adopt(without(cluster[1].topology->ring(), dead.state.id));
  CHECK(all_reach(cluster, 2, 5s));
  const auto removal = seconds_since(start);

  start = cluster.now();
  GossipNode& joiner = cluster.add_node();
  joiner.start({});
  cluster[2].adopt(with(cluster[2].topology->ring(), joiner.state));
  CHECK(all_reach(cluster, 3, 5s));
  const auto join = seconds_since(start);

  for (int second = 0; second < 3; ++second) {
    for (std::size_t i = 0; i + 1 < size; ++i) {
      NodeState state = cluster[i].gossiper->self();
      ++state.load_bytes;
      cluster[i].gossiper->update_self(state);
    }
    cluster.run_for(1s);
  }
  CHECK(converges(cluster, 15s));
  CHECK(cluster.verdicts_on_running_nodes == 0);
  WARN(size << " nodes: idle, at most " << most_sent << " B/s sent and " << most_received
            << " B/s received by a node; a death known in " << detection << " s; a removal in "
            << removal << " s; a join in " << join << " s");
}

TEST_CASE("a hundred nodes on a lossy network are quiet, quick and accuse nobody falsely") {
  check_at_scale(100);
}

TEST_CASE("so are a thousand", "[.large]") {
  check_at_scale(1000);
}

}  // namespace
}  // namespace gyre::test
