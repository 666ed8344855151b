#pragma once

#include <array>
#include <map>
#include <string>
#include <vector>

#include "node/runtime/network.hpp"
#include "node/wire/standing.hpp"

namespace gyre {

// A message of this size or more takes the bulk lane.
inline constexpr std::size_t kBulkMessageBytes = std::size_t{64} << 10U;

// Sends messages to nodes by id: one frame for each peer and lane in each loop turn.
class Messenger {
 public:
  // Messages to this node itself skip the network, and reach `deliver_own` later in the turn.
  Messenger(Runtime& runtime, Network& network, const Standing& standing,
            Callback<Message&> deliver_own);

  // Dropped if the node's address is not known. `lane` is the least that the message takes.
  // Returns the bytes that it takes on the wire.
  std::size_t send(NodeId to, const Message& message, Lane lane = Lane::small);
  void send(NodeId to, Message&& message);

  // For a small message that nobody waits for. It goes within 10 ms, with all others of its kind.
  void send_at_leisure(NodeId to, const Message& message);

  // Sends a frame of its own at once, to an address rather than to a known node.
  void send_directly(const Peer& to, const Message& message);

  void set_address(NodeId node, const std::string& address);

  // A node is late from when it keeps someone waiting until it is next heard. This only steers
  // whom to ask first, and is much quicker than failure detection.
  void heard_from(NodeId node, const std::string& address);
  void mark_late(NodeId node);
  bool is_late(NodeId node) const;
  Instant last_heard(NodeId node) const;

  // Orders nodes by how recently they were late, the prompt first. A node that is catching up is
  // heard all the time, and still should not be asked first.
  Instant last_late(NodeId node) const;

 private:
  struct Link {
    std::string address;
    std::array<std::string, 2> frames;  // By lane.
    std::string leisurely_frame;
    bool late = false;
    Instant last_heard = Instant::min();
    Instant last_late = Instant::min();
  };

  void begin(std::string& frame, NodeId to) const;
  void flush(Link& link, Lane lane);
  void flush(const Link& link, Lane lane, std::string& frame);
  void flush_soon();

  Runtime& runtime_;
  Network& network_;
  const Standing& standing_;
  Callback<Message&> deliver_own_;
  std::map<NodeId, Link> links_;
  std::vector<Link*> unflushed_;
  std::vector<Message> own_;
  std::vector<Message> own_in_delivery_;
  bool flush_deferred_ = false;
};

}  // namespace gyre
