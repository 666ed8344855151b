#include "tests/faults/nemesis.hpp"

#include <fmt/format.h>

#include <array>
#include <csignal>
#include <thread>

namespace gyre {

struct Nemesis::Kind {
  std::string name;
  std::function<Group(Nemesis&)> choose;
  void (Nemesis::*inflict)(const Group&);
};

const std::vector<Nemesis::Kind>& Nemesis::kinds() {
  static const std::vector<Kind> kinds{
      {"kill a node", &Nemesis::one_node, &Nemesis::kill},
      {"kill a rack", &Nemesis::one_rack, &Nemesis::kill},
      {"kill all", [](Nemesis& self) { return self.testbed_.all(); }, &Nemesis::kill},
      {"freeze a node", &Nemesis::one_node, &Nemesis::freeze},
      {"freeze several", &Nemesis::some_nodes, &Nemesis::freeze},
      {"two-way partition", &Nemesis::some_nodes, &Nemesis::partition},
      {"one-way partition", &Nemesis::some_nodes, &Nemesis::partition_one_way},
      {"bridge partition", &Nemesis::one_node, &Nemesis::partition_but_for},
      {"packet loss", &Nemesis::some_nodes, &Nemesis::lose_packets},
      {"clock jump", &Nemesis::some_nodes, &Nemesis::jump_clocks}};
  return kinds;
}

void Nemesis::strike() {
  inflict_next();
  if (random_.chance(0.5)) {
    std::this_thread::sleep_for(random_.between(0ms, 500ms));
    inflict_next();
  }
  // Most end around the time that they are detected. Some outlast the commands' deadlines and,
  // by far, the grace of tombstones.
  std::this_thread::sleep_for(random_.chance(0.1)
                                  ? random_.between(3s, 5 * Testbed::kTombstoneGrace)
                                  : random_.between(100ms, 2500ms));
  recover();
  std::this_thread::sleep_for(random_.between(0ms, 1500ms));
}

void Nemesis::inflict_next() {
  if (deck_.empty()) {
    for (const Kind& kind : kinds()) deck_.push_back(&kind);
    random_.shuffle(deck_);
  }
  const Kind& kind = *deck_.back();
  deck_.pop_back();
  const Group nodes = kind.choose(*this);
  before_fault_();
  note(fmt::format("{}: {}", kind.name, fmt::join(nodes, " ")));
  ++counts_[kind.name];
  (this->*kind.inflict)(nodes);
}

void Nemesis::recover() {
  testbed_.require_no_exit();
  note("recover");
  if (!std::exchange(cuts_, {}).empty()) testbed_.network().set_cuts({});
  for (TestNode& node : testbed_.cluster().nodes()) {
    node.signal(SIGCONT);
    if (!node.is_running()) node.start();
  }
}

void Nemesis::note(const std::string& step) {
  log_ += fmt::format("{} {}\n", history_time(), step);
}

Group Nemesis::some_nodes() {
  Group nodes = testbed_.all();
  random_.shuffle(nodes);
  nodes.resize(1 + random_.below(nodes.size() - 1));
  return nodes;
}

Group Nemesis::one_node() {
  return {random_.below(testbed_.all().size())};
}

Group Nemesis::one_rack() {
  return testbed_.rack(random_.below(Testbed::kRacks));
}

void Nemesis::kill(const Group& nodes) {
  // All at once, as a power cut would.
  for (const std::size_t node : nodes) testbed_[node].signal(SIGKILL);
  for (const std::size_t node : nodes) testbed_[node].program().await_exit();
}

void Nemesis::freeze(const Group& nodes) {
  for (const std::size_t node : nodes) testbed_[node].signal(SIGSTOP);
}

void Nemesis::partition(const Group& side) {
  add_cuts(cuts_between(side, testbed_.all_but(side)));
}

void Nemesis::partition_one_way(const Group& side) {
  add_cuts(cuts_from(side, testbed_.all_but(side)));
}

// Two sides that reach the bridge but not each other.
void Nemesis::partition_but_for(const Group& bridge) {
  Group rest = testbed_.all_but(bridge);
  random_.shuffle(rest);
  const auto middle = rest.begin() + std::ssize(rest) / 2;
  note(fmt::format("one side: {}", fmt::join(rest.begin(), middle, " ")));
  add_cuts(cuts_between({rest.begin(), middle}, {middle, rest.end()}));
}

void Nemesis::lose_packets(const Group& side) {
  const auto percent = static_cast<unsigned>(5 + random_.below(46));
  note(fmt::format("{}% lost", percent));
  std::vector<Cut> cuts = cuts_between(side, testbed_.all_but(side));
  for (Cut& cut : cuts) cut.percent = percent;
  add_cuts(cuts);
}

void Nemesis::jump_clocks(const Group& nodes) {
  static constexpr std::array<std::chrono::seconds, 5> kOffsets{0s, 2s, 1min, 1h, 24h};
  for (const std::size_t node : nodes) {
    const auto size = random_.pick(kOffsets);
    const auto offset = random_.chance(0.5) ? size : -size;
    note(fmt::format("clock of {}: {:+} s", node, offset.count()));
    testbed_.set_clock(node, offset);
  }
}

void Nemesis::add_cuts(const std::vector<Cut>& cuts) {
  cuts_.insert(cuts_.end(), cuts.begin(), cuts.end());
  testbed_.network().set_cuts(cuts_);
}

}  // namespace gyre
