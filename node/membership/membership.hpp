#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "gossip/discovery.hpp"
#include "node/membership/driver.hpp"
#include "node/membership/flusher.hpp"
#include "node/membership/identity.hpp"
#include "node/membership/petitions.hpp"
#include "node/wire/frame.hpp"

namespace gyre {

class MembershipHost {
 public:
  virtual ~MembershipHost() = default;

  // The standing holds a new topology.
  virtual void on_ring_adopted() = 0;

  // At the start, and whenever it changes.
  virtual void on_stream_limit(std::uint64_t bytes_per_second) = 0;

  // This node has been removed, and a majority of the others know it.
  virtual void on_departed(Parting parting) = 0;

  // The node cannot go on. The message gives the cause and the remedy.
  virtual void fail(const std::string& message) = 0;
};

// This node's place in its cluster: finds or founds the cluster, gossips, adopts each ring durably,
// and takes its part in choosing the next.
class Membership final : private GossipHost, private DiscoveryHost {
 public:
  // `notes.identity` must be this start's, and synced.
  Membership(const Context& context, const Notes& notes, Description description,
             std::vector<std::string> seeds, MembershipHost& host);

  void start();

  // Whether the frame is from this cluster and for this node. Only discovery messages are read
  // from any other.
  bool admit(const Envelope& envelope);
  void on_foreign_message(const Envelope& envelope);

  void receive(const Peer& from, DiscoveryMessage& message);
  void receive(const Peer& from, GossipMessage& message);
  void receive(const Peer& from, VoteMessage& message);

  void publish_sync(Epoch synced_epoch, const Transfer& transfer);
  void publish_load(std::uint64_t bytes);
  void publish_health(bool mending, bool unmendable, bool disk_full);

  // Both only once there is a ring. `done` runs once the wish would survive a restart.
  void request(const std::vector<ChangeRequest>& requests, Task done);
  void set_stream_limit(std::uint64_t bytes_per_second, Task done);

  // As Flusher::flush.
  void flush(std::optional<std::uint32_t> db, Callback<Outcome, std::string> done) {
    flusher_->flush(db, std::move(done));
  }

  // Only once there is a ring.
  const Course& course() { return driver_->course(); }

  const Identity& identity() const { return identity_; }
  bool removed() const { return removed_in_ != 0; }

  // Null until a cluster is found.
  const Gossiper* gossiper() const { return gossiper_ ? &*gossiper_ : nullptr; }

 private:
  void send(const Peer& to, GossipMessage message) override;
  void on_newer_ring(Ring ring) override;
  void on_node_changed(const NodeState& state) override;

  void send(const Peer& to, DiscoveryMessage message) override;
  void found(std::vector<NodeState> founders) override;
  void join(ClusterId cluster, const Peer& via) override;
  void warn(const std::string& message) override;
  void fail(const std::string& message) override;

  void resume();
  void enter_cluster(ClusterId cluster);
  void take_up(Ring ring);
  void follow_profile(const Ring& ring);
  void drive();
  void nudge_driver();
  void await_replacing();
  void publish_identity(Task done = [] {});
  void log_ring() const;
  void save_contacts();
  void continue_departure();
  void announce();

  Context context_;
  MembershipHost& host_;
  Identity identity_;
  Description description_;
  std::vector<std::string> seeds_;
  NodeState self_;
  std::optional<Ring> stored_ring_;
  std::vector<NodeState> remembered_;
  Discovery discovery_;
  RingVote vote_;
  std::optional<Gossiper> gossiper_;
  std::optional<Driver> driver_;
  std::optional<Flusher> flusher_;
  bool nudge_deferred_ = false;
  std::optional<Petitions> petitions_;
  std::optional<Instant> replaced_up_since_;
  Epoch saved_epoch_ = 0;

  std::vector<Contact> contacts_;
  bool contacts_stale_ = false;
  std::set<NodeId> down_;
  Instant next_foreign_warning_;

  Epoch removed_in_ = 0;
  std::set<NodeId> know_of_removal_;
  bool departed_ = false;
};

}  // namespace gyre
