#include "tests/simulator/nemesis.hpp"

#include <array>
#include <stdexcept>

#include "tests/simulator/log.hpp"

namespace gyre {
namespace {

constexpr double kHealingShare = 0.2;
constexpr Duration kSlowestSync = 400ms;

}  // namespace

Nemesis::Nemesis(SimCluster& cluster) : cluster_(cluster), random_(cluster.scheduler().random()) {
  const auto fault = [this](auto inflict) { return std::bind_front(inflict, this); };
  const auto change = [this](auto act) { return std::bind_front(act, &operator_); };
  const std::array<Fault, 24> all{{
      {"loss", fault(&Nemesis::lose_frames), 0.5, 1},
      {"duplication", fault(&Nemesis::duplicate_frames), 0.5, 1},
      {"reordering", fault(&Nemesis::reorder_frames), 0.5, 1},
      {"late frames", fault(&Nemesis::delay_frames), 0.4, 2},
      {"one-way cut", fault(&Nemesis::cut_link), 0.5, 2},
      {"isolation", fault(&Nemesis::isolate), 0.5, 2},
      {"split", fault(&Nemesis::split), 0.5, 1},
      {"pause", fault(&Nemesis::pause), 0.5, 2},
      {"clock jump", fault(&Nemesis::jump_clock), 0.3, 2},
      {"power cut", fault(&Nemesis::cut_power), 0.5, 2},
      {"restart", fault(&Nemesis::restart), 0.6, 3},
      {"restart of all", fault(&Nemesis::restart_all), 0.4, 2},
      {"slow disk", fault(&Nemesis::slow_disk), 0.4, 1},
      {"failing disk", fault(&Nemesis::fail_disk), 0.4, 1},
      {"full disk", fault(&Nemesis::fill_disk), 0.3, 2},
      {"damage", fault(&Nemesis::damage), cluster.size() > 1 ? 0.4 : 0, 3},
      {"join", change(&Operator::join), 0.75, 3},
      {"leave", change(&Operator::leave), 0.75, 3},
      {"reweight", change(&Operator::reweight), 0.4, 2},
      {"abort", change(&Operator::abort), 0.4, 3},
      {"throttle", change(&Operator::throttle), 0.3, 1},
      {"removenode", change(&Operator::remove), 0.2, 1},
      {"replace", change(&Operator::replace), 0.2, 1},
      {"long absence", change(&Operator::mislay), 0.05, 1},
  }};
  while (faults_.empty()) {
    for (const Fault& one : all) {
      if (!random_.chance(one.share_of_runs)) continue;
      faults_.insert(faults_.end(), static_cast<std::size_t>(one.weight), one);
      if (std::string_view(one.name) == "damage") operator_.keep_two_members();
    }
  }
}

void Nemesis::strike() {
  if (random_.chance(kHealingShare)) return heal();
  const Fault& fault = random_.pick(faults_);
  const int node = any_node();
  sim_log(cluster_.scheduler(), "nemesis: {} (n{})", fault.name, node);
  ++counts_.faults;
  fault.inflict(node);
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
  return operator_.finish([this] {
    for (int node = 0; node < cluster_.size(); ++node) revive(node);
  });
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
    if (!operator_.is_gone(other) && !cluster_[other].losses().empty()) node = other;
  }
  if (operator_.is_gone(node)) return;
  const KeySpan span = any_span(cluster_[node].platter);
  sim_log(cluster_.scheduler(), "nemesis: n{} loses {:?} to {:?}", node, span.begin, span.end);
  cluster_[node].damage(span);
  ++counts_.damages;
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
  if (operator_.keeps_off(node)) return machine.thaw();
  if (const std::string& failure = machine.failure(); !failure.empty()) {
    if (failure.find(SimDisk::kFailure) == std::string::npos) throw std::runtime_error(failure);
    machine.cut_power();
    ++counts_.disk_failures;
  }
  machine.thaw();
  machine.start();
}

}  // namespace gyre
