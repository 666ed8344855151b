#include "node/keyspaces/slot_plan.hpp"

#include <algorithm>
#include <cmath>
#include <deque>
#include <map>
#include <optional>

namespace gyre {
namespace {

// Adjacent slots with the same replicas.
struct SlotBlock {
  int size = 0;
  ReplicaSet replicas;                 // Ascending.
  std::map<MemberNumber, int> shares;  // For each replica that may come first.
};

bool stays(const Member& member) {
  return member.state == MemberState::normal && !member.lost;
}

// A slot that a token cuts in two goes by its middle.
std::vector<SlotBlock> blocks_of(const Topology& topology) {
  std::vector<SlotBlock> blocks;
  unsigned next_slot = 0;
  for (const Route& route : topology.routes(*topology.keyspace(0))) {
    const auto halves = static_cast<unsigned>(route.range.last.value >> (63 - kSlotBits));
    const unsigned end_slot = (halves + 1) / 2;
    if (end_slot == next_slot) continue;
    ReplicaSet replicas = route.current;
    std::ranges::sort(replicas);
    if (blocks.empty() || blocks.back().replicas != replicas) blocks.push_back({0, replicas});
    blocks.back().size += static_cast<int>(end_slot - next_slot);
    next_slot = end_slot;
  }
  for (SlotBlock& block : blocks) {
    for (const MemberNumber member : block.replicas) {
      if (stays(*topology.member(member))) block.shares[member] = 0;
    }
    if (block.shares.empty()) block.shares[block.replicas.front()] = 0;
  }
  return blocks;
}

// Deals the blocks out, whole where it can, and then evens the shares as a maximum flow does.
class SlotDealer {
 public:
  SlotDealer(const Ring& ring, std::vector<SlotBlock>& blocks) {
    double total = 0;
    for (const Member& member : ring.members) total += stays(member) ? member.profile.weight : 0;
    double sum = 0;
    int given = 0;
    for (const Member& member : ring.members) {
      if (!stays(member)) continue;
      sum += member.profile.weight;
      const auto so_far = static_cast<int>(std::lround(sum / total * kSlots));
      room_[member.number] = so_far - given;
      given = so_far;
    }
    for (SlotBlock& block : blocks) deal(block);
    for (const Member& member : ring.members) {
      while (room_[member.number] < 0 && relieve(member.number)) {
      }
    }
  }

 private:
  // How slots reach a member.
  struct Pass {
    MemberNumber from{};
    SlotBlock* block = nullptr;
  };

  void deal(SlotBlock& block) {
    if (!block.shares.contains(last_) || room_[last_] < block.size) {
      last_ = std::ranges::max_element(block.shares, {}, [&](const auto& share) {
                return room_[share.first];
              })->first;
    }
    block.shares[last_] = block.size;
    room_[last_] -= block.size;
    for (const auto& [member, share] : block.shares) blocks_with_[member].push_back(&block);
  }

  // Passes some of its slots along the shortest chain that ends in a member with room.
  bool relieve(MemberNumber burdened) {
    std::map<MemberNumber, Pass> reached{{burdened, {}}};
    for (std::deque<MemberNumber> queue{burdened}; !queue.empty(); queue.pop_front()) {
      const MemberNumber giver = queue.front();
      for (SlotBlock* block : blocks_with_[giver]) {
        if (block->shares[giver] == 0) continue;
        for (const auto& [taker, share] : block->shares) {
          if (!reached.try_emplace(taker, Pass{giver, block}).second) continue;
          if (room_[taker] > 0) return pass_on(reached, burdened, taker), true;
          queue.push_back(taker);
        }
      }
    }
    return false;
  }

  void pass_on(std::map<MemberNumber, Pass>& chain, MemberNumber first, MemberNumber last) {
    int slots = std::min(-room_[first], room_[last]);
    for (auto at = last; at != first; at = chain[at].from) {
      slots = std::min(slots, chain[at].block->shares[chain[at].from]);
    }
    for (auto at = last; at != first; at = chain[at].from) {
      chain[at].block->shares[chain[at].from] -= slots;
      chain[at].block->shares[at] += slots;
    }
    room_[first] += slots;
    room_[last] -= slots;
  }

  std::map<MemberNumber, int> room_;
  std::map<MemberNumber, std::vector<SlotBlock*>> blocks_with_;
  MemberNumber last_{};
};

// Each of the other replicas is second for a part of the slots.
void add_runs(std::vector<SlotRun>& runs, MemberNumber first, ReplicaSet others, int slots) {
  others.erase(std::ranges::find(others, first));
  for (int parts = std::max(static_cast<int>(others.size()), 1); slots > 0; --parts) {
    const int size = (slots + parts - 1) / parts;
    const unsigned begin = runs.empty() ? 0 : runs.back().last + 1;
    runs.push_back({begin, begin + static_cast<unsigned>(size) - 1, {first}});
    runs.back().servers.insert(runs.back().servers.end(), others.begin(), others.end());
    if (!others.empty()) std::rotate(others.begin(), others.begin() + 1, others.end());
    slots -= size;
  }
}

}  // namespace

std::vector<SlotRun> plan_slots(const Topology& topology) {
  auto blocks = blocks_of(topology);
  const SlotDealer dealer(topology.ring(), blocks);
  std::vector<SlotRun> runs;
  for (const SlotBlock& block : blocks) {
    for (const auto& [member, slots] : block.shares) add_runs(runs, member, block.replicas, slots);
  }
  return runs;
}

}  // namespace gyre
