#include "tests/simulator/chaos.hpp"

#include <fmt/format.h>

#include <set>
#include <stdexcept>

#include "node/replication/head.hpp"
#include "ring/topology.hpp"
#include "storage/codec.hpp"
#include "tests/simulator/workload.hpp"

namespace gyre {
namespace {

constexpr int kMostMachines = 8;

class Nemesis {
 public:
  explicit Nemesis(SimCluster& cluster)
      : cluster_(cluster), random_(cluster.scheduler().random()), members_(cluster.size()) {}

  void strike() {
    const int node = any_node();
    Machine& machine = cluster_[node];
    switch (random_.below(13)) {
      case 0:
        return machine.cut_power();
      case 1:
      case 2:
        return revive(node, true);
      case 3:
        for (int each = 0; each < cluster_.size(); ++each) revive(each, true);
        return;
      case 4:
        return machine.freeze();
      case 5:
        return cluster_.isolate(node);
      case 6:
        return cluster_.network().cut(node, any_node());
      case 7:
        cluster_.network().loss = 0.15 * random_.fraction();
        cluster_.network().duplication = 0.1 * random_.fraction();
        cluster_.network().straggling = 0.1 * random_.fraction();
        return;
      case 8:
        machine.clock_error = random_.between(-1h, 1h);
        return;
      case 9:
        return join();
      case 10:
        return leave(node);
      default:
        return heal();
    }
  }

  void heal() {
    cluster_.heal();
    for (int node = 0; node < cluster_.size(); ++node) revive(node, false);
  }

  // A request to leave whose reply was lost may or may not have been heard, so it is repeated.
  int finish_changes() {
    for (const int node : leavers_) {
      for (int tries = 0; !cluster_[node].departed(); ++tries) {
        if (tries == 200) throw std::runtime_error(fmt::format("node {} never left", node));
        cluster_.begin(node, "GYRE.ADMIN decommission force");
        cluster_.run_for(500ms);
      }
      cluster_[node].cut_power();
    }
    return members_;
  }

 private:
  int any_node() { return static_cast<int>(random_.below(static_cast<unsigned>(cluster_.size()))); }

  void revive(int node, bool after_power_cut) {
    Machine& machine = cluster_[node];
    if (!machine.failure().empty()) throw std::runtime_error(machine.failure());
    if (after_power_cut) machine.cut_power();
    machine.thaw();
    if (!machine.departed()) machine.start();
  }

  void join() {
    if (cluster_.size() == kMostMachines) return;
    Machine& machine = cluster_[cluster_.add_machine()];
    machine.settings.description.weight = 1 + static_cast<double>(random_.below(2));
    machine.settings.seeds.clear();
    for (int seed = 0; seed + 1 < cluster_.size(); ++seed) {
      if (!leavers_.contains(seed)) machine.settings.seeds.push_back(Machine::address_of(seed));
    }
    anchors_.insert(std::stoi(machine.settings.seeds.front().substr(1)));
    machine.start();
    ++members_;
  }

  void leave(int node) {
    if (members_ == 1 || anchors_.contains(node) || !leavers_.insert(node).second) return;
    --members_;
    cluster_.begin(node, "GYRE.ADMIN decommission force");
  }

  SimCluster& cluster_;
  Random& random_;
  int members_;
  std::set<int> leavers_;
  std::set<int> anchors_;  // They stay, so that each joiner keeps a seed.
};

void check_platter(Machine& machine) {
  const auto note = [&](const char* key) {
    return std::string_view(machine.platter.at(key)).substr(1);
  };
  const Topology topology(codec::decode<Ring>(note("n/ring")).value());
  const Member* self = topology.member(codec::decode<Identity>(note("n/identity")).value().id);
  const auto require = [&](bool holds, const char* otherwise) {
    if (!holds) throw std::runtime_error(machine.settings.address + otherwise);
  };
  for (const auto& [key, value] : machine.platter) {
    const auto partition = PartitionKey::of_record(key);
    if (!partition) continue;
    const Route& route =
        topology.route(*topology.keyspace(partition->keyspace()), partition->token());
    require(route.held_by(self->number), " kept a copy that it does not own");
    if (key != partition->head_key()) continue;
    const Head head = decode_head(decode_record(value).value()).value();
    for (const auto& change : head.changes) {
      const auto row = machine.platter.find(partition->row_key(change.name));
      require(!change.applied || (row != machine.platter.end() &&
                                  decode_record(row->second).value().version >= change.row.version),
              " claims to have applied a row that it lacks");
    }
  }
}

void run(std::uint64_t seed, ChaosResult& result) {
  Random shape(seed);
  const auto up_to = [&](int most) { return 1 + static_cast<int>(shape.below(most)); };
  SimCluster cluster({.seed = seed,
                      .nodes = shape.chance(0.5) ? 3 : up_to(5),
                      .racks = up_to(4),
                      .cache_bytes = shape.chance(0.5) ? 1000U : 1U << 20U,
                      .segment_bytes = shape.chance(0.5) ? 2000U : 1U << 20U,
                      .most_page_entries = static_cast<std::size_t>(up_to(6))});
  Workload workload(cluster, {.clients = 2 + up_to(8),
                              .keys = up_to(shape.chance(0.5) ? 3 : 40),
                              .longest_pause = shape.between(5ms, 60ms)});
  Nemesis nemesis(cluster);
  const Duration longest_calm = shape.between(100ms, 800ms);
  for (const Duration end = cluster.scheduler().now() + 6s; cluster.scheduler().now() < end;) {
    cluster.run_for(shape.between(0ms, longest_calm));
    nemesis.strike();
  }
  nemesis.heal();
  cluster.run_for(1s);
  workload.stop();
  cluster.settle(nemesis.finish_changes());
  cluster.run_for(1s);

  for (int node = 0; node < cluster.size(); ++node) {
    if (!cluster[node].powered()) continue;
    if (!workload.read_everything(node))
      throw std::runtime_error("the healed cluster failed a read");
    check_platter(cluster[node]);
    result.epochs = cluster.admin(node, "status").at("epoch");
  }
  result.violation = find_violation(workload.history());
  result.replied = workload.count(Call::Status::replied);
  result.unknown = workload.count(Call::Status::unknown);
  result.events = cluster.scheduler().events();
}

}  // namespace

ChaosResult run_chaos(std::uint64_t seed) {
  ChaosResult result;
  try {
    run(seed, result);
  } catch (const std::runtime_error& error) {
    result.violation = error.what();
  }
  return result;
}

}  // namespace gyre
