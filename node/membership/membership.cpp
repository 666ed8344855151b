#include "node/membership/membership.hpp"

#include <absl/strings/escaping.h>
#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace gyre {
namespace {

// How long a replacement waits for gossip to find its predecessor dead.
constexpr Duration kTimeToBeFoundDead = 10s;

// How long a node with a new address calls its old one, in case the original is still there.
constexpr Duration kTimeToFindTwin = 700ms;

constexpr const char* kNothingToReplaceIn =
    "this node was started with --replace, but has no seed that is in a cluster. Give --seeds the "
    "address of a live member.";

NodeState initial_state(const Notes& notes, const std::string& address, NodeId replaces) {
  const Identity& identity = notes.identity;
  return {.id = identity.id,
          .boot = identity.boot,
          .address = address,
          .profile = identity.profile,
          .replaces = replaces,
          .requests = identity.requests,
          .stream_limit = identity.stream_limit,
          .synced_epoch = notes.handoff.synced};
}

}  // namespace

Membership::Membership(const Context& context, const Notes& notes, Description description,
                       std::vector<std::string> seeds, MembershipHost& host)
    : context_(context),
      host_(host),
      identity_(notes.identity),
      description_(std::move(description)),
      seeds_(std::move(seeds)),
      self_(initial_state(notes, context.standing.address, description_.replaces)),
      discovery_(self_, identity_.cluster_name, seeds_, *this),
      vote_(context, notes.ring_ballots, [this](Ring ring) { on_newer_ring(std::move(ring)); }),
      saved_epoch_(notes.ring.epoch),
      contacts_(notes.contacts) {
  if (notes.ring.epoch == 0) return;
  stored_ring_ = notes.ring;
  for (const auto& member : notes.ring.members) {
    const auto contact = std::find_if(contacts_.begin(), contacts_.end(),
                                      [&](const Contact& c) { return c.id == member.id; });
    if (contact == contacts_.end()) continue;
    remembered_.push_back(
        {.id = member.id, .address = contact->address, .profile = member.profile});
  }
}

void Membership::start() {
  host_.on_stream_limit(identity_.stream_limit.bytes_per_second);
  if (stored_ring_) return resume();
  if (description_.replaces && std::ranges::count(seeds_, self_.address) == std::ssize(seeds_)) {
    return fail(kNothingToReplaceIn);
  }
  repeat(context_.runtime, Discovery::kInterval, [this] {
    discovery_.tick(context_.runtime.now());
    return !context_.standing.topology;
  });
}

void Membership::resume() {
  const auto take_up_stored = [this] { take_up(*std::exchange(stored_ring_, std::nullopt)); };
  if (identity_.address.empty() || identity_.address == self_.address) return take_up_stored();
  const Instant until = context_.runtime.now() + kTimeToFindTwin;
  repeat(context_.runtime, Discovery::kInterval, [this, until, take_up_stored] {
    const bool calling = context_.runtime.now() < until;
    calling ? send({identity_.id, identity_.address}, Greeting{}) : take_up_stored();
    return calling;
  });
}

bool Membership::admit(const Envelope& envelope) {
  Standing& standing = context_.standing;
  if (!gossiper_ || envelope.cluster != standing.cluster) return false;
  if (envelope.to && envelope.to != standing.id) return false;
  standing.observe(envelope.counter);
  context_.messenger.heard_from(envelope.from, envelope.from_address, envelope.shards);
  if (envelope.epoch > standing.epoch()) {
    gossiper_->note_epoch({envelope.from, envelope.from_address}, envelope.epoch,
                          context_.runtime.now());
  }
  flusher_->hear(envelope.from, envelope.epoch);
  if (removed() && envelope.epoch >= removed_in_) know_of_removal_.insert(envelope.from);
  return true;
}

void Membership::on_foreign_message(const Envelope& envelope) {
  const Instant now = context_.runtime.now();
  if (stored_ring_ || !envelope.cluster || envelope.cluster == context_.standing.cluster) return;
  if (!context_.standing.cluster) {
    return discovery_.called_by(envelope.cluster, {envelope.from, envelope.from_address},
                                envelope.to, now);
  }
  if (now < next_foreign_warning_) return;
  next_foreign_warning_ = now + 1min;
  warn(fmt::format(
      "ignoring the node at {}, which belongs to another cluster ({}). Correct its --seeds, or "
      "start it in an empty data directory to have it join this one.",
      absl::CHexEscape(envelope.from_address), to_string(envelope.cluster)));
}

