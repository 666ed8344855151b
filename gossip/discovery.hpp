#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "gossip/messages.hpp"
#include "ring/support/time.hpp"

namespace gyre {

// At most one of found(), join() and fail() is called, once. Each may call Discovery::settle().
class DiscoveryHost {
 public:
  virtual ~DiscoveryHost() = default;

  // A seed may be this node by another name, so its own messages must reach it too.
  virtual void send(const Peer& to, DiscoveryMessage message) = 0;

  // This node comes first.
  virtual void found(std::vector<NodeState> founders) = 0;
  virtual void join(ClusterId cluster, const Peer& via) = 0;

  // Both give the cause and the remedy.
  virtual void warn(const std::string& message) = 0;
  virtual void fail(const std::string& message) = 0;
};

// Finds an empty node its cluster, or founds one.
//
// Once all its seeds have answered, a node names as founder the one with the lowest address among
// those that are their own seeds, and keeps to it. A node founds only when all its seeds name it,
// so two nodes that share a seed never both found.
class Discovery {
 public:
  static constexpr Duration kInterval = 100ms;

  Discovery(NodeState self, std::string cluster_name, std::vector<std::string> seeds,
            DiscoveryHost& host);

  // Call at once, and then about every kInterval.
  void tick(Instant now);

  // `message` may hold anything.
  void receive(const Peer& from, DiscoveryMessage message, Instant now);

  // A frame of `cluster`, addressed to `to`, reached this node while it has no cluster. Its own id
  // means that it is in the first ring. Another means that it took a member's address, and must
  // not found.
  void called_by(ClusterId cluster, const Peer& from, NodeId to, Instant now);

  // This node durably belongs to `cluster`. From now on it only answers greetings.
  void settle(ClusterId cluster);

 private:
  enum class Phase : std::uint8_t { searching, founding, finished };

  struct Seed {
    bool is_self = false;
    std::optional<Introduction> answer;
    Instant answered_at;
  };

  void handle(const Peer& from, const Greeting& greeting, Instant now);
  void handle(const Peer& from, Introduction& introduction, Instant now);
  void decide(Instant now);
  void fail(const std::string& message);
  void explain_wait(Instant now);

  bool is_alone() const;
  Candidacy candidacy() const;
  NodeId founder() const;
  std::vector<NodeState> founders() const;

  NodeState self_;
  std::string cluster_name_;
  std::map<std::string, Seed> seeds_;
  DiscoveryHost& host_;

  Phase phase_ = Phase::searching;
  ClusterId cluster_;
  std::optional<std::string> caller_;  // The address of a cluster that knows another node here.
  std::optional<Instant> started_at_;
  Instant next_warning_;
};

}  // namespace gyre
