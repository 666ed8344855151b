#include "node/cli/reports.hpp"

#include <absl/strings/ascii.h>
#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <map>
#include <vector>

#include "node/cli/console.hpp"
#include "node/cli/layout.hpp"
#include "node/cli/progress.hpp"

namespace gyre {
namespace {

std::string state_name(const Json& node) {
  std::string name = field(node, "state");
  name.front() = absl::ascii_toupper(static_cast<unsigned char>(name.front()));
  return name;
}

std::string up_or_down(const Json& node) {
  return node.at("up").get<bool>() ? "Up" : "Down";
}

// One table per datacenter, each under its heading and the legend.
std::string by_datacenter(const std::vector<Json>& items, std::string_view legend,
                          const Row& header, Row (*row_of)(const Json&)) {
  std::map<std::string, std::vector<Row>> tables;
  for (const auto& item : items) {
    auto& rows = tables[field(item, "dc")];
    if (rows.empty()) rows.push_back(header);
    rows.push_back(row_of(item));
  }
  std::string text;
  for (const auto& [dc, rows] : tables) {
    text += fmt::format("{}{}{}{}", text.empty() ? "" : "\n", heading("Datacenter: " + dc), legend,
                        table(rows));
  }
  return text;
}

Row status_row(const Json& node) {
  return {{up_or_down(node).front(), state_name(node).front()},
          field(node, "address"),
          size_text(node.at("load_bytes")),
          field(node, "tokens"),
          percent(node.at("owns")),
          field(node, "id"),
          field(node, "rack"),
          field(node, "weight") +
              (node.at("next_weight").is_null() ? "" : " -> " + field(node, "next_weight"))};
}

Row ring_row(const Json& token) {
  Row replicas;
  for (const auto& replica : token.at("replicas")) replicas.push_back(shown(replica));
  return {field(token, "address"), field(token, "rack"),
          up_or_down(token),       state_name(token),
          field(token, "token"),   fmt::format("{}", fmt::join(replicas, ", "))};
}

std::string notes_on_live_node(const Json& node) {
  std::string notes;
  if (node.at("unmendable").get<bool>()) {
    notes += fmt::format(
        "{0} has damaged keys, and too few other replicas are up and whole to mend them. Start "
        "any that are down. Failing that, `gyre repair --accept-loss --node {0}` serves what "
        "is left.\n",
        field(node, "address"));
  } else if (node.at("mending").get<bool>()) {
    notes += fmt::format("{} is mending damaged data from the other replicas.\n",
                         field(node, "address"));
  }
  if (node.at("disk_full").get<bool>()) {
    notes += fmt::format("{} has a full disk. Free some space there, or delete keys.\n",
                         field(node, "address"));
  }
  if (node.at("state") == "normal") return notes;
  return notes + fmt::format("{} is {}{}.\n", field(node, "address"), field(node, "state"),
                             node.at("state") == "joining"
                                 ? ": " + percent(node.at("progress")) + " done"
                                 : "");
}

std::string note_on_dead_node(const Json& node, const std::vector<Json>& nodes) {
  const std::string address = field(node, "address");
  if (node.at("lost").get<bool>()) return address + " was declared lost, and is being removed.\n";
  if (node.at("state") == "leaving") return address + " is down, and leaving.\n";
  if (node.at("state") == "joining") {
    return address +
           " went down while joining. Start it again soon, or the cluster goes on without it.\n";
  }
  const bool superseded = std::ranges::any_of(nodes, [&](const Json& other) {
    return other.at("up").get<bool>() && other.at("address") == node.at("address");
  });
  return fmt::format(
      "{0} {1}. If it is gone for good, start a new node with `--replace {2}`, or run `gyre "
      "removenode {2}`.\n",
      address, superseded ? "now runs a new node, and the old one is down" : "is down",
      field(node, "id"));
}

std::string stall_text(const Json& change) {
  if (change.is_null() || change.at("stall").get<std::string>().empty()) return "";
  return fmt::format("Stalled: {}\n", field(change, "stall"));
}

std::string change_text(const Json& change) {
  if (change.is_null()) return "none";
  return change.at("running").get<bool>() ? transfer_text(change) : "waiting to start";
}

bool most_members_are_up(const std::vector<Json>& nodes) {
  int margin = 0;
  for (const auto& node : nodes) {
    if (node.at("state") == "joining" || node.at("lost").get<bool>()) continue;
    margin += node.at("up").get<bool>() ? 1 : -1;
  }
  return margin > 0;
}

std::string status_notes(const Json& status, const std::vector<Json>& nodes) {
  // Without a majority, the remedies for one dead node do not work.
  const bool has_majority = most_members_are_up(nodes);
  std::string notes =
      has_majority ? ""
                   : "Half of the members or more are down, so the ring cannot change. Start them "
                     "or, if they are gone for good, see `gyre recover --dry-run`.\n";
  for (const auto& node : nodes) {
    if (node.at("up").get<bool>()) {
      notes += notes_on_live_node(node);
    } else if (has_majority) {
      notes += note_on_dead_node(node, nodes);
    }
  }
  if (const Json& change = status.at("change"); !change.is_null()) {
    notes += fmt::format("Ring change: {}. Stream limit: {}.\n{}", change_text(change),
                         limit_text(status.at("stream_limit_mib_per_s")), stall_text(change));
  }
  notes += warnings_text(status);
  const Json& replicas = status.at("replicas");
  if (replicas.at("actual") < replicas.at("wanted")) {
    notes += fmt::format("Note: each key has only {} of the {} replicas wanted. Add nodes.\n",
                         field(replicas, "actual"), field(replicas, "wanted"));
  }
  return notes.empty() ? "" : '\n' + notes;
}

}  // namespace

std::string status_text(const Json& status) {
  const auto nodes = by_address(status.at("nodes"));
  const Row header{"--",      "Address", "Load",  "Tokens", "Owns (effective)",
                   "Host ID", "Rack",    "Weight"};
  return by_datacenter(nodes, "Status=Up/Down\n|/ State=Normal/Leaving/Joining/Moving\n", header,
                       status_row) +
         status_notes(status, nodes);
}

std::string ring_text(const Json& ring) {
  return by_datacenter(ring.at("tokens").get<std::vector<Json>>(), "",
                       {"Address", "Rack", "Status", "State", "Token", "Replicas"}, ring_row);
}

std::string info_text(const Json& info) {
  const auto cache = fmt::format("size {}, capacity {}", size_text(info.at("cache_bytes")),
                                 size_text(info.at("cache_limit_bytes")));
  return lines({{"ID", field(info, "id")},
                {"Address", field(info, "address")},
                {"State", state_name(info)},
                {"Serving", field(info, "serving")},
                {"Load", size_text(info.at("load_bytes"))},
                {"Disk", field(info, "disk")},
                {"Damaged Spans", field(info, "damaged_spans")},
                {"Generation No", field(info, "boot")},
                {"Uptime (seconds)", field(info, "uptime_seconds")},
                {"Cluster Name", field(info, "cluster_name")},
                {"Cluster ID", field(info, "cluster_id")},
                {"Ring Epoch", field(info, "epoch")},
                {"Data Center", field(info, "dc")},
                {"Rack", field(info, "rack")},
                {"Host", field(info, "host")},
                {"Weight", field(info, "weight")},
                {"Cache", cache},
                {"Threads", field(info, "threads")},
                {"Version", field(info, "version")}},
               "", ": ", 17);
}

std::string cluster_text(const Json& cluster) {
  const Json& nodes = cluster.at("nodes");
  std::string text = "Cluster Information:\n" +
                     lines({{"Name", field(cluster, "name")},
                            {"ID", field(cluster, "id")},
                            {"Partitioner", field(cluster, "partitioner")},
                            {"Ring epoch", field(cluster, "epoch")},
                            {"Settled", field(cluster, "settled")}},
                           "\t", ": ") +
                     "\nStats for all nodes:\n" +
                     lines({{"Live", field(nodes, "up")},
                            {"Joining", field(nodes, "joining")},
                            {"Leaving", field(nodes, "leaving")},
                            {"Unreachable", field(nodes, "down")}},
                           "\t", ": ") +
                     "\nData Centers:\n";
  for (const auto& dc : cluster.at("datacenters")) {
    text += fmt::format("\t{} #Nodes: {} #Racks: {}\n", field(dc, "name"), field(dc, "nodes"),
                        field(dc, "racks"));
  }
  text += "\nKeyspaces:\n";
  for (const auto& keyspace : cluster.at("keyspaces")) {
    Row counts;
    for (const auto& count : keyspace.at("replicas").items()) {
      counts.push_back(printable(count.key()) + '=' + shown(count.value()));
    }
    text += fmt::format("\t{} -> db {}, {}, replicas {{{}}}\n", field(keyspace, "name"),
                        field(keyspace, "db"), field(keyspace, "mode"), fmt::join(counts, ", "));
  }
  return text;
}

std::string gossip_text(const Json& gossip) {
  std::string text;
  for (const auto& node : by_address(gossip.at("nodes"))) {
    text += fmt::format("/{}\n", field(node, "address")) +
            lines({{"generation", field(node, "boot")},
                   {"revision", field(node, "revision")},
                   {"STATUS", absl::AsciiStrToUpper(up_or_down(node))},
                   {"HOST_ID", field(node, "id")},
                   {"DC", field(node, "dc")},
                   {"RACK", field(node, "rack")},
                   {"HOST", field(node, "host")},
                   {"WEIGHT", field(node, "weight")},
                   {"LOAD", field(node, "load_bytes")},
                   {"LEAVING", field(node, "leaving")},
                   {"SYNCED_EPOCH", field(node, "synced_epoch")}},
                  "  ", ":");
  }
  return text;
}

std::string endpoints_text(const Json& endpoints) {
  std::string text;
  for (const auto& address : endpoints.at("replicas")) text += shown(address) + '\n';
  for (const auto& address : endpoints.at("pending")) text += shown(address) + " (pending)\n";
  return text;
}

std::string tablestats_text(const Json& stats) {
  return lines({{"Number of keys", field(stats, "keys")},
                {"Tombstones", field(stats, "tombstones")},
                {"Rows", field(stats, "rows")},
                {"Space used", size_text(stats.at("disk_bytes"))}},
               "", ": ");
}

std::string netstats_text(const Json& stats) {
  const Json& handoff = stats.at("handoff");
  // The cluster's stall names any node's, once gossip has carried it.
  const std::string stall = stall_text(stats.at("change"));
  return lines({{"Ring change", change_text(stats.at("change"))},
                {"This node's part", handoff.is_null() ? "none" : transfer_text(handoff)},
                {"Stream limit", limit_text(stats.at("stream_limit_mib_per_s"))},
                {"Received", size_text(stats.at("received_bytes"))},
                {"Sent", size_text(stats.at("sent_bytes"))},
                {"Hints", size_text(stats.at("hint_bytes"))},
                {"Hinted records", field(stats, "hinted_records")},
                {"Dropped hints", field(stats, "dropped_hints")},
                {"Repaired records", field(stats, "repaired_records")},
                {"Purged tombstones", field(stats, "purged_tombstones")},
                {"Expired keys", field(stats, "expired_keys")},
                {"Scanned", size_text(stats.at("scanned_bytes"))},
                {"Damaged spans", field(stats, "damaged_spans")}},
               "", ": ", 18) +
         (stall.empty() ? stall_text(handoff) : stall);
}

std::string repair_text(const Json& repair) {
  return fmt::format("{} compared, differing records: {}", size_text(repair.at("compared_bytes")),
                     field(repair, "differing_records"));
}

std::string compaction_text(const Json& compaction) {
  return fmt::format("Compacted from {} to {}.\n", size_text(compaction.at("bytes_before")),
                     size_text(compaction.at("bytes_after")));
}

std::string json_text(const Json& value) {
  return value.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + '\n';
}

}  // namespace gyre