void Membership::receive(const Peer& from, DiscoveryMessage& message) {
  if (from.id == identity_.id && from.address != self_.address) {
    if (stored_ring_) return fail(explain_twin(from.address));
    // The answer names a seed, and so is not answered in turn.
    const auto* greeting = std::get_if<Greeting>(&message);
    if (greeting != nullptr && greeting->seed.empty()) send(from, Greeting{self_.address});
    return;
  }
  // Until it resumes, it would pass for an empty node.
  if (!stored_ring_) discovery_.receive(from, std::move(message), context_.runtime.now());
}

void Membership::receive(const Peer& from, GossipMessage& message) {
  gossiper_->receive(from, std::move(message), context_.runtime.now(),
                     context_.runtime.wall_time());
  if (const auto twin = gossiper_->twin()) fail(explain_twin(*twin));
}

void Membership::receive(const Peer& from, VoteMessage& message) {
  if (context_.standing.topology) vote_.receive(from.id, message);
}

void Membership::send(const Peer& to, GossipMessage message) {
  context_.messenger.send_directly(to, std::move(message));
}

void Membership::send(const Peer& to, DiscoveryMessage message) {
  context_.messenger.send_directly(to, std::move(message));
}

void Membership::warn(const std::string& message) {
  context_.runtime.log(Severity::warning, message);
}

void Membership::fail(const std::string& message) {
  host_.fail(message);
}

// The cluster's id is told to nobody before its first ring is synced, or a crash would found two.
void Membership::found(std::vector<NodeState> founders) {
  if (description_.replaces) return fail(kNothingToReplaceIn);
  std::vector<Candidate> candidates;
  candidates.reserve(founders.size());
  for (const auto& founder : founders) candidates.push_back({founder.id, founder.profile});
  remembered_.assign(founders.begin() + 1, founders.end());
  Random& random = context_.runtime.random();
  const auto high = random.next();
  on_newer_ring(found_ring(make_uuid<ClusterId>(high, random.next()), candidates));
}

void Membership::join(ClusterId cluster, const Peer& via) {
  context_.runtime.log(Severity::info,
                       fmt::format("found the cluster '{}' through {}", identity_.cluster_name,
                                   absl::CHexEscape(via.address)));
  if (std::count(seeds_.begin(), seeds_.end(), via.address) == 0) seeds_.push_back(via.address);
  enter_cluster(cluster);
}

void Membership::enter_cluster(ClusterId cluster) {
  context_.standing.cluster = cluster;
  for (const auto& state : remembered_) context_.messenger.set_address(state.id, state.address);
  GossipHost& host = *this;
  gossiper_.emplace(self_, seeds_, std::exchange(remembered_, {}), host, context_.runtime.random());
  driver_.emplace(context_, *gossiper_, vote_);
  flusher_.emplace(context_, *gossiper_, vote_, *driver_);
  petitions_.emplace(context_, *gossiper_);
  repeat(context_.runtime, GossipSettings().interval, [this] {
    gossiper_->tick(context_.runtime.now(), context_.runtime.wall_time());
    return true;
  });
  repeat(context_.runtime, Driver::kInterval, [this] {
    if (!context_.standing.topology) return true;
    drive();
    await_replacing();
    save_contacts();
    continue_departure();
    return true;
  });
}

// Until the ring is synced the node goes on serving the old epoch, as it would after a crash.
void Membership::on_newer_ring(Ring ring) {
  const ClusterId cluster = context_.standing.cluster;
  if (ring.epoch <= saved_epoch_ || (cluster && ring.cluster != cluster)) return;
  if (identity_.expelled) return;
  const auto& topology = context_.standing.topology;
  identity_.expelled =
      find_expulsion(ring, identity_.id, topology ? topology->member(identity_.id) : nullptr);
  // With that ring it would go on serving, and might delete data of which it has the last copy.
  if (const auto parting = identity_.expelled) {
    return context_.store.when_synced(save(context_.store, identity_),
                                      [this, parting] { host_.on_departed(*parting); });
  }
  saved_epoch_ = ring.epoch;
  const auto written = save(context_.store, ring);
  context_.store.when_synced(
      written, [this, ring = std::move(ring)]() mutable { take_up(std::move(ring)); });
}

void Membership::take_up(Ring ring) {
  Standing& standing = context_.standing;
  if (!removed() && find_parting(ring, identity_.id)) removed_in_ = ring.epoch;
  if (!removed()) {
    auto conflict = find_replacement_conflict(standing.id, description_, ring);
    if (!conflict) conflict = find_conflict(identity_, ring);
    if (conflict) return fail(*conflict);
  }
  const ClusterId cluster = ring.cluster;
  const bool flushed = standing.topology && standing.topology->ring().members == ring.members &&
                       standing.topology->ring().keyspaces != ring.keyspaces;
  standing.topology = std::make_shared<const Topology>(std::move(ring));
  if (const Member* self = standing.topology->member(standing.id)) standing.number = self->number;
  discovery_.settle(cluster);
  if (!gossiper_) enter_cluster(cluster);
  gossiper_->set_ring(standing.topology);
  follow_profile(standing.topology->ring());
  publish_load(context_.store.approximate_bytes());
  contacts_stale_ = true;
  if (flushed) {
    context_.runtime.log(Severity::info, fmt::format("ring epoch {}: a flush", standing.epoch()));
  } else {
    log_ring();
  }
  host_.on_ring_adopted();
  flusher_->hear(standing.id, standing.epoch());
  announce();
}

