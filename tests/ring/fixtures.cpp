#include "tests/ring/fixtures.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "ring/planner/planner.hpp"

namespace gyre {
namespace {

// The thresholds hold for three replicas; docs/placement.md explains them.
bool is_tight(const PlannedCluster::State& state) {
  const Shares fair = fair_shares(state.layout, state.members);
  std::map<std::string, double> racks;
  std::map<std::string, double> hosts;
  std::map<std::string, double> nodes;
  for (const Member& member : state.members) {
    const double share = fair.at(member.number);
    racks[member.profile.rack] += share;
    hosts[member.profile.rack + "/" + member.profile.host] += share;
    nodes[to_string(member.id)] = share;
  }
  for (const auto* level : {&racks, &hosts, &nodes}) {
    if (level->size() == state.layout.replicas) return false;  // Each keeps its one copy to itself.
    const bool few = level->size() < state.layout.replicas;
    for (const auto& [name, share] : *level) {
      if (few ? share < 1.38 : share > 0.8) return true;
    }
  }
  return false;
}

}  // namespace

std::vector<Member> members_of(const std::vector<Profile>& profiles) {
  std::vector<Member> members;
  for (const Profile& profile : profiles) {
    const auto number = static_cast<std::uint32_t>(members.size() + 1);
    members.push_back({node_id(number), MemberNumber{number}, profile});
  }
  return members;
}

Ring ring_of(const std::vector<Profile>& profiles) {
  std::vector<Candidate> founders;
  for (const Member& member : members_of(profiles)) founders.push_back({member.id, member.profile});
  return found_ring({7, 7}, founders);
}

ReplicaSet naive_walk(const Layout& layout, std::span<const Member> members, Token from) {
  std::size_t start = 0;
  while (start < layout.tokens.size() && layout.tokens[start].token < from) ++start;

  ReplicaSet chosen;
  std::set<std::string> racks;
  std::set<std::pair<std::string, std::string>> hosts;
  enum Lap { new_racks, new_hosts, anyone };
  for (const Lap lap : {new_racks, new_hosts, anyone}) {
    for (std::size_t i = 0; i < layout.tokens.size() && chosen.size() < layout.replicas; ++i) {
      const MemberNumber owner = layout.tokens[(start + i) % layout.tokens.size()].owner;
      const Profile& profile = std::ranges::find(members, owner, &Member::number)->profile;
      if (contains(chosen, owner)) continue;
      if (lap == new_racks && racks.contains(profile.rack)) continue;
      if (lap == new_hosts && hosts.contains({profile.rack, profile.host})) continue;
      chosen.push_back(owner);
      racks.insert(profile.rack);
      hosts.insert({profile.rack, profile.host});
    }
  }
  return chosen;
}

Profile Shape::profile(std::uint32_t nth, Random& random) const {
  const std::uint64_t host = hosts_per_rack == 0 ? random.next() : random.below(hosts_per_rack);
  return in_rack(fmt::format("r{}", nth % racks), random.pick(weights), fmt::format("h{}", host));
}

std::string Shape::describe() const {
  return fmt::format("{} replicas, {} racks, {} hosts per rack, weights {}", replicas, racks,
                     hosts_per_rack, weights);
}

PlannedCluster::PlannedCluster(Shape shape, std::uint32_t nodes, std::uint64_t seed)
    : shape_(std::move(shape)), random_(seed), now_{{"dc", shape_.replicas, {}}, {}} {
  for (std::uint32_t nth = 0; nth < nodes; ++nth) add(nth);
  plan();
}

void PlannedCluster::add(std::uint32_t nth) {
  ++made_;
  pending_.push_back({node_id(made_), MemberNumber{made_}, shape_.profile(nth, random_)});
}

void PlannedCluster::join() {
  add(static_cast<std::uint32_t>(random_.below(shape_.racks)));
}

void PlannedCluster::leave() {
  pending_.erase(pending_.begin() + static_cast<std::ptrdiff_t>(random_.below(pending_.size())));
}

void PlannedCluster::reweight() {
  double& weight = random_.pick(pending_).profile.weight;
  if (random_.chance(0.3)) {
    // Slight changes are the hard ones: they allow hardly any movement.
    weight = std::clamp(weight * (0.97 + 0.06 * random_.fraction()), kLeastWeight, kMostWeight);
  } else {
    weight = random_.pick(shape_.weights);
  }
}

PlannedCluster::Kind PlannedCluster::change_at_random(std::size_t usual_size, Random& random) {
  if (random.chance(0.3)) {
    reweight();
    return Kind::reweight;
  }
  if (size() < usual_size * 3 / 4 + 1 + random.below(usual_size / 2 + 1)) {
    join();
    return Kind::join;
  }
  leave();
  return Kind::leave;
}

void PlannedCluster::plan() {
  before_ = std::move(now_);
  now_ = {plan_layout(before_.layout, before_.members, pending_), pending_};
}

Balance PlannedCluster::balance() const {
  return measure_balance(now_.layout, now_.members);
}

Movement PlannedCluster::movement() const {
  return measure_movement(before_.layout, before_.members, now_.layout, now_.members);
}

double PlannedCluster::tokens_per_node() const {
  return static_cast<double>(now_.layout.tokens.size()) / static_cast<double>(now_.members.size());
}

bool PlannedCluster::tight() const {
  return is_tight(before_) || is_tight(now_);
}

bool PlannedCluster::two_way() const {
  std::map<MemberNumber, double> added;
  for (const Member& member : now_.members) added[member.number] += member.profile.weight;
  for (const Member& member : before_.members) added[member.number] -= member.profile.weight;
  return std::ranges::any_of(added, [](const auto& node) { return node.second > 0; }) &&
         std::ranges::any_of(added, [](const auto& node) { return node.second < 0; });
}

}  // namespace gyre
