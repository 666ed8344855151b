#include "tests/gossip/harness.hpp"

#include <algorithm>

namespace gyre::test {
namespace {

constexpr Duration kTrueTimeOffset = 500'000h;

// The envelope, ZeroMQ's framing and encryption, and the TCP and IP headers.
constexpr std::size_t kBytesPerFrame = 170;

// No less than MessagePack takes.
template <typename T>
std::size_t encoded_size(const T& value) {
  std::size_t size = 1;
  if constexpr (std::is_same_v<T, Ring>) {
    return 100 * value.members.size();
  } else if constexpr (requires { value.fields(); }) {
    std::apply([&](const auto&... field) { size += (encoded_size(field) + ...); }, value.fields());
  } else if constexpr (std::is_same_v<T, std::string>) {
    size += 2 + value.size();
  } else if constexpr (requires { value.begin(); }) {
    size += 2;
    for (const auto& item : value) size += encoded_size(item);
  } else {
    size += sizeof value;
  }
  return size;
}

void add_member(Ring& ring, const NodeState& state) {
  const auto number = static_cast<std::uint32_t>(ring.next_number);
  ring.members.push_back({state.id, ring.next_number, state.profile});
  ring.placements[0].current[0].tokens.push_back(
      {Token{std::uint64_t{number} << 40U}, ring.next_number});
  ring.next_number = MemberNumber{number + 1};
}

}  // namespace

void Timeline::after(Duration delay, std::function<void()> event) {
  events_.emplace(now_ + delay, std::move(event));
}

void Timeline::run_for(Duration time) {
  const Instant end = now_ + time;
  while (!events_.empty() && events_.begin()->first <= end) {
    const auto event = events_.extract(events_.begin());
    now_ = event.key();
    event.mapped()();
  }
  now_ = end;
}

bool Timeline::within(Duration limit, const std::function<bool()>& done) {
  const Instant end = now_ + limit;
  while (!done()) {
    if (now_ >= end) return false;
    run_for(limit / 50);
  }
  return true;
}

NodeState make_state(std::size_t index, Random& random) {
  const std::string host = "node" + std::to_string(index);
  return {.id = {random.next(), random.next()},
          .address = host + ":7379",
          .profile = {"dc1", "r1", host}};
}

Ring make_ring(const std::vector<NodeState>& members) {
  Ring ring{.cluster = kCluster, .epoch = 1, .keyspaces = {{"default", 0, Generation{1}, 0}}};
  ring.placements = {{.current = {{"dc1", 3}}}};
  for (const NodeState& state : members) add_member(ring, state);
  return ring;
}

Ring with(Ring ring, const NodeState& joiner) {
  add_member(ring, joiner);
  ++ring.epoch;
  return ring;
}

Ring without(Ring ring, NodeId id) {
  const auto member = std::ranges::find(ring.members, id, &Member::id);
  std::erase_if(ring.placements[0].current[0].tokens,
                [&](const VirtualNode& token) { return token.owner == member->number; });
  ring.members.erase(member);
  ring.removed.push_back({id});
  ++ring.epoch;
  return ring;
}

void GossipNode::start(const std::vector<NodeState>& remembered) {
  ++state.boot;
  gossiper = std::make_unique<Gossiper>(state, std::vector{cluster_[0].state.address}, remembered,
                                        *this, cluster_.random);
  if (topology) gossiper->set_ring(topology);
  tick(state.boot);
}

void GossipNode::adopt(Ring ring) {
  auto& shared = cluster_.topologies[ring.epoch];
  if (!shared) shared = std::make_shared<Topology>(std::move(ring));
  topology = shared;
  if (gossiper) gossiper->set_ring(topology);
}

void GossipNode::announce() {
  gossiper->announce(cluster_.now(), wall());
}

bool GossipNode::sees_down(const GossipNode& other) const {
  const NodeState* known = gossiper->find(other.state.id);
  return known != nullptr && known->down;
}

WallTime GossipNode::wall() const {
  return WallTime(cluster_.now().time_since_epoch() + kTrueTimeOffset + clock_error);
}

std::optional<Duration> GossipNode::time_error() const {
  const auto time = gossiper->cluster_time(cluster_.now());
  if (!time) return std::nullopt;
  return *time - (wall() - clock_error);
}

void GossipNode::send(const Peer& to, GossipMessage message) {
  const auto bytes = kBytesPerFrame + std::visit([](auto& m) { return encoded_size(m); }, message);
  sent_bytes += bytes;
  const auto found = cluster_.by_address.find(to.address);
  if (found == cluster_.by_address.end()) return;
  GossipNode& receiver = *found->second;
  if (to.id && to.id != receiver.state.id) return;
  if (cluster_.drops && cluster_.drops(*this, receiver, message)) return;
  if (cluster_.random.chance(cluster_.loss)) return;
  receiver.received_bytes += bytes;
  cluster_.after(cluster_.random.between(100us, cluster_.most_delay),
                 [this, &receiver, epoch = epoch(), message = std::move(message)]() mutable {
                   if (!receiver.is_running()) return;
                   const Peer from{state.id, state.address};
                   receiver.gossiper->note_epoch(from, epoch, cluster_.now());
                   receiver.gossiper->receive(from, std::move(message), cluster_.now(),
                                              receiver.wall());
                 });
}

void GossipNode::on_node_changed(const NodeState& changed) {
  const auto subject = cluster_.by_address.find(changed.address);
  if (changed.down && subject != cluster_.by_address.end() && subject->second->is_running()) {
    ++cluster_.verdicts_on_running_nodes;
  }
  if (on_change) on_change(changed);
}

void GossipNode::tick(std::uint32_t boot) {
  if (!gossiper || boot != state.boot) return;
  if (!frozen) gossiper->tick(cluster_.now(), wall());
  cluster_.after(GossipSettings{}.interval, [this, boot] { tick(boot); });
}

GossipCluster::GossipCluster(std::uint64_t seed, std::size_t members) : random(seed) {
  for (std::size_t i = 0; i < members; ++i) add_node();
  const Ring ring = make_ring(states());
  for (const auto& node : nodes) node->adopt(ring);
}

void GossipCluster::start_all() {
  std::vector<NodeState> remembered = states();
  // Knowing the coming boot spares a large cluster a storm of news.
  for (NodeState& state : remembered) ++state.boot;
  for (const auto& node : nodes) {
    after(random.between(0ms, 200ms), [&] { node->start(remembered); });
  }
  run_for(2s);
}

GossipNode& GossipCluster::add_node() {
  nodes.push_back(std::make_unique<GossipNode>(*this, make_state(nodes.size(), random)));
  by_address[nodes.back()->state.address] = nodes.back().get();
  return *nodes.back();
}

std::vector<NodeState> GossipCluster::states() const {
  std::vector<NodeState> states;
  states.reserve(nodes.size());
  for (const auto& node : nodes) states.push_back(node->state);
  return states;
}

bool GossipCluster::all_running(const std::function<bool(const GossipNode&)>& holds) const {
  return std::ranges::all_of(nodes,
                             [&](const auto& node) { return !node->is_running() || holds(*node); });
}

bool GossipCluster::has_converged() const {
  return all_running([&](const GossipNode& observer) {
    return all_running([&](const GossipNode& subject) {
      const NodeState* known = observer.gossiper->find(subject.state.id);
      return known != nullptr && *known == subject.gossiper->self();
    });
  });
}

}  // namespace gyre::test
