#include "tests/simulator/nemesis.hpp"

#include <array>
#include <stdexcept>

#include "tests/simulator/log.hpp"

namespace gyre {
namespace {

constexpr int kMostMachines = 8;
constexpr double kHealingShare = 0.2;
constexpr Duration kSlowestSync = 400ms;

}  // namespace

Nemesis::Nemesis(SimCluster& cluster)
    : cluster_(cluster), random_(cluster.scheduler().random()), members_(cluster.size()) {
  const std::array<Fault, 18> all{{
      {"loss", &Nemesis::lose_frames, 0.5, 1},
      {"duplication", &Nemesis::duplicate_frames, 0.5, 1},
      {"reordering", &Nemesis::reorder_frames, 0.5, 1},
      {"late frames", &Nemesis::delay_frames, 0.4, 2},
      {"one-way cut", &Nemesis::cut_link, 0.5, 2},
      {"isolation", &Nemesis::isolate, 0.5, 2},
      {"split", &Nemesis::split, 0.5, 1},
      {"pause", &Nemesis::pause, 0.5, 2},
      {"clock jump", &Nemesis::jump_clock, 0.3, 2},
      {"power cut", &Nemesis::cut_power, 0.5, 2},
      {"restart", &Nemesis::restart, 0.6, 3},
      {"restart of all", &Nemesis::restart_all, 0.4, 2},
      {"slow disk", &Nemesis::slow_disk, 0.4, 1},
      {"failing disk", &Nemesis::fail_disk, 0.4, 1},
      {"full disk", &Nemesis::fill_disk, 0.3, 2},
      {"damage", &Nemesis::damage, members_ > 1 ? 0.4 : 0, 3},
      {"join", &Nemesis::join, 0.75, 3},
      {"leave", &Nemesis::leave, 0.75, 3},
  }};
  while (faults_.empty()) {
    for (const Fault& fault : all) {
      if (!random_.chance(fault.share_of_runs)) continue;
      faults_.insert(faults_.end(), static_cast<std::size_t>(fault.weight), fault);
      damaging_ = damaging_ || fault.inflict == &Nemesis::damage;
    }
  }
}

void Nemesis::strike() {
  if (random_.chance(kHealingShare)) return heal();
  const Fault& fault = random_.pick(faults_);
  const int node = any_node();
  sim_log(cluster_.scheduler(), "nemesis: {} (n{})", fault.name, node);
  ++counts_.faults;
  (this->*fault.inflict)(node);
}

void Nemesis::heal() {
  sim_log(cluster_.scheduler(), "nemesis: heal");
  cluster_.heal();
  for (int node = 0; node < cluster_.size(); ++node) {
    Machine& machine = cluster_[node];
    machine.room = Room::ample;
    revive(node);
    if (!machine.powered()) continue;
    machine.disk().failing = false;
    machine.disk().least_sync = SimDisk::kLeastSync;
    machine.disk().most_sync = machine.most_sync;
  }
}

int Nemesis::finish() {
  heal();
  // An append that has already failed stops its node only when it is reported.
  cluster_.run_for(kSlowestSync / 4);
  heal();
  // A request to leave whose reply was lost may or may not have been heard, so it is repeated.
  for (const int node : leavers_) {
    const auto departed = [&machine = cluster_[node]] { return machine.departed(); };
    for (int tries = 0; !departed(); ++tries) {
      if (tries == 200) throw std::runtime_error(fmt::format("node {} never left", node));
      cluster_.begin(node, "GYRE.ADMIN decommission force");
      cluster_.scheduler().run_until(departed, 500ms);
    }
    cluster_[node].cut_power();
  }
  return members_;
}

void Nemesis::lose_frames(int /*node*/) {
  cluster_.network().loss = 0.2 * random_.fraction();
}

void Nemesis::duplicate_frames(int /*node*/) {
  cluster_.network().duplication = 0.2 * random_.fraction();
}

void Nemesis::reorder_frames(int /*node*/) {
  cluster_.network().straggling = 0.2 * random_.fraction();
}

void Nemesis::delay_frames(int /*node*/) {
  cluster_.network().lateness = 0.2 * random_.fraction();
}

void Nemesis::cut_link(int node) {
  cluster_.network().cut(node, any_node());
}

void Nemesis::isolate(int node) {
  cluster_.isolate(node);
}

void Nemesis::split(int node) {
  std::vector<int> side{node};
  std::vector<int> rest;
  for (int other = 0; other < cluster_.size(); ++other) {
    if (other != node) (random_.chance(0.4) ? side : rest).push_back(other);
  }
  const bool both_ways = random_.chance(0.6);
  for (const int from : side) {
    for (const int to : rest) {
      cluster_.network().cut(from, to);
      if (both_ways) cluster_.network().cut(to, from);
    }
  }
}

void Nemesis::pause(int node) {
  Machine& machine = cluster_[node];
  machine.freeze();
  cluster_.scheduler().after(random_.between(1ms, 3s), [&machine] { machine.thaw(); });
}

void Nemesis::jump_clock(int node) {
  const Duration most = random_.chance(0.5) ? Duration(1h) : 3s;
  cluster_[node].clock_error = random_.between(-most, most);
  ++counts_.clock_jumps;
}

void Nemesis::cut_power(int node) {
  cluster_[node].cut_power();
}

void Nemesis::restart(int node) {
  cut_power(node);
  revive(node);
}

void Nemesis::restart_all(int /*node*/) {
  for (int each = 0; each < cluster_.size(); ++each) restart(each);
}

void Nemesis::slow_disk(int node) {
  if (!cluster_[node].powered()) return;
  SimDisk& disk = cluster_[node].disk();
  disk.most_sync = random_.between(10ms, kSlowestSync);
  disk.least_sync = disk.most_sync / 8;
}

void Nemesis::fail_disk(int node) {
  if (cluster_[node].powered()) cluster_[node].disk().failing = true;
}

void Nemesis::fill_disk(int node) {
  const bool everywhere = random_.chance(0.3);
  for (int each = 0; each < cluster_.size(); ++each) {
    if (each != node && !everywhere) continue;
    cluster_[each].room = random_.chance(0.5) ? Room::low : Room::none;
  }
}

// Damage can be survived only while the other replicas are whole.
void Nemesis::damage(int node) {
  for (int other = 0; other < cluster_.size(); ++other) {
    if (!cluster_[other].departed() && !cluster_[other].losses().empty()) node = other;
  }
  if (cluster_[node].departed()) return;
  const KeySpan span = any_span(cluster_[node].platter);
  sim_log(cluster_.scheduler(), "nemesis: n{} loses {:?} to {:?}", node, span.begin, span.end);
  cluster_[node].damage(span);
  ++counts_.damages;
}

void Nemesis::join(int /*node*/) {
  if (cluster_.size() == kMostMachines) return;
  Machine& machine = cluster_[cluster_.add_machine()];
  machine.settings.description.weight = 1 + static_cast<double>(random_.below(2));
  machine.settings.seeds.clear();
  for (int seed = 0; seed + 1 < cluster_.size(); ++seed) {
    if (!leavers_.contains(seed)) machine.settings.seeds.push_back(Machine::address_of(seed));
  }
  anchors_.insert(Machine::index_of(machine.settings.seeds.front()).value());
  machine.start();
  ++members_;
}

void Nemesis::leave(int node) {
  if (members_ == 1 || anchors_.contains(node) || !leavers_.insert(node).second) return;
  if (damaging_ && members_that_stay() < 2) {
    leavers_.erase(node);
    return;
  }
  --members_;
  cluster_.begin(node, "GYRE.ADMIN decommission force");
}

int Nemesis::any_node() {
  return static_cast<int>(random_.below(static_cast<unsigned>(cluster_.size())));
}

// Its ends may fall inside a partition, and need not be keys.
KeySpan Nemesis::any_span(const Platter& platter) {
  if (platter.empty() || random_.chance(0.3)) return {"", "\xFF"};
  const auto any_bound = [&] {
    const auto skipped = static_cast<std::ptrdiff_t>(random_.below(platter.size()));
    const std::string& key = std::next(platter.begin(), skipped)->first;
    return random_.chance(0.7) ? key : key.substr(0, 1 + random_.below(key.size()));
  };
  KeySpan span{any_bound(), any_bound()};
  if (span.end < span.begin) std::swap(span.begin, span.end);
  span.end += '\0';
  return span;
}

void Nemesis::revive(int node) {
  Machine& machine = cluster_[node];
  if (machine.departed()) return machine.thaw();
  if (const std::string& failure = machine.failure(); !failure.empty()) {
    if (failure.find(SimDisk::kFailure) == std::string::npos) throw std::runtime_error(failure);
    machine.cut_power();
    ++counts_.disk_failures;
  }
  machine.thaw();
  machine.start();
}

// A joiner counts only once it has joined, since a leaver could go first.
int Nemesis::members_that_stay() {
  int count = 0;
  for (int node = 0; node < cluster_.size(); ++node) {
    if (leavers_.contains(node)) continue;
    const auto self = cluster_[node].stored_member();
    if (self && self->state == MemberState::normal) ++count;
  }
  return count;
}

}  // namespace gyre