void Membership::drive() {
  driver_->tick();
  if (!identity_.requests.empty() && petitions_->prune(identity_.requests, driver_->course())) {
    publish_identity();
  }
}

void Membership::nudge_driver() {
  if (std::exchange(nudge_deferred_, true)) return;
  context_.runtime.defer([this] {
    nudge_deferred_ = false;
    if (context_.standing.topology->ring().joint) driver_->nudge();
  });
}

void Membership::await_replacing() {
  const NodeState* dead = gossiper_->find(description_.replaces);
  if (dead == nullptr || dead->down || removed() ||
      context_.standing.topology->member(identity_.id) != nullptr) {
    return replaced_up_since_.reset();
  }
  const Instant now = context_.runtime.now();
  if (!replaced_up_since_) replaced_up_since_ = now;
  if (now - *replaced_up_since_ < kTimeToBeFoundDead) return;
  fail(explain({Hindrance::Cause::is_up, dead->id}, *gossiper_));
}

void Membership::log_ring() const {
  const Ring& ring = context_.standing.topology->ring();
  const auto count = [&](MemberState state) {
    return std::count_if(ring.members.begin(), ring.members.end(),
                         [&](const Member& member) { return member.state == state; });
  };
  auto line = fmt::format("ring epoch {}: {} normal", ring.epoch, count(MemberState::normal));
  if (ring.joint) {
    line += fmt::format(", {} joining, {} leaving, {} changing weight; moving data",
                        count(MemberState::joining), count(MemberState::leaving),
                        std::ranges::count_if(ring.members, [](const Member& m) {
                          return m.next_weight.has_value();
                        }));
  } else if (ring.epoch == ring.aborted) {
    line += "; the change was aborted";
  } else if (const auto lost = std::ranges::count_if(ring.members, &Member::lost); lost > 0) {
    line += fmt::format(", of which {} are declared lost", lost);
  } else if (ring.epoch > 1 && ring.epoch != ring.committed) {
    line += "; a change was taken back, or a keyspace flushed";
  }
  if (removed()) line += "; this node is out";
  context_.runtime.log(Severity::info, line);
}

void Membership::on_node_changed(const NodeState& state) {
  context_.messenger.set_address(state.id, state.address);
  contacts_stale_ = true;
  if (state.stream_limit > identity_.stream_limit) {
    identity_.stream_limit = state.stream_limit;
    host_.on_stream_limit(state.stream_limit.bytes_per_second);
    publish_identity();
  }
  if (context_.standing.topology && state.synced_epoch == context_.standing.stage()) nudge_driver();
  if (state.down) context_.messenger.mark_late(state.id);
  if (state.down ? !down_.insert(state.id).second : down_.erase(state.id) == 0) return;
  context_.runtime.log(
      state.down ? Severity::warning : Severity::info,
      fmt::format("node {} at {} is {}", to_string(state.id), absl::CHexEscape(state.address),
                  state.down ? "down" : "up again"));
}

void Membership::save_contacts() {
  if (!std::exchange(contacts_stale_, false)) return;
  std::vector<Contact> contacts;
  for (const auto& [id, state] : gossiper_->nodes()) {
    if (id != identity_.id) contacts.push_back({id, state.address});
  }
  if (contacts == contacts_) return;
  contacts_ = std::move(contacts);
  save(context_.store, contacts_);
}

// The others may have needed this node's vote to choose the ring without it, so it stays until they
// have that ring.
void Membership::continue_departure() {
  if (!removed() || departed_) return;
  const Ring& ring = context_.standing.topology->ring();
  const auto informed = std::ranges::count_if(
      ring.members, [&](const Member& member) { return know_of_removal_.contains(member.id); });
  const auto voters = std::ranges::count_if(ring.members, has_vote);
  if (2 * informed <= voters) return announce();
  departed_ = true;
  host_.on_departed(find_parting(ring, identity_.id).value_or(Parting::decommissioned));
}

void Membership::announce() {
  gossiper_->announce(context_.runtime.now(), context_.runtime.wall_time());
}

}  // namespace gyre
