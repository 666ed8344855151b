#include "node/cli/client_catalog.hpp"

#include <absl/strings/numbers.h>
#include <fmt/core.h>

#include <cmath>

#include "node/cli/maintenance.hpp"
#include "node/cli/node_settings.hpp"
#include "node/cli/ring_changes.hpp"
#include "node/cli/top_partitions.hpp"

namespace gyre {
namespace {

void check_stream_limit(const std::string& text) {
  double limit = 0;
  if (absl::SimpleAtod(text, &limit) && std::isfinite(limit) && limit >= 0) return;
  throw std::invalid_argument(
      fmt::format("'{}' is not a number of MiB/s, or 0 for no limit", text));
}

void add_data_commands(CommandLine& line) {
  auto* get =
      line.add_command(kDataGroup, "get", "Print a key's value",
                       "A file or pipe gets the exact bytes. On a terminal, control characters\n"
                       "are escaped. A missing key gives exit status 1.",
                       "gyre get photo > photo.jpg");
  auto* put = line.add_command(kDataGroup, "put", "Set a key's value",
                               "Put -- before a key or value that starts with a dash.",
                               "gyre put greeting hello\n  gyre put photo - < photo.jpg");
  auto* del = line.add_command(kDataGroup, "del", "Delete a key",
                               "Prints 1 if the key existed, else 0.", "gyre del greeting");
  for (auto* command : {get, put, del}) line.add_key(line.add_keyspace(command));
  line.add_argument(put, "VALUE", line.request().value,
                    "The value, or - to read it from standard input");
  line.connect(get, get_key);
  line.connect(put, put_key);
  line.connect(del, delete_key);
}

void add_inspection_commands(CommandLine& line) {
  auto* status = line.add_command(
      kInspectGroup, "status", "List the nodes with their state, load and share",
      "UN is up and normal, DN down, UJ joining, UL leaving, UM moving to another weight. Owns\n"
      "is the share of all keys that a node holds a copy of, so with 3 replicas the column adds\n"
      "up to 300%.",
      "gyre status --node 127.0.0.1:7380");
  line.add_flag(status, "--wait", line.request().wait,
                "First show progress until no ring change is left");
  line.connect(line.add_keyspace(status), show_status);
  line.connect(line.add_keyspace(line.add_command(
                   kInspectGroup, "ring", "List the tokens with their owners and replicas",
                   "A token's range runs from the token before it (excluded) to itself.",
                   "gyre ring --json")),
               show_ring);
  line.connect(line.add_command(kInspectGroup, "info", "Describe one node",
                                "Works before the node has joined a cluster, too.",
                                "gyre info --node 127.0.0.1:7380"),
               show_info);
  line.connect(
      line.add_command(kInspectGroup, "describecluster", "Describe the cluster and its keyspaces",
                       "Settled means that no ring change is running or waiting.",
                       "gyre describecluster"),
      show_cluster);
  line.connect(
      line.add_command(kInspectGroup, "gossipinfo", "Show what a node has heard of every node",
                       "A node's generation counts its starts; its revision, its changes since.",
                       "gyre gossipinfo --node 127.0.0.1:7380"),
      show_gossip);
  line.connect(line.add_key(line.add_keyspace(line.add_command(
                   kInspectGroup, "getendpoints", "List the nodes that hold a key",
                   "The key need not exist. Nodes about to gain it are marked as pending.",
                   "gyre getendpoints 'cart:{42}'"))),
               show_endpoints);
  line.connect(
      line.add_keyspace(
          line.add_command(kInspectGroup, "tablestats", "Count the keys in one node's store",
                           "Scans the store, which takes a while if it is large.",
                           "gyre tablestats --node 127.0.0.1:7380"),
          "all"),
      show_tablestats);
  line.connect(
      line.add_command(kInspectGroup, "netstats", "Show one node's handoff and repair work",
                       "Totals count from the start of the node's process.",
                       "gyre netstats --node 127.0.0.1:7380"),
      show_netstats);
}

// `force` says what --force allows, if the command has it.
CLI::App* add_change(CommandLine& line, CLI::App* command, CommandLine::ClientCommand action,
                     const char* force = nullptr) {
  ClientRequest& request = line.request();
  line.add_flag(command, "--dry-run", request.dry_run, "Print the plan and change nothing");
  line.add_flag(command, "-y,--yes", request.yes, "Do not ask for confirmation");
  if (force != nullptr) line.add_flag(command, "--force", request.force, force);
  line.add_flag(command, "--no-wait", request.no_wait, "Return as soon as the change has started");
  line.connect(command, action);
  return command;
}

void add_change_commands(CommandLine& line) {
  add_change(
      line,
      line.add_command(
          kChangeGroup, "decommission", "Hand a node's data to the others and remove it",
          "The node named by --node leaves. It serves until its data is handed over, then exits.\n"
          "Interrupting this command does not stop the change; `gyre abort` does.",
          "gyre decommission --node 127.0.0.1:7382 --dry-run"),
      decommission, "Allow fewer replicas, or wait for a node that is down");

  auto* remove = line.add_command(
      kChangeGroup, "removenode", "Remove dead nodes, and copy their share from the others",
      "A removed node can never come back. To give its share to a new node instead, start\n"
      "that with --replace ID.",
      "gyre removenode 3da4e8b2-1090-47fc-8bca-e635e6129ca6 --dry-run");
  line.add_arguments(add_change(line, remove, remove_nodes, "Allow fewer replicas"), "ID",
                     line.request().node_ids, "The Host ID in `gyre status` of each node",
                     parse_host_id);

  auto* weigh = line.add_command(
      kChangeGroup, "reweight", "Change a node's share of the data",
      "The node named by --node takes the new weight, and keeps it across restarts.",
      "gyre reweight 2 --node 127.0.0.1:7382 --dry-run");
  line.add_argument(add_change(line, weigh, reweight, "Wait for a node that is down"), "WEIGHT",
                    line.request().value, "Relative to the other nodes', from 0.01 to 1000",
                    parse_weight);

  add_change(
      line,
      line.add_command(kChangeGroup, "abort", "Cancel the running ring change, and all that wait",
                       "The previous ownership returns, with nothing lost. Nodes that were joining "
                       "delete their\n"
                       "data and stop.",
                       "gyre abort --dry-run"),
      abort_change);
  add_change(line,
             line.add_command(kChangeGroup, "recover",
                              "Go on after losing a majority for good; MAY LOSE DATA",
                              "Declares every node that is down lost, and goes on from what the "
                              "survivors hold. All of\n"
                              "those must be up. --dry-run says what may be lost.",
                              "gyre recover --dry-run"),
             recover, "Go ahead though the ring and every key have a majority");
}

void add_stream_limit_commands(CommandLine& line) {
  auto* set = line.add_command(
      kChangeGroup, "setstreamthroughput", "Limit how fast ring changes move data",
      "One setting for the whole cluster, at first 100. It holds for what each node sends and for\n"
      "what it receives, applies at once, and outlasts restarts. With any limit, ring changes "
      "also\n"
      "slow down while clients' latency is up.",
      "gyre setstreamthroughput 20");
  line.add_argument(set, "MIB_PER_S", line.request().value, "A number, or 0 for no limit",
                    check_stream_limit);
  line.connect(set, set_stream_limit);
  line.connect(
      line.add_command(kChangeGroup, "getstreamthroughput", "Print that limit",
                       "`gyre setstreamthroughput` changes it.", "gyre getstreamthroughput"),
      show_stream_limit);
}

void add_maintenance_commands(CommandLine& line) {
  auto* command =
      line.add_keyspace(line.add_command(kMaintainGroup, "repair",
                                         "Compare a node's data with its replicas', and mend it",
                                         "Nodes do this by themselves, so it needs no schedule. "
                                         "Interrupting this command does not\n"
                                         "stop the repair.",
                                         "gyre repair --node 127.0.0.1:7380"),
                        "all");
  line.add_flag(command, "--no-wait", line.request().no_wait, "Return as soon as it has started");
  line.add_flag(command, "--accept-loss", line.request().accept_loss,
                "Instead, give up on damaged data and serve what is left",
                {"--no-wait", "--keyspace"});
  line.add_flag(command, "-y,--yes", line.request().yes, "Do not ask for confirmation");
  line.connect(command, repair);
  line.connect(line.add_command(
                   kMaintainGroup, "compact", "Give back a node's unused disk space now",
                   "Rewrites the node's store, which may take minutes. The node serves meanwhile.",
                   "gyre compact --node 127.0.0.1:7380"),
               compact);
  line.connect(
      line.add_command(
          kMaintainGroup, "drain", "Stop a node once it has sent its replies",
          "Does what SIGTERM does, and returns when the process has ended. The node stays a\n"
          "member and keeps its data.",
          "gyre drain --node 127.0.0.1:7380"),
      drain);
}

}  // namespace

void add_client_commands(CommandLine& line) {
  add_data_commands(line);
  add_inspection_commands(line);
  add_top_partitions_command(line);
  add_change_commands(line);
  add_stream_limit_commands(line);
  add_maintenance_commands(line);
}

}  // namespace gyre
