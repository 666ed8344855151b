#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "gossip/cluster_clock.hpp"
#include "gossip/failure_detector.hpp"
#include "gossip/messages.hpp"
#include "gossip/node_table.hpp"
#include "gossip/settings.hpp"

namespace gyre {

// Called only once the gossiper has finished a step, so each may call back into it.
class GossipHost {
 public:
  virtual ~GossipHost() = default;

  virtual void send(const Peer& to, GossipMessage message) = 0;

  // A ring without flaws, newer than the last set_ring(). Offered again if none follows.
  virtual void on_newer_ring(Ring ring) = 0;

  // Another node appeared or changed.
  virtual void on_node_changed(const NodeState& state) = 0;
};

// Spreads the ring and the nodes' states, finds dead nodes, and keeps the cluster's time.
class Gossiper {
 public:
  Gossiper(NodeState self, std::vector<std::string> seeds, const std::vector<NodeState>& remembered,
           GossipHost& host, Random& random, GossipSettings settings = {});

  // Call at once, and then every GossipSettings::interval.
  void tick(Instant now, WallTime wall);

  // `message` may hold anything.
  void receive(const Peer& from, GossipMessage message, Instant now, WallTime wall);

  // Cheap enough for every frame. A higher epoch fetches the ring from that peer.
  void note_epoch(const Peer& from, Epoch theirs, Instant now);

  // The durably adopted ring. Removed nodes are dropped for good but still answered, so that they
  // learn of their removal.
  void set_ring(std::shared_ptr<const Topology> topology);

  // Pings many members now, so that a new epoch or this node's state spreads at once.
  void announce(Instant now, WallTime wall);

  // Ignores the id, boot, revision and `down`. Bumps the revision if anything else differs.
  void update_self(const NodeState& state);

  const NodeState& self() const { return table_.self(); }
  const NodeState* find(NodeId id) const { return table_.find(id); }
  const std::map<NodeId, NodeState>& nodes() const { return table_.nodes(); }  // With this one.

  // Where another process with this node's id has run since this data directory was current.
  std::optional<std::string> twin() const;

  // Empty for the first moments. See ClusterClock.
  std::optional<WallTime> cluster_time(Instant now) const { return clock_.time(now); }

 private:
  struct Outgoing {
    Peer to;
    GossipMessage message;
  };
  using Effect = std::variant<Outgoing, Ring, NodeId>;

  void handle(const Peer& from, const Ping& ping);
  void handle(const Peer& from, const Pong& pong);
  void handle(const Peer& from, const ProbeRequest& request);
  void handle(const Peer& from, const ProbeSuccess& success);
  void handle(const Peer& from, const BucketHashes& hashes);
  void handle(const Peer& from, const Digests& digests);
  void handle(const Peer& from, const Deltas& deltas);
  void handle(const Peer& from, const Rumors& rumors);
  void handle(const Peer& from, const RingRequest& request);
  void handle(const Peer& from, RingReply& reply);

  void watch(const std::vector<NodeId>& wanted, NodeId compare_with);
  std::vector<NodeId> visit_successors();
  void declare_down(NodeId id);
  void ping_seeds();
  void ping_members();
  Ping make_ping(bool compare) const;

  void compare_sender(const Peer& from, Version version);
  void learn(const NodeState& state, bool rumored);
  void refute(const NodeState& claim);
  void start_rumor(NodeId id);
  void repeat_rumors();
  void tell_rumors();

  std::vector<NodeState> states_of(const std::vector<NodeId>& ids) const;
  Epoch epoch() const;
  void set_time(Instant now, WallTime wall);
  void send(const Peer& to, GossipMessage message);
  void send(NodeId to, GossipMessage message);
  void flush();

  GossipHost& host_;
  Random& random_;
  GossipSettings settings_;
  std::vector<std::string> seeds_;
  NodeTable table_;
  FailureDetector detector_;
  ClusterClock clock_;

  NodeState twin_;
  int twin_claims_ = 0;  // Alike, in a row.
  Instant now_;
  bool started_ = false;
  Instant next_comparison_ = Instant::min();
  std::set<NodeId> asked_for_time_;  // In this round.

  Instant next_ring_request_ = Instant::min();
  Epoch offered_epoch_ = 0;  // The host is given until `offer_expires_` to adopt it.
  Instant offer_expires_;

  std::map<NodeId, int> rumors_;  // The rounds left for each subject.
  std::set<NodeId> untold_;

  std::deque<Effect> effects_;
  bool flushing_ = false;
};

}  // namespace gyre
