#include "node/membership/flusher.hpp"

#include <algorithm>
#include <limits>
#include <set>
#include <utility>

namespace gyre {
namespace {

constexpr Duration kFlushTick = 50ms;
constexpr Duration kFlushTimeout = 4s;
constexpr Duration kTimeForVote = 1s;

// Each new epoch makes the driver start over, so flushes in a row would hold a ring change up.
constexpr Duration kRightOfWay = 500ms;

// A node that is up but lacks the ring would answer its next commands with TRYAGAIN.
constexpr Duration kWaitForAll = 250ms;

// Leaves epochs for ring changes, and generations for a flush of every keyspace.
constexpr std::uint32_t kLastForFlushes = std::numeric_limits<std::uint32_t>::max() - (1U << 24U);

// Generations only rise, so none is ever used twice.
std::uint32_t highest_generation(const Ring& ring) {
  return static_cast<std::uint32_t>(
      std::ranges::max_element(ring.keyspaces, {}, &Keyspace::generation)->generation);
}

}  // namespace

void Flusher::flush(std::optional<std::uint32_t> db, Callback<Outcome, std::string> done) {
  orders_.push_back({db, std::move(done), context_.runtime.now()});
  advance_soon();
  if (std::exchange(ticking_, true)) return;
  context_.runtime.after(kFlushTick, [this] {
    repeat(context_.runtime, kFlushTick, [this] {
      advance();
      vote_.repeat();
      spread(/*ask=*/true);
      ticking_ = !orders_.empty();
      return ticking_;
    });
  });
}

void Flusher::hear(NodeId node, Epoch epoch) {
  if (orders_.empty() || epoch <= adopted_[node]) return;
  adopted_[node] = epoch;
  advance_soon();
}

void Flusher::advance_soon() {
  if (std::exchange(advance_deferred_, true)) return;
  context_.runtime.defer([this] {
    advance_deferred_ = false;
    advance();
  });
}

void Flusher::advance() {
  const Epoch spreading = last_chosen_by_;
  for (Order& order : orders_) note_choice(order);
  if (last_chosen_by_ != spreading) spread(/*ask=*/false);
  orders_.remove_if([&](Order& order) { return try_end(order); });
  if (orders_.empty()) return adopted_.clear();

  const auto oldest = std::ranges::find(orders_, Epoch{0}, &Order::chosen_by);
  const Instant now = context_.runtime.now();
  if (oldest == orders_.end()) return;
  // A rival that tried in vain for long has earned a longer yield than a flush can wait.
  if (vote_.is_yielding() && now < oldest->placed + kFlushTimeout / 2) return;
  if (proposed_in_ == context_.standing.epoch() && now < propose_again_at_) return;
  if (now < oldest->placed + kRightOfWay && driver_.course().next_step() != Course::Step::none) {
    return;
  }
  propose();
}

void Flusher::note_choice(Order& order) {
  const Topology& topology = *context_.standing.topology;
  if (!order.offered_in || order.offered_in->epoch() == topology.epoch()) return;
  const auto before = std::exchange(order.offered_in, nullptr);
  for (const Keyspace& keyspace : before->ring().keyspaces) {
    if (order.db.value_or(keyspace.db) != keyspace.db) continue;
    if (topology.keyspace(keyspace.generation) != nullptr) return;
  }
  order.chosen_by = last_chosen_by_ = topology.epoch();
  order.chosen_at = context_.runtime.now();
}

bool Flusher::has_adopted(const Member& member, Epoch epoch) const {
  const auto heard = adopted_.find(member.id);
  return member.id == context_.standing.id || (heard != adopted_.end() && heard->second >= epoch);
}

bool Flusher::try_end(Order& order) {
  const Topology& topology = *context_.standing.topology;
  const Instant now = context_.runtime.now();
  const auto end = [&](Outcome outcome, const char* cause) {
    order.done(outcome, cause);
    return true;
  };
  if (order.chosen_by != 0) {
    std::set<NodeId> behind;
    bool awaited = false;
    for (const Member& member : topology.ring().members) {
      if (has_adopted(member, order.chosen_by)) continue;
      behind.insert(member.id);
      const NodeState* state = gossiper_.find(member.id);
      awaited = awaited || (state != nullptr && !state->down);
    }
    const auto is_fenced = [&](std::span<const Route> routes) {
      return std::ranges::all_of(routes, [&](const Route& route) {
        return has_majority(topology, route.current, behind);
      });
    };
    if ((!awaited || now >= order.chosen_at + kWaitForAll) &&
        std::ranges::all_of(topology.routes_by_placement(), is_fenced)) {
      return end(Outcome::done, "");
    }
  } else if (std::max(topology.epoch(), highest_generation(topology.ring())) > kLastForFlushes) {
    return end(Outcome::rejected, "this cluster has had as many flushes as it can count");
  }
  if (now < order.placed + kFlushTimeout) return false;
  if (order.chosen_by != 0) {
    return end(Outcome::unknown, "the flush is decided, but too few replicas have confirmed it");
  }
  if (order.proposed) {
    vote_.withdraw_flush();
    proposed_in_ = 0;
  }
  return end(order.offered_in ? Outcome::unknown : Outcome::not_applied,
             "no majority: a flush needs more than half of the cluster's nodes to answer in time");
}

// All orders that wait share one vote.
void Flusher::propose() {
  const auto topology = context_.standing.topology;
  Ring next = topology->ring();
  ++next.epoch;
  std::set<std::optional<std::uint32_t>> wanted;
  for (Order& order : orders_) {
    order.proposed = order.chosen_by == 0;
    if (order.proposed) wanted.insert(order.db);
  }
  std::uint32_t generation = highest_generation(next);
  for (Keyspace& keyspace : next.keyspaces) {
    if (wanted.contains(keyspace.db) || wanted.contains(std::nullopt)) {
      keyspace.generation = Generation{++generation};
    }
  }
  proposed_in_ = topology->epoch();
  propose_again_at_ =
      context_.runtime.now() + context_.runtime.random().between(kTimeForVote, 2 * kTimeForVote);
  vote_.propose_flush(std::move(next), [this, topology] {
    for (Order& order : orders_) {
      if (order.proposed) order.offered_in = topology;
    }
  });
}

// Gossip would do, but later. A node pings others when it adopts a ring, and one that has it
// answers the request: either frame tells its epoch.
void Flusher::spread(bool ask) {
  if (std::ranges::none_of(orders_, [](const Order& order) { return order.chosen_by != 0; }))
    return;
  const Ring& ring = context_.standing.topology->ring();
  const Message offer = GossipMessage(RingReply{ring});
  const Message question = GossipMessage(RingRequest{last_chosen_by_ - 1});
  for (const Member& member : ring.members) {
    if (has_adopted(member, last_chosen_by_)) continue;
    context_.messenger.send(member.id, ask ? question : offer);
  }
}

}  // namespace gyre
