#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ring/ids.hpp"
#include "ring/token.hpp"

namespace gyre {

inline constexpr double kLeastWeight = 0.01;
inline constexpr double kMostWeight = 1000;
inline constexpr std::size_t kLongestName = 255;
inline constexpr std::size_t kMostDatacenters = 16;  // In one placement.

// Per datacenter. This many tokens fit between two keys.
inline constexpr std::uint32_t kMostReplicas = kKeyTokenStep;

// Where a node stands and how much it should hold.
struct Profile {
  std::string dc;
  std::string rack;
  std::string host;
  double weight = 1;
  GYRE_FIELDS(dc, rack, host, weight)

  bool operator==(const Profile&) const = default;
};

enum class MemberState : std::uint8_t { normal, joining, leaving };

// Why a node is a member no more.
enum class Parting : std::uint8_t { decommissioned, removed, replaced, aborted, lost };

struct Member {
  NodeId id;
  MemberNumber number{};
  Profile profile;
  MemberState state = MemberState::normal;
  Parting parting = Parting::decommissioned;  // If it is leaving.
  std::optional<double> next_weight;          // If the transition changes it.
  bool lost = false;                          // Declared dead for good. See declare_lost().
  GYRE_FIELDS(id, number, profile, state, parting, next_weight, lost)

  bool operator==(const Member&) const = default;
};

struct Removal {
  NodeId id;
  Parting parting = Parting::decommissioned;
  GYRE_FIELDS(id, parting)

  bool operator==(const Removal&) const = default;
};

struct VirtualNode {
  Token token;
  MemberNumber owner{};
  GYRE_FIELDS(token, owner)

  bool operator==(const VirtualNode&) const = default;
};

// One datacenter's part of a placement.
struct Layout {
  std::string dc;
  std::uint32_t replicas = 0;       // Wanted. With fewer nodes, every node holds a copy.
  std::vector<VirtualNode> tokens;  // Strictly ascending.
  GYRE_FIELDS(dc, replicas, tokens)

  bool operator==(const Layout&) const = default;
};

struct Placement {
  std::vector<Layout> current;
  std::vector<Layout> next;  // Where the data is going. Empty outside a joint epoch.
  GYRE_FIELDS(current, next)

  bool operator==(const Placement&) const = default;
};

struct Keyspace {
  std::string name;
  std::uint32_t db = 0;  // What clients pass to SELECT.
  Generation generation{};
  std::uint32_t placement = 0;  // Index into Ring::placements.
  GYRE_FIELDS(name, db, generation, placement)

  bool operator==(const Keyspace&) const = default;
};

// Who is in the cluster and who holds what. The members agree on exactly one ring per epoch.
struct Ring {
  ClusterId cluster;
  Epoch epoch = 0;
  bool joint = false;            // A transition is under way.
  std::vector<Member> members;   // Ascending by number.
  std::vector<Removal> removed;  // Never admitted again.
  MemberNumber next_number{1};
  std::vector<Placement> placements;
  std::vector<Keyspace> keyspaces;
  Epoch committed = 0;         // The last that a commit began.
  Epoch aborted = 0;           // The last that an operator's abort began.
  std::uint64_t begun_at = 0;  // When the transition was proposed, by the ballot clock.
  Epoch begun_in = 0;          // The transition's first epoch.
  GYRE_FIELDS(cluster, epoch, joint, members, removed, next_number, placements, keyspaces,
              committed, aborted, begun_at, begun_in)

  // What a handoff's work counts for. A flush begins an epoch, but no new stage of a transition.
  Epoch stage() const { return joint ? begun_in : epoch; }

  bool operator==(const Ring&) const = default;
};

// Null if there is none. `members` must be ascending by number.
const Member* find_member(std::span<const Member> members, MemberNumber number);
const Member* find_member(std::span<const Member> members, NodeId id);

// Why the ring has no place for that node, if it was removed or is lost.
std::optional<Parting> find_parting(const Ring& ring, NodeId id);

// Why `name` cannot name a `what` (such as "rack"), if so.
std::optional<std::string> name_flaw(std::string_view what, std::string_view name);
std::optional<std::string> weight_flaw(double weight);

// What is wrong with a profile or ring that came from outside this process, if anything.
// Everything else in ring/ assumes values that pass.
std::optional<std::string> find_flaw(const Profile& profile);
std::optional<std::string> find_flaw(const Ring& ring);

}  // namespace gyre
