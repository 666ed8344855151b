#include "tests/simulator/operator.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

namespace gyre {
namespace {

constexpr int kMostMachines = 8;
constexpr Duration kTimeToSettle = 120s;

bool mentions(const std::string& text, std::string_view part) {
  return text.find(part) != std::string::npos;
}

}  // namespace

// Returns the new machine, still switched off, or -1.
int Operator::add_joiner() {
  std::vector<int> seeds;
  for (int node = 0; node < cluster_.size(); ++node) {
    if (!going_.contains(node) && is_member(node)) seeds.push_back(node);
  }
  if (seeds.empty() || cluster_.size() == kMostMachines) return -1;
  anchors_.insert(seeds.front());
  const int joiner = cluster_.add_machine();
  cluster_[joiner].settings.seeds.clear();
  for (const int seed : seeds) cluster_[joiner].settings.seeds.push_back(Machine::address_of(seed));
  return joiner;
}

void Operator::join(int /*node*/) {
  const int joiner = add_joiner();
  if (joiner < 0) return;
  cluster_[joiner].settings.description.weight = 1 + static_cast<double>(random_.below(2));
  cluster_[joiner].start();
}

// A joiner counts only once it has joined, since it may be aborted, or a leaver could go first.
bool Operator::may_go(int node) {
  int staying = 0;
  for (int other = 0; other < cluster_.size(); ++other) {
    staying += other != node && !going_.contains(other) && is_member(other) ? 1 : 0;
  }
  return staying >= least_members_ && !anchors_.contains(node) && going_.insert(node).second;
}

void Operator::leave(int node) {
  if (!may_go(node)) return;
  leavers_.insert(node);
  cluster_.begin(node, random_.chance(0.7) ? "GYRE.ADMIN decommission force"
                                           : "GYRE.ADMIN decommission start");
}

void Operator::reweight(int node) {
  cluster_.begin(node, fmt::format("GYRE.ADMIN reweight {} {}",
                                   random_.chance(0.5) ? "force" : "start", 1 + random_.below(4)));
}

void Operator::abort(int node) {
  cluster_.begin(node, "GYRE.ADMIN abort start");
}

void Operator::throttle(int node) {
  cluster_.begin(node, fmt::format("GYRE.ADMIN setstreamthroughput {}",
                                   0.25 * static_cast<double>(random_.below(3))));
}

void Operator::remove(int node) {
  const auto member = cluster_[node].stored_member();
  if (!member || away_.contains(node) || !may_go(node)) return;
  take_away(node, random_.between(3s, 5s));
  cluster_.scheduler().after(random_.between(2s, 3s), [this, id = member->id] {
    ask_any("GYRE.ADMIN removenode force " + to_string(id));
  });
}

void Operator::replace(int node) {
  const auto member = cluster_[node].stored_member();
  if (!member || away_.contains(node) || !may_go(node)) return;
  const int heir = add_joiner();
  if (heir < 0) return;
  take_away(node, random_.between(2500ms, 5s));
  cluster_[heir].settings.description = {.replaces = member->id};
  cluster_[heir].start();
}

void Operator::mislay(int node) {
  if (!away_.contains(node)) take_away(node, random_.between(15s, 30s));
}

void Operator::take_away(int node, Duration time) {
  away_.insert(node);
  cluster_[node].cut_power();
  cluster_.scheduler().after(time, [this, node] {
    away_.erase(node);
    if (!keeps_off(node)) cluster_[node].start();
  });
}

void Operator::ask_any(const std::string& request) {
  const auto nodes = cluster_.running();
  if (!nodes.empty()) cluster_.begin(random_.pick(nodes), request);
}

bool Operator::is_gone(int node) {
  const Machine& machine = cluster_[node];
  const std::string& failure = machine.failure();
  const bool was_to_replace = static_cast<bool>(machine.settings.description.replaces);
  return machine.departed() ||

         (was_to_replace && (mentions(failure, "to replace") || mentions(failure, "is up") ||
                             mentions(failure, "must have the same")));
}

bool Operator::is_member(int node) {
  const auto self = cluster_[node].stored_member();
  return self && self->state != MemberState::joining;
}

bool Operator::all_are_members() {
  const auto nodes = cluster_.running();
  return away_.empty() &&
         std::ranges::all_of(nodes,
                             [&](int node) {
                               const auto ring = cluster_[node].stored_ring();
                               return is_member(node) && !ring->joint &&
                                      ring->members.size() == nodes.size();
                             }) &&
         std::ranges::all_of(
             nodes, [&](int node) { return cluster_.admin(node, "status")["settled"] == true; });
}

int Operator::finish(const std::function<void()>& heal) {
  const Duration end = cluster_.scheduler().now() + kTimeToSettle;
  for (int round = 0;; ++round) {
    heal();
    // A request to leave may have been lost, refused or aborted, so it is repeated.
    std::erase_if(leavers_, [&](int node) { return is_gone(node); });
    if (round % 10 == 0) {
      ask_any("GYRE.ADMIN setstreamthroughput 100");
      for (const int node : leavers_) cluster_.begin(node, "GYRE.ADMIN decommission force");
    }
    if (leavers_.empty() && all_are_members()) return static_cast<int>(cluster_.running().size());
    if (cluster_.scheduler().now() > end) throw std::runtime_error("the ring never came to rest");
    cluster_.run_for(50ms);
  }
}

}  // namespace gyre
