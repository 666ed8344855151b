#pragma once

#include <array>
#include <deque>
#include <map>
#include <string>
#include <vector>

#include "node/runtime/network.hpp"
#include "node/wire/standing.hpp"

namespace gyre {

// A message of this size or more takes the bulk lane.
inline constexpr std::size_t kBulkMessageBytes = std::size_t{64} << 10U;

// What nobody waits for is done at leisure: along with the next prompt work of its kind, which
// costs almost nothing, or else after about this long. Raising it saves frames and fsyncs on a
// quiet node, and delays a write whose first replicas are slow.
inline constexpr Duration kLeisure = 4ms;

enum class Haste : std::uint8_t { prompt, leisurely };

// Sends one thread's messages to nodes by id: in each loop turn, one frame for each lane and each
// shard of a peer.
class Messenger {
 public:
  // What is known of a peer.
  struct Tidings {
    NodeId id;
    std::string address;
    unsigned shards = 1;
    bool late = false;
    Instant last_heard = Instant::min();
  };

  // Messages to this node itself skip the network, and reach `deliver_own` later in the turn.
  Messenger(Runtime& runtime, Network& network, const Standing& standing,
            Callback<Message&> deliver_own);

  // Dropped if the node's address is not known. `lane` is the least that the message takes.
  // Returns the bytes that it takes on the wire.
  std::size_t send(NodeId to, const Message& message, Lane lane = Lane::small,
                   Haste haste = Haste::prompt);
  void send(NodeId to, Message&& message, Haste haste = Haste::prompt);

  // Sends a frame of its own at once, to an address rather than to a known node.
  void send_directly(const Peer& to, const Message& message);

  void set_address(NodeId node, const std::string& address);

  // A node is late from when it keeps someone waiting until it is next heard. This only steers
  // whom to ask first, and is much quicker than failure detection.
  void heard_from(NodeId node, const std::string& address, unsigned shards);
  void mark_late(NodeId node);
  bool is_late(NodeId node) const;
  Instant last_heard(NodeId node) const;

  // For choosing whom to ask.
  struct Prospect {
    // Orders nodes by how recently they were late, the prompt first. A node that is catching up is
    // heard all the time, and still should not be asked first.
    Instant last_late;
    bool costs_frame = false;  // None leaves for it in this turn yet.
  };
  Prospect prospect(NodeId node) const;

  // These pass what one thread has learnt on to another. The first moves `revision` to the present.
  std::vector<Tidings> tidings_since(std::uint64_t& revision) const;
  void learn(const Tidings& tidings);

 private:
  struct Link;

  struct Outbox {
    Link& link;
    std::array<std::string, 2> frames;  // By lane.
    std::size_t usual_bytes = 0;
    bool due = false;
    Instant waiting_since = Instant::max();  // For messages at leisure.
    bool watched = false;
  };

  struct Link : Tidings {
    std::deque<Outbox> outboxes;  // For the peer's main thread, and then for each of its shards.
    Instant last_late = Instant::min();
    std::uint64_t revision = 0;
    bool due = false;  // One of its outboxes is.
  };

  Link& revise(NodeId node);
  static void hear(Link& link, Instant when);
  void begin(std::string& frame, NodeId to, std::optional<unsigned> shard, unsigned shards) const;
  void flush(Outbox& outbox, Lane lane);
  void flush_soon();
  void end_leisure_soon();

  Runtime& runtime_;
  Network& network_;
  const Standing& standing_;
  Callback<Message&> deliver_own_;
  std::map<NodeId, Link> links_;
  std::uint64_t revision_ = 0;
  std::vector<Outbox*> due_;
  std::vector<Outbox*> watched_;
  std::vector<Message> own_;
  std::vector<Message> own_in_delivery_;
  bool flush_deferred_ = false;
};

}  // namespace gyre
