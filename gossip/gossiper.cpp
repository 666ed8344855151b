#include "gossip/gossiper.hpp"

#include <algorithm>
#include <utility>

#include "ring/support/invariant.hpp"

namespace gyre {
namespace {

// Bound a round's pings when many successors in a row are silent, or down.
constexpr std::size_t kMaxWatchedSuccessors = 32;
constexpr std::size_t kMaxDownSuccessors = 8;

// How long the host gets to make a ring durable before it is fetched and offered again.
constexpr Duration kAdoptionTime = 500ms;

// A node stops for a twin, so one garbled message must not do.
constexpr int kClaimsOfTwin = 3;

// Load and progress change all the time, so they spread only by comparison.
bool is_news(const NodeState* before, NodeState after) {
  if (before == nullptr) return true;
  after.revision = before->revision;
  after.load_bytes = before->load_bytes;
  after.transfer = before->transfer;
  return after != *before;
}

}  // namespace

Gossiper::Gossiper(NodeState self, std::vector<std::string> seeds,
                   const std::vector<NodeState>& remembered, GossipHost& host, Random& random,
                   GossipSettings settings)
    : host_(host),
      random_(random),
      settings_(settings),
      seeds_(std::move(seeds)),
      table_(std::move(self)),
      detector_(settings),
      clock_(table_.self().id) {
  INVARIANT(!table_.self().down);
  std::erase(seeds_, table_.self().address);
  for (const NodeState& state : remembered) table_.merge(state);
}

void Gossiper::tick(Instant now, WallTime wall) {
  set_time(now, wall);
  asked_for_time_.clear();
  table_.forget_dead_strangers(now, settings_.forget_after);
  repeat_rumors();

  const bool first = !std::exchange(started_, true);
  if (first) {
    start_rumor(self().id);
    ping_members();
  }

  // One more target, at random, mixes the whole cluster; seeds reunite parts that lost touch.
  std::vector<NodeId> wanted = visit_successors();
  const std::size_t draw = random_.below(nodes().size() + seeds_.size());
  const NodeState* extra = table_.pick_any(random_);
  if (first || wanted.empty()) {
    ping_seeds();
  } else if (draw < seeds_.size()) {
    send(Peer{{}, seeds_[draw]}, make_ping(true));
    extra = nullptr;
  }
  if (extra != nullptr && extra->down) send(extra->id, make_ping(true));
  if (extra != nullptr && !extra->down) wanted.push_back(extra->id);
  watch(wanted, extra != nullptr ? extra->id : NodeId{});
  flush();
}

void Gossiper::receive(const Peer& from, GossipMessage message, Instant now, WallTime wall) {
  // A seed may be this node by another name.
  if (!from.id || from.id == self().id) return;
  set_time(now, wall);
  std::visit([&](auto& content) { handle(from, content); }, message);
  flush();
}

void Gossiper::note_epoch(const Peer& from, Epoch theirs, Instant now) {
  if (theirs <= epoch() || now < next_ring_request_) return;
  if (theirs <= offered_epoch_ && now < offer_expires_) return;
  next_ring_request_ =
      now + settings_.ring_retry + settings_.ring_retry_per_node * std::ssize(nodes());
  send(from, RingRequest{epoch()});
  flush();
}

void Gossiper::set_ring(std::shared_ptr<const Topology> topology) {
  INVARIANT(topology != nullptr);
  const bool first = epoch() == 0;
  std::set<NodeId> members;
  for (const Member& member : topology->ring().members) {
    if (!member.lost) members.insert(member.id);
  }
  for (const Removal& removal : topology->ring().removed) detector_.forget(removal.id);
  clock_.set_members(std::move(members));
  table_.set_ring(std::move(topology));
  if (first && started_) ping_members();
  flush();
}

void Gossiper::announce(Instant now, WallTime wall) {
  set_time(now, wall);
  ping_members();
  flush();
}

void Gossiper::update_self(const NodeState& state) {
  NodeState next = state;
  next.id = self().id;
  next.boot = self().boot;
  next.revision = self().revision;
  next.down = false;
  if (next == self()) return;
  if (is_news(&self(), next)) start_rumor(next.id);
  ++next.revision;
  table_.set_self(std::move(next));
  flush();
}

void Gossiper::handle(const Peer& from, const Ping& ping) {
  send(from, Pong{version_of(self()), ping.stamp, clock_.reading(), ping.on_behalf_of});
  compare_sender(from, ping.sender);
  if (ping.summary && *ping.summary != table_.summary()) send(from, table_.bucket_hashes());

  // Clients wait for the time, so ask a member that just started without waiting for a round.
  if (!clock_.time(now_) && table_.is_member(from.id) && asked_for_time_.insert(from.id).second) {
    send(from, make_ping(false));
  }
}

void Gossiper::handle(const Peer& from, const Pong& pong) {
  detector_.heard(from.id, now_);
  clock_.sample(from.id, pong.sender.boot, pong.clocks, Instant(Duration(pong.stamp)));
  compare_sender(from, pong.sender);
  if (pong.on_behalf_of) send(pong.on_behalf_of, ProbeSuccess{from.id});
}

void Gossiper::handle(const Peer& from, const ProbeRequest& request) {
  Ping ping = make_ping(false);
  ping.on_behalf_of = from.id;
  send(request.suspect, ping);
}

void Gossiper::handle(const Peer& /*from*/, const ProbeSuccess& success) {
  detector_.heard(success.suspect, now_);
}

void Gossiper::handle(const Peer& from, const BucketHashes& hashes) {
  if (now_ < next_comparison_) return;
  Digests digests = table_.digests_against(hashes);
  if (digests.buckets == 0) return;
  next_comparison_ = now_ + settings_.comparison_pause_per_node * std::ssize(nodes());
  send(from, std::move(digests));
}

void Gossiper::handle(const Peer& from, const Digests& digests) {
  Deltas deltas = table_.deltas_against(digests);
  if (!deltas.states.empty() || !deltas.wanted.empty()) send(from, std::move(deltas));
}

void Gossiper::handle(const Peer& from, const Deltas& deltas) {
  if (deltas.states.size() > kMaxNodes || deltas.wanted.size() > kMaxNodes) return;
  for (const NodeState& state : deltas.states) learn(state, false);
  Deltas answer{states_of(deltas.wanted)};
  if (!answer.states.empty()) send(from, std::move(answer));
}

void Gossiper::handle(const Peer& from, const Rumors& rumors) {
  if (rumors.states.size() > kMaxNodes) return;
  Deltas refutations;
  for (const NodeState& state : rumors.states) {
    learn(state, true);
    // A refutation is no news to those who missed the verdict, so it may not catch up by itself.
    const NodeState* known = find(state.id);
    if (state.down && known != nullptr && !known->down) refutations.states.push_back(*known);
  }
  if (!refutations.states.empty()) send(from, std::move(refutations));
}

void Gossiper::handle(const Peer& from, const RingRequest& request) {
  if (request.known < epoch()) send(from, RingReply{table_.topology()->ring()});
}

void Gossiper::handle(const Peer& /*from*/, RingReply& reply) {
  Ring& ring = reply.ring;
  if (ring.epoch <= epoch() || (ring.epoch <= offered_epoch_ && now_ < offer_expires_)) return;
  if (epoch() != 0 && ring.cluster != table_.topology()->ring().cluster) return;
  if (find_flaw(ring)) return;
  offered_epoch_ = ring.epoch;
  offer_expires_ = now_ + kAdoptionTime;
  next_ring_request_ = now_;
  effects_.emplace_back(std::move(ring));
}

// Returns the live successors to watch, and pings the down ones between them.
std::vector<NodeId> Gossiper::visit_successors() {
  std::vector<NodeId> live;
  std::size_t quota = settings_.watched;
  std::size_t down = 0;
  auto next = nodes().find(self().id);
  while (live.size() < std::min(quota, kMaxWatchedSuccessors)) {
    if (++next == nodes().end()) next = nodes().begin();
    const auto& [id, state] = *next;
    if (id == self().id) break;
    if (state.down) {
      if (++down <= kMaxDownSuccessors) send(id, make_ping(false));
      continue;
    }
    live.push_back(id);
    // If it is dead, so may be those it watches. Widening fast finds a whole run in one go.
    if (detector_.is_late(id)) quota += 2;
  }
  return live;
}

void Gossiper::watch(const std::vector<NodeId>& wanted, NodeId compare_with) {
  const FailureDetector::Findings findings = detector_.review(wanted, now_);
  for (const NodeId id : findings.dead) declare_down(id);
  for (const NodeId id : findings.watched) send(id, make_ping(id == compare_with));
  for (const NodeId suspect : findings.suspects) {
    for (const NodeId helper : table_.pick_live(settings_.fanout, random_)) {
      if (helper != suspect) send(helper, ProbeRequest{suspect});
    }
  }
}

void Gossiper::declare_down(NodeId id) {
  NodeState verdict = nodes().at(id);
  verdict.down = true;
  learn(verdict, true);
  send(id, Rumors{{verdict}});
}

void Gossiper::ping_seeds() {
  for (const std::string& seed : seeds_) send(Peer{{}, seed}, make_ping(true));
}

void Gossiper::ping_members() {
  std::vector<NodeId> members;
  for (const auto& [id, state] : nodes()) {
    if (id != self().id && (epoch() == 0 || table_.is_member(id))) members.push_back(id);
  }
  random_.shuffle(members);
  members.resize(std::min(members.size(), settings_.announce_to));
  for (const NodeId id : members) send(id, make_ping(false));
}

Ping Gossiper::make_ping(bool compare) const {
  Ping ping{.sender = version_of(self()), .stamp = now_.time_since_epoch().count()};
  if (compare && now_ >= next_comparison_) ping.summary = table_.summary();
  return ping;
}

// Fetches the sender's own state if it is newer, or shows the sender a verdict to refute.
void Gossiper::compare_sender(const Peer& from, Version version) {
  const NodeState* known = find(from.id);
  if (table_.wants({from.id, version})) {
    send(from, Deltas{.wanted = {from.id}});
  } else if (known != nullptr && version_of(*known) > version) {
    send(from, Deltas{.states = {*known}});
  }
}

void Gossiper::learn(const NodeState& state, bool rumored) {
  if (state.id == self().id) {
    refute(state);
    return;
  }
  if (!table_.wants({state.id, version_of(state)})) return;
  const NodeState* before = find(state.id);
  const bool flipped = before != nullptr && before->down != state.down;
  const bool restarted = before != nullptr && before->boot != state.boot;
  const bool news = is_news(before, state);
  if (!table_.merge(state)) return;

  if (flipped || restarted) detector_.forget(state.id);
  if (flipped || (rumored && news)) start_rumor(state.id);
  effects_.emplace_back(state.id);
}

void Gossiper::refute(const NodeState& claim) {
  if (claim.boot < self().boot || !is_well_formed(claim)) return;
  if (claim.boot > self().boot || claim.address != self().address) {
    const bool again = claim.boot == twin_.boot && claim.address == twin_.address;
    twin_claims_ = again ? twin_claims_ + 1 : 1;
    twin_ = claim;
    return;
  }
  if (version_of(claim) <= version_of(self())) return;
  NodeState next = self();
  next.revision = claim.revision + 1;
  table_.set_self(std::move(next));
  start_rumor(self().id);
}

std::optional<std::string> Gossiper::twin() const {
  return twin_claims_ >= kClaimsOfTwin ? std::optional(twin_.address) : std::nullopt;
}

void Gossiper::start_rumor(NodeId id) {
  rumors_[id] = settings_.rumor_rounds;
  untold_.insert(id);
}

void Gossiper::repeat_rumors() {
  for (auto& [id, rounds_left] : rumors_) {
    if (rounds_left-- > 0) untold_.insert(id);
  }
  std::erase_if(rumors_, [](const auto& rumor) { return rumor.second <= 0; });
}

void Gossiper::tell_rumors() {
  if (untold_.empty()) return;
  const Rumors rumors{states_of({untold_.begin(), untold_.end()})};
  untold_.clear();
  for (const NodeId id : table_.pick_live(settings_.fanout, random_)) send(id, rumors);
}

std::vector<NodeState> Gossiper::states_of(const std::vector<NodeId>& ids) const {
  std::vector<NodeState> states;
  for (const NodeId id : ids) {
    if (const NodeState* state = find(id)) states.push_back(*state);
  }
  return states;
}

Epoch Gossiper::epoch() const {
  return table_.topology() == nullptr ? 0 : table_.topology()->epoch();
}

void Gossiper::set_time(Instant now, WallTime wall) {
  now_ = now;
  clock_.observe_own(now, wall);
}

void Gossiper::send(const Peer& to, GossipMessage message) {
  effects_.emplace_back(Outgoing{to, std::move(message)});
}

void Gossiper::send(NodeId to, GossipMessage message) {
  const NodeState* state = find(to);
  if (state != nullptr && to != self().id) send(Peer{to, state->address}, std::move(message));
}

void Gossiper::flush() {
  tell_rumors();
  // What the host causes by calling back in joins the queue that is being drained.
  if (std::exchange(flushing_, true)) return;
  while (!effects_.empty()) {
    Effect effect = std::move(effects_.front());
    effects_.pop_front();
    if (auto* outgoing = std::get_if<Outgoing>(&effect)) {
      host_.send(outgoing->to, std::move(outgoing->message));
    } else if (auto* ring = std::get_if<Ring>(&effect)) {
      if (ring->epoch > epoch()) host_.on_newer_ring(std::move(*ring));
    } else if (const NodeState* changed = find(std::get<NodeId>(effect))) {
      host_.on_node_changed(NodeState(*changed));  // A copy, as set_ring() may drop the node.
    }
  }
  flushing_ = false;
}

}  // namespace gyre
