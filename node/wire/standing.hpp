#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>

#include "node/runtime/runtime.hpp"
#include "node/wire/messages.hpp"
#include "ring/topology.hpp"
#include "ring/transition.hpp"

namespace gyre {

// Who this node is and where it stands. One per thread, shared by the parts on it.
class Standing {
 public:
  explicit Standing(Runtime& runtime) : runtime_(runtime) {}

  NodeId id;
  std::uint32_t boot = 0;
  std::string address;
  unsigned shards = 1;
  unsigned shard = 0;  // That of this thread, if it has one.
  ClusterId cluster;
  std::shared_ptr<const Topology> topology;  // Adopted durably. Null before the first ring.
  MemberNumber number{};                     // Zero until it is a member.
  bool gains_wiped = false;                  // The ranges gained in this epoch may be served.

  Epoch epoch() const { return topology ? topology->epoch() : 0; }
  Epoch stage() const { return topology ? topology->ring().stage() : 0; }

  bool has_keyspace(std::uint32_t db) const {
    return topology ? topology->keyspace(db) != nullptr : db < kDefaultKeyspaces;
  }

  // The ballot clock counts microseconds, and jumps forward to any counter seen. So all nodes'
  // ballots follow one time, whatever their wall clocks say, and a fresh one is rarely outbid.
  std::uint64_t counter() const {
    return std::max(last_counter_, ticks(runtime_.lately()) + lead_);
  }

  void observe(std::uint64_t counter) {
    if (counter <= last_counter_) return;
    last_counter_ = counter;
    // With a stale time, each node would gain on the last, and the clock would run ever faster.
    const auto now = ticks(runtime_.now());
    if (counter > now + lead_) lead_ = counter - now;
  }

  Ballot fresh_ballot() {
    last_counter_ = counter() + 1;
    return {epoch(), last_counter_, number, boot};
  }

  RequestId fresh_request(std::uint32_t slot) {
    constexpr unsigned kBootShift = 44;
    return {slot, (std::uint64_t{boot} << kBootShift) + ++requests_, shard};
  }

  Strain strain() const { return runtime_.lately() < strain_until_ ? strain_ : std::nullopt; }

  void set_strain(Strain strain, Instant until) {
    strain_ = strain;
    strain_until_ = until;
  }

 private:
  std::uint64_t ticks(Instant now) const {
    return static_cast<std::uint64_t>(std::max(now - started_, Duration()).count());
  }

  Runtime& runtime_;
  Instant started_ = runtime_.now();
  std::uint64_t lead_ = 0;
  std::uint64_t last_counter_ = 0;
  std::uint64_t requests_ = 0;
  Strain strain_;
  Instant strain_until_ = Instant::min();
};

}  // namespace gyre
