#include "tests/simulator/convergence.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <stdexcept>

#include "node/replication/head.hpp"
#include "ring/topology.hpp"

namespace gyre {
namespace {

constexpr std::string_view kHintPrefix = "h/";

using Flaw = std::optional<std::string>;

std::optional<Ballot> version_at(const Platter& platter, const std::string& key) {
  const auto found = platter.find(key);
  if (found == platter.end()) return std::nullopt;
  return decode_record(std::string_view(found->second).substr(0, kRecordHeaderBytes))
      .value()
      .version;
}

std::string describe(const std::optional<Ballot>& version) {
  if (!version) return "nothing";
  return fmt::format("version {}.{}.{}.{}", version->epoch, version->counter,
                     static_cast<std::uint32_t>(version->node), version->boot);
}

class Inspection {
 public:
  Inspection(SimCluster& cluster, const Convergence& wanted) : wanted_(wanted) {
    for (int node = 0; node < cluster.size(); ++node) {
      Machine& machine = cluster[node];
      if (machine.powered()) machines_[machine.stored_member().value().number] = &machine;
    }
    topology_.emplace(machines_.begin()->second->stored_ring().value());
  }

  Flaw find_flaw() const {
    for (const auto& [number, machine] : machines_) {
      const std::string& address = machine->settings.address;
      if (!machine->failure().empty()) return address + " stopped: " + machine->failure();
      if (!machine->losses().empty()) return address + " has not mended a loss";
      for (auto entry = machine->platter.begin(); entry != machine->platter.end(); ++entry) {
        if (const auto flaw = entry_flaw(number, entry)) {
          return fmt::format("{} {}: {:?}", address, *flaw, entry->first);
        }
      }
    }
    return std::nullopt;
  }

 private:
  Flaw entry_flaw(MemberNumber holder, Platter::const_iterator entry) const {
    const auto& [key, value] = *entry;
    if (key.starts_with(kHintPrefix)) return "still has a hint";
    const auto partition = PartitionKey::of_record(key);
    if (!partition) return std::nullopt;
    const Route& route =
        topology_->route(*topology_->keyspace(partition->keyspace()), partition->token());
    if (!route.held_by(holder)) return "keeps a copy that it does not own";

    const Record record = decode_record(value).value();
    for (const MemberNumber replica : route.current) {
      const Machine& other = *machines_.at(replica);
      if (const auto theirs = version_at(other.platter, key); theirs != record.version) {
        return fmt::format("has {} where {} has {}", describe(record.version),
                           other.settings.address, describe(theirs));
      }
    }
    if (!wanted_.expired_text.empty() && value.find(wanted_.expired_text) != std::string::npos) {
      return "keeps an expired value";
    }
    if (key == partition->head_key()) {
      return head_flaw(machines_.at(holder)->platter, *partition, entry,
                       decode_head(record).value());
    }
    return wanted_.purged && !record.body ? Flaw("keeps a row's tombstone") : std::nullopt;
  }

  Flaw head_flaw(const Platter& platter, const PartitionKey& partition,
                 Platter::const_iterator entry, const Head& head) const {
    bool has_rows =
        entry != platter.begin() && PartitionKey::of_record(std::prev(entry)->first) == partition;
    for (const auto& change : head.changes) {
      const auto stored = version_at(platter, partition.row_key(change.name));
      const bool purged = !stored && !change.row.body;
      if (change.applied && !purged && stored < change.row.version) {
        return "claims to have applied a row that it lacks";
      }
      has_rows = has_rows || change.row.body;
    }
    const bool is_tombstone = !head.value && !has_rows;
    return wanted_.purged && is_tombstone ? Flaw("keeps a head's tombstone") : std::nullopt;
  }

  const Convergence& wanted_;
  std::map<MemberNumber, const Machine*> machines_;
  std::optional<Topology> topology_;
};

}  // namespace

std::optional<std::string> find_divergence(SimCluster& cluster, const Convergence& wanted) {
  return Inspection(cluster, wanted).find_flaw();
}

void await_convergence(SimCluster& cluster, const Convergence& wanted, Duration limit) {
  const Inspection inspection(cluster, wanted);
  const Duration end = cluster.scheduler().now() + limit;
  while (const auto flaw = inspection.find_flaw()) {
    if (cluster.scheduler().now() >= end) {
      throw std::runtime_error(fmt::format("after {} s of calm, {}", limit / 1s, *flaw));
    }
    cluster.run_for(250ms);
  }
}

}  // namespace gyre
