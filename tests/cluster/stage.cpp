#include "tests/cluster/stage.hpp"

#include <algorithm>
#include <stdexcept>

#include "node/commands/keys.hpp"
#include "node/wire/frame.hpp"
#include "storage/codec.hpp"
#include "storage/notes.hpp"

namespace gyre {
namespace {

template <typename Note>
Note note_of(const Machine& machine, const char* key) {
  return codec::decode<Note>(std::string_view(machine.platter.at(key)).substr(1)).value();
}

std::vector<std::pair<std::string, Ballot>> versions_of(const Machine& machine) {
  std::vector<std::pair<std::string, Ballot>> versions;
  for (const auto& [key, value] : machine.platter) {
    if (PartitionKey::of_record(key))
      versions.emplace_back(key, decode_record(value).value().version);
  }
  return versions;
}

}  // namespace

std::string record_key_of(Machine& machine, std::string_view key) {
  const PartitionKey partition(note_of<Ring>(machine, "n/ring").keyspaces.front().generation,
                               partition_of(key));
  const auto row = key_row_name(key);
  return row.empty() ? std::string(partition.head_key()) : partition.row_key(row);
}

std::optional<Record> stored(Machine& machine, std::string_view key) {
  const auto found = machine.platter.find(record_key_of(machine, key));
  return found == machine.platter.end() ? std::nullopt : decode_record(found->second);
}

std::size_t stored_records(const Machine& machine) {
  return versions_of(machine).size();
}

std::string key_not_on(SimCluster& cluster, int node) {
  std::string key = "n";
  while (std::ranges::count(cluster.replicas(node, key), node) > 0) key += "n";
  return key;
}

bool is_whole(SimCluster& cluster, int node) {
  return cluster.admin(node, "info").at("damaged_spans") == 0;
}

bool converged(SimCluster& cluster) {
  const auto first = versions_of(cluster[0]);
  for (int node = 1; node < cluster.size(); ++node) {
    if (versions_of(cluster[node]) != first) return false;
  }
  return true;
}

bool eventually(SimCluster& cluster, Duration limit, const std::function<bool()>& holds) {
  for (const Duration end = cluster.scheduler().now() + limit; !holds(); cluster.run_for(50ms)) {
    if (cluster.scheduler().now() > end) return false;
  }
  return true;
}

void for_keys(SimCluster& cluster, int via, const std::string& command, const std::string& prefix,
              int count, const Words& arguments) {
  std::vector<Words> pipeline;
  for (int i = 0; i < count; ++i) {
    Words& words = pipeline.emplace_back(Words{command, prefix + std::to_string(i)});
    words.insert(words.end(), arguments.begin(), arguments.end());
  }
  for (const auto& reply : cluster.run_all(via, pipeline)) {
    if (reply.status != Call::Status::replied) throw std::runtime_error(reply.text.value_or(""));
  }
}

std::uint64_t netstat(SimCluster& cluster, const char* name) {
  std::uint64_t sum = 0;
  for (int node = 0; node < cluster.size(); ++node) {
    if (!cluster[node].powered() || cluster[node].frozen()) continue;
    sum += cluster.admin(node, "netstats").at(name).get<std::uint64_t>();
  }
  return sum;
}

void inject(SimCluster& cluster, int node, SyncRequest request) {
  Machine& machine = cluster[node];
  const auto ring = note_of<Ring>(machine, "n/ring");
  std::string frame;
  begin_frame(frame, {ring.cluster,
                      note_of<Identity>(machine, "n/identity").id,
                      machine.settings.address,
                      {},
                      ring.epoch});
  append_message(frame, SyncMessage(SyncCall{{}, ring.epoch, std::move(request)}));
  machine.deliver(std::move(frame));
  cluster.run_for(20ms);
}

void purge_now(SimCluster& cluster, std::string_view key, std::vector<int> nodes) {
  if (nodes.empty()) {
    for (int node = 0; node < cluster.size(); ++node) nodes.push_back(node);
  }
  Ballot ballot{note_of<Ring>(cluster[0], "n/ring").epoch};
  const auto tombstone = stored(cluster[nodes.front()], key).value();
  for (const int node : nodes) {
    if (stored(cluster[node], key) != tombstone) throw std::runtime_error("the replicas differ");
    ballot.counter =
        std::max(ballot.counter, note_of<PromiseCeiling>(cluster[node], "n/ceiling").counter);
  }
  for (const int node : nodes) {
    inject(cluster, node,
           Purge{ballot, {{record_key_of(cluster[node], key), {tombstone.version}}}});
  }
}

}  // namespace gyre
