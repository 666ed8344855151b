#include "gossip/node_table.hpp"

#include <xxhash.h>

#include <algorithm>
#include <array>
#include <boost/endian/conversion.hpp>
#include <functional>
#include <limits>
#include <numeric>

namespace gyre {
namespace {

constexpr std::size_t kBuckets = 64;           // The bits of Digests::buckets.
constexpr std::size_t kMaxAddressBytes = 300;  // Room for any DNS name and a port.

std::size_t bucket_of(NodeId id) {
  return (id.high ^ id.low) % kBuckets;
}

bool covers(const Digests& digests, NodeId id) {
  return ((digests.buckets >> bucket_of(id)) & 1U) != 0;
}

std::uint64_t hash_of(const NodeState& state) {
  std::array<std::uint64_t, 5> words{state.id.high, state.id.low, state.boot, state.revision,
                                     state.down ? 1U : 0U};
  for (auto& word : words) boost::endian::native_to_little_inplace(word);
  return XXH3_64bits(words.data(), sizeof words);
}

}  // namespace

Version version_of(const NodeState& state) {
  return {state.boot, state.revision, state.down};
}

bool is_well_formed(const NodeState& state) {
  const auto visible = [](char c) { return c > ' ' && c <= '~'; };
  const bool refutable = state.revision < std::numeric_limits<std::uint32_t>::max();
  return state.id && refutable && !state.address.empty() &&
         state.address.size() <= kMaxAddressBytes && std::ranges::all_of(state.address, visible) &&
         state.transfer.permille <= 1000 && state.transfer.stall <= Stall::contended &&
         state.requests.size() <= kMostRequests && !find_flaw(state.profile);
}

NodeTable::NodeTable(NodeState self) : self_(self.id), hashes_(kBuckets) {
  store(std::move(self));
}

const NodeState* NodeTable::find(NodeId id) const {
  const auto found = nodes_.find(id);
  return found == nodes_.end() ? nullptr : &found->second;
}

bool NodeTable::is_member(NodeId id) const {
  return topology_ && topology_->member(id) != nullptr;
}

void NodeTable::set_ring(std::shared_ptr<const Topology> topology) {
  topology_ = std::move(topology);
  for (const auto& [id, parting] : topology_->ring().removed) {
    removed_.insert(id);
    if (id != self_) nodes_.erase(id);
  }
  std::erase_if(dead_strangers_, [this](const auto& stranger) {
    return removed_.contains(stranger.first) || is_member(stranger.first);
  });
  std::ranges::fill(hashes_, 0);
  for (const auto& [id, state] : nodes_) {
    toggle_hash(state);
    if (is_dead_stranger(id, state.down)) dead_strangers_.try_emplace(id, Instant::max());
  }
  picks_stale_ = true;
}

void NodeTable::set_self(NodeState state) {
  store(std::move(state));
}

bool NodeTable::merge(const NodeState& state) {
  if (state.id == self_ || !wants({state.id, version_of(state)}) || !is_well_formed(state)) {
    return false;
  }
  store(state);
  return true;
}

void NodeTable::forget_dead_strangers(Instant now, Duration after) {
  for (auto next = dead_strangers_.begin(); next != dead_strangers_.end();) {
    auto& [id, since] = *next;
    since = std::min(since, now);
    if (now - since < after) {
      ++next;
      continue;
    }
    nodes_.erase(id);
    picks_stale_ = true;
    next = dead_strangers_.erase(next);
  }
}

std::vector<NodeId> NodeTable::pick_live(std::size_t count, Random& random) {
  refresh_picks();
  std::vector<NodeId> picked;
  for (std::size_t i = 0; i < std::min(count, live_.size()); ++i) {
    std::swap(live_[i], live_[i + random.below(live_.size() - i)]);
    picked.push_back(live_[i]);
  }
  return picked;
}

const NodeState* NodeTable::pick_any(Random& random) {
  refresh_picks();
  if (nodes_.size() == 1) return nullptr;
  const std::size_t index = random.below(live_.size() + down_.size());
  return find(index < live_.size() ? live_[index] : down_[index - live_.size()]);
}

std::uint64_t NodeTable::summary() const {
  return std::accumulate(hashes_.begin(), hashes_.end(), std::uint64_t{0}, std::bit_xor{});
}

Digests NodeTable::digests_against(const BucketHashes& theirs) const {
  Digests ours;
  if (theirs.hashes.size() != kBuckets) return ours;
  for (std::size_t bucket = 0; bucket < kBuckets; ++bucket) {
    if (theirs.hashes[bucket] != hashes_[bucket]) ours.buckets |= std::uint64_t{1} << bucket;
  }
  for (const auto& [id, state] : nodes_) {
    if (covers(ours, id) && is_shared(id, state.down)) {
      ours.digests.push_back({id, version_of(state)});
    }
  }
  return ours;
}

Deltas NodeTable::deltas_against(const Digests& theirs) const {
  Deltas deltas;
  if (theirs.digests.size() > kMaxNodes) return deltas;
  std::map<NodeId, Version> versions;
  for (const Digest& digest : theirs.digests) {
    if (versions.emplace(digest.id, digest.version).second && wants(digest)) {
      deltas.wanted.push_back(digest.id);
    }
  }
  for (const auto& [id, state] : nodes_) {
    const auto known = versions.find(id);
    const bool lacking = known == versions.end() ? covers(theirs, id) && is_shared(id, state.down)
                                                 : known->second < version_of(state);
    if (lacking) deltas.states.push_back(state);
  }
  return deltas;
}

bool NodeTable::is_dead_stranger(NodeId id, bool down) const {
  return down && topology_ && !is_member(id);
}

bool NodeTable::is_shared(NodeId id, bool down) const {
  return !removed_.contains(id) && !is_dead_stranger(id, down);
}

bool NodeTable::wants(const Digest& digest) const {
  if (const NodeState* known = find(digest.id)) return version_of(*known) < digest.version;
  return is_shared(digest.id, digest.version.down) &&
         (nodes_.size() < kMaxNodes || is_member(digest.id));
}

void NodeTable::store(NodeState state) {
  const auto [slot, added] = nodes_.try_emplace(state.id);
  if (!added) toggle_hash(slot->second);
  toggle_hash(state);
  if (added || slot->second.down != state.down) picks_stale_ = true;
  if (is_dead_stranger(state.id, state.down)) {
    dead_strangers_.try_emplace(state.id, Instant::max());
  } else {
    dead_strangers_.erase(state.id);
  }
  slot->second = std::move(state);
}

void NodeTable::toggle_hash(const NodeState& state) {
  if (is_shared(state.id, state.down)) hashes_[bucket_of(state.id)] ^= hash_of(state);
}

void NodeTable::refresh_picks() {
  if (!std::exchange(picks_stale_, false)) return;
  live_.clear();
  down_.clear();
  for (const auto& [id, state] : nodes_) {
    if (id != self_) (state.down ? down_ : live_).push_back(id);
  }
}

}  // namespace gyre
