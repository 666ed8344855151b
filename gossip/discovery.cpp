#include "gossip/discovery.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>

#include "gossip/node_table.hpp"

namespace gyre {
namespace {

// Long enough for several rounds of pings from a cluster that had a member at this address.
constexpr Duration kListenAlone = 1s;

// A seed that has not answered for this long is unreachable.
constexpr Duration kPatience = 2s;
constexpr Duration kWarningInterval = 15s;

constexpr std::size_t kMaxTextBytes = 1024;

}  // namespace

Discovery::Discovery(NodeState self, std::string cluster_name, std::vector<std::string> seeds,
                     DiscoveryHost& host)
    : self_(std::move(self)), cluster_name_(std::move(cluster_name)), host_(host) {
  if (seeds.empty()) seeds.push_back(self_.address);
  for (const std::string& seed : seeds) seeds_[seed].is_self = seed == self_.address;
}

void Discovery::tick(Instant now) {
  if (phase_ != Phase::searching) return;
  if (!started_at_) {
    started_at_ = now;
    next_warning_ = now + kPatience;
  }
  for (const auto& [text, seed] : seeds_) {
    if (!seed.is_self) host_.send({{}, text}, Greeting{text});
  }
  decide(now);
  if (phase_ == Phase::searching && now >= next_warning_) explain_wait(now);
}

void Discovery::receive(const Peer& from, DiscoveryMessage message, Instant now) {
  std::visit([&](auto& content) { handle(from, content, now); }, message);
  decide(now);
}

void Discovery::called_by(ClusterId cluster, const Peer& from, NodeId to, Instant now) {
  if (phase_ != Phase::searching || !cluster || !to) return;
  if (to == self_.id) {
    phase_ = Phase::finished;
    host_.join(cluster, from);
    return;
  }
  caller_ = from.address.substr(0, kMaxTextBytes);
  decide(now);
}

void Discovery::settle(ClusterId cluster) {
  phase_ = Phase::finished;
  cluster_ = cluster;
}

void Discovery::handle(const Peer& from, const Greeting& greeting, Instant /*now*/) {
  if (greeting.seed.size() > kMaxTextBytes) return;
  if (from.id == self_.id) {
    if (const auto seed = seeds_.find(greeting.seed); seed != seeds_.end()) {
      seed->second = {.is_self = true};
    }
    return;
  }
  host_.send(from,
             Introduction{greeting.seed, cluster_name_, cluster_, self_, candidacy(), founder()});
}

void Discovery::handle(const Peer& from, Introduction& introduction, Instant now) {
  const auto seed = seeds_.find(introduction.seed);
  if (phase_ != Phase::searching || seed == seeds_.end() || seed->second.is_self) return;
  if (from.id == self_.id || introduction.state.id != from.id || introduction.state.down ||
      !is_well_formed(introduction.state) || introduction.cluster_name.size() > kMaxTextBytes) {
    return;
  }
  if (!introduction.cluster) {
    seed->second = {.answer = std::move(introduction), .answered_at = now};
  } else if (introduction.cluster_name == cluster_name_) {
    phase_ = Phase::finished;
    host_.join(introduction.cluster, from);
  } else {
    fail(fmt::format(
        "seed {:?} belongs to the cluster named {:?}, but this node's cluster name is {:?}. Start "
        "it with that --cluster-name, or correct --seeds",
        seed->first, introduction.cluster_name, cluster_name_));
  }
}

void Discovery::decide(Instant now) {
  if (phase_ != Phase::searching) return;
  if (caller_ && is_alone()) {
    fail(fmt::format(
        "the node at {:?} has a cluster with a member at this address, but this data directory is "
        "empty, and a second cluster would split the data. Restore the directory, or add that "
        "address to --seeds to join as a new node, or stop that cluster to found a new one",
        *caller_));
    return;
  }
  if (founder() != self_.id) return;
  if (is_alone() && now - started_at_.value_or(now) < kListenAlone) return;
  for (const auto& [text, seed] : seeds_) {
    if (!seed.answer) continue;
    if (seed.answer->founder != self_.id || now - seed.answered_at >= kPatience) return;
  }
  phase_ = Phase::founding;
  host_.found(founders());
}

void Discovery::fail(const std::string& message) {
  phase_ = Phase::finished;
  host_.fail(message);
}

void Discovery::explain_wait(Instant now) {
  next_warning_ = now + kWarningInterval;
  std::vector<std::string> causes;
  for (const auto& [text, seed] : seeds_) {
    if (seed.is_self) continue;
    if (!seed.answer || now - seed.answered_at >= kPatience) {
      causes.push_back(
          fmt::format("seed {:?} does not answer. If a handshake failed above, give both nodes the "
                      "same --secrets. "
                      "Otherwise start it or correct --seeds, and check that its peer port (its "
                      "port + 10000) is reachable",
                      text));
    } else if (seed.answer->cluster_name != cluster_name_) {
      causes.push_back(
          fmt::format("seed {:?} has the cluster name {:?}, but this node has {:?}. Give both the "
                      "same --cluster-name, or correct --seeds",
                      text, seed.answer->cluster_name, cluster_name_));
    }
  }
  if (causes.empty() && caller_) {
    causes.push_back(fmt::format(
        "the node at {:?} has a cluster with a member at this address, but no seed is in it. Add "
        "that address to --seeds",
        *caller_));
  }
  if (causes.empty() && candidacy() == Candidacy::unwilling) {
    causes.emplace_back(
        "every seed answers, but none has a cluster yet. To found one, give all nodes the same "
        "--seeds: a seed must list itself too");
  }
  if (causes.empty()) {
    causes.emplace_back(
        "every seed answers, but they have not agreed on a founder. See their logs, and give all "
        "nodes the same --seeds");
  }
  for (const std::string& cause : causes) host_.warn("waiting for a cluster: " + cause);
}

bool Discovery::is_alone() const {
  return std::ranges::all_of(seeds_, [](const auto& seed) { return seed.second.is_self; });
}

Candidacy Discovery::candidacy() const {
  if (phase_ == Phase::founding) return Candidacy::willing;
  if (phase_ == Phase::finished || caller_) return Candidacy::unwilling;
  Candidacy candidacy = Candidacy::unwilling;
  for (const auto& [text, seed] : seeds_) {
    if (seed.is_self) return Candidacy::willing;
    if (!seed.answer) candidacy = Candidacy::undecided;  // It may yet turn out to be this node.
  }
  return candidacy;
}

NodeId Discovery::founder() const {
  if (phase_ == Phase::founding) return self_.id;
  if (phase_ == Phase::finished || caller_) return {};
  const NodeState* lowest = nullptr;
  for (const auto& [text, seed] : seeds_) {
    const NodeState* candidate = &self_;
    if (!seed.is_self) {
      const std::optional<Introduction>& answer = seed.answer;
      if (!answer || answer->cluster_name != cluster_name_) return {};
      if (answer->candidacy == Candidacy::unwilling) continue;
      if (answer->candidacy != Candidacy::willing) return {};
      candidate = &answer->state;
    }
    if (lowest == nullptr ||
        std::tie(candidate->address, candidate->id) < std::tie(lowest->address, lowest->id)) {
      lowest = candidate;
    }
  }
  return lowest == nullptr ? NodeId{} : lowest->id;
}

std::vector<NodeState> Discovery::founders() const {
  std::vector<NodeState> founders{self_};
  for (const auto& [text, seed] : seeds_) {
    if (!seed.answer) continue;
    const NodeState& state = seed.answer->state;
    if (std::ranges::count(founders, state.id, &NodeState::id) == 0) founders.push_back(state);
  }
  return founders;
}

}  // namespace gyre
