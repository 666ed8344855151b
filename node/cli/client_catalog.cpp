#include "node/cli/client_catalog.hpp"

#include "node/cli/maintenance.hpp"

namespace gyre {
namespace {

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
  line.connect(
      line.add_keyspace(line.add_command(
          kInspectGroup, "status", "List the nodes with their state, load and share",
          "UN is up and normal, DN down, UJ joining, UL leaving. Owns is the share of all keys\n"
          "that a node holds a copy of, so with 3 replicas the column adds up to 300%.",
          "gyre status --node 127.0.0.1:7380")),
      show_status);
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

void add_decommission(CommandLine& line) {
  auto* command = line.add_command(
      kChangeGroup, "decommission", "Hand a node's data to the others and remove it",
      "The node named by --node leaves. It serves until its data is handed over, then exits.\n"
      "Interrupting this command does not stop the change.",
      "gyre decommission --node 127.0.0.1:7382 --dry-run");
  line.add_flag(command, "--dry-run", line.request().dry_run, "Print the plan and change nothing");
  line.add_flag(command, "-y,--yes", line.request().yes, "Do not ask for confirmation");
  line.add_flag(command, "--force", line.request().force,
                "Allow fewer replicas, or wait for a node that is down");
  line.add_flag(command, "--no-wait", line.request().no_wait,
                "Return as soon as the change has started");
  line.connect(command, decommission);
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
  add_decommission(line);
  add_maintenance_commands(line);
}

}  // namespace gyre
