#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "gossip/gossiper.hpp"

namespace gyre::test {

inline constexpr ClusterId kCluster{7, 7};

// Simulated time, and what is due in it.
class Timeline {
 public:
  Instant now() const { return now_; }
  void after(Duration delay, std::function<void()> event);
  void run_for(Duration time);

  // Whether `done` comes to hold within `limit`.
  bool within(Duration limit, const std::function<bool()>& done);

 private:
  Instant now_{1000s};
  std::multimap<Instant, std::function<void()>> events_;
};

NodeState make_state(std::size_t index, Random& random);

// The first ring of these nodes, with one token each.
Ring make_ring(const std::vector<NodeState>& members);

// The next ring, with one more member.
Ring with(Ring ring, const NodeState& joiner);

// The next ring, without that member.
Ring without(Ring ring, NodeId id);

class GossipCluster;

class GossipNode final : public GossipHost {
 public:
  GossipNode(GossipCluster& cluster, NodeState state)
      : state(std::move(state)), cluster_(cluster) {}

  void start(const std::vector<NodeState>& remembered);
  void kill() { gossiper.reset(); }
  void adopt(Ring ring);
  void announce();

  bool is_running() const { return gossiper && !frozen; }
  bool sees_down(const GossipNode& other) const;
  Epoch epoch() const { return topology ? topology->epoch() : 0; }
  WallTime wall() const;

  // How far its cluster time is from the true time, if it has one.
  std::optional<Duration> time_error() const;

  void send(const Peer& to, GossipMessage message) override;
  void on_newer_ring(Ring ring) override { adopt(std::move(ring)); }
  void on_node_changed(const NodeState& changed) override;

  NodeState state;
  std::shared_ptr<const Topology> topology;
  std::unique_ptr<Gossiper> gossiper;
  bool frozen = false;
  Duration clock_error{};
  std::size_t sent_bytes = 0;
  std::size_t received_bytes = 0;
  std::function<void(const NodeState&)> on_change;

 private:
  void tick(std::uint32_t boot);

  GossipCluster& cluster_;
};

// Gossipers on a network that delays, reorders and loses messages. The first is the seed.
class GossipCluster : public Timeline {
 public:
  // The members have the first ring on disk, and are not running yet.
  GossipCluster(std::uint64_t seed, std::size_t members);

  // Starts every member, remembering all others, and lets them settle.
  void start_all();
  GossipNode& add_node();

  GossipNode& operator[](std::size_t index) { return *nodes[index]; }
  std::vector<NodeState> states() const;
  bool all_running(const std::function<bool(const GossipNode&)>& holds) const;
  bool has_converged() const;

  Random random;
  std::vector<std::unique_ptr<GossipNode>> nodes;
  std::map<std::string, GossipNode*> by_address;
  std::map<Epoch, std::shared_ptr<const Topology>> topologies;

  double loss = 0;
  Duration most_delay = 5ms;
  std::function<bool(const GossipNode& from, const GossipNode& to, const GossipMessage&)> drops;
  std::size_t verdicts_on_running_nodes = 0;
};

}  // namespace gyre::test
