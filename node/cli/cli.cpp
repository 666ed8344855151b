#include "node/cli/cli.hpp"

#include <fmt/core.h>
#include <CLI/CLI.hpp>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cerrno>

#include "node/cli/client_commands.hpp"
#include "node/cli/dev_cluster.hpp"
#include "node/cli/maintenance.hpp"
#include "node/cli/node_settings.hpp"
#include "node/cli/reports.hpp"
#include "node/version.hpp"

namespace gyre {
namespace {

constexpr int kDone = 0;
constexpr int kFailed = 1;
constexpr int kWrongUsage = 2;

constexpr auto kRunGroup = "Run nodes";
constexpr auto kDataGroup = "Read and write";
constexpr auto kInspectGroup = "Inspect";
constexpr auto kChangeGroup = "Change the ring";
constexpr auto kMaintainGroup = "Maintain";

using ClientCommand = void (*)(const ClientRequest&, const Console&);

std::string refuse_empty(const std::string& value) {
  return value.empty() ? "the value is empty" : "";
}

std::string refuse_bad_grace(const std::string& value) {
  try {
    parse_tombstone_grace(value);
    return "";
  } catch (const std::invalid_argument& error) {
    return error.what();
  }
}

// Declares every command, and holds the values that parsing fills in for the one that runs.
class CommandLine {
 public:
  CommandLine(const Console& console, const NodeRunner& run_node)
      : console_(console), run_node_(run_node) {
    app_.set_version_flag("--version", fmt::format("gyre {}", kVersion), "Print the version");
    app_.require_subcommand(0, 1);
    app_.get_formatter()->column_width(32);
    app_.footer(
        "`gyre COMMAND --help` explains a command. Exit status: 0 done, 1 failed, 2 wrong "
        "usage.\n\n"
        "Example:\n  gyre dev");
    add_node();
    add_dev();
    add_keygen();
    add_data_commands();
    add_inspection_commands();
    add_decommission();
    add_maintenance_commands();
  }

  void run(std::vector<std::string> arguments) {
    std::ranges::reverse(arguments);  // As CLI11 takes them.
    try {
      app_.parse(arguments);
    } catch (const CLI::Success& request) {
      app_.exit(request, console_.out, console_.err);
      return;
    } catch (const CLI::ParseError& error) {
      const auto chosen = app_.get_subcommands();
      std::string cause = error.what();
      // CLI11 lists these backwards.
      if (const auto extras = app_.remaining(true);
          dynamic_cast<const CLI::ExtrasError*>(&error) != nullptr && !extras.empty()) {
        const char* kind = extras.front().starts_with('-') ? "unknown option"
                           : chosen.empty()                ? "unknown command"
                                                           : "unexpected argument";
        cause = fmt::format("{} '{}'", kind, extras.front());
      }
      throw UsageError(fmt::format("{}. See `gyre {}--help`.", cause,
                                   chosen.empty() ? "" : chosen.front()->get_name() + ' '));
    }
    if (app_.get_subcommands().empty()) {
      console_.err << app_.help();
      throw UsageError("name a command.");
    }
  }

 private:
  CLI::App* add_command(const char* group, const char* name, const char* summary,
                        std::string_view details, std::string_view example) {
    return app_.add_subcommand(name, summary)
        ->group(group)
        ->footer(fmt::format("{}\n\nExample:\n  {}", details, example));
  }

  void add_node() {
    auto* command = add_command(
        kRunGroup, "node", "Run one node",
        "Each option is also a variable (--data-dir is GYRE_DATA_DIR) and a key in the --config\n"
        "file (data-dir). A flag beats a variable, and a variable beats the file. The first start\n"
        "fixes the cluster name, datacenter, rack, host name and weight.",
        "gyre node --data-dir data/a --listen 127.0.0.1:7379 --rack r1 \\\n"
        "            --seeds 127.0.0.1:7379,127.0.0.1:7380,127.0.0.1:7381");
    for (const auto& setting : node_settings()) {
      const std::string flag = "--" + setting.name;
      auto* option = setting.kind == Setting::Kind::flag
                         ? command->add_flag(flag, setting.help)
                         : command->add_option(flag, setting.help)->type_name(setting.placeholder);
      if (setting.kind == Setting::Kind::list) option->delimiter(',')->join();
    }
    command->add_option("--config", config_file_, "TOML file with any of the options above")
        ->type_name("FILE")
        ->envname("GYRE_CONFIG");
    command->callback([this, command] {
      std::map<std::string, std::string> flags;
      for (const auto& setting : node_settings()) {
        const auto* option = command->get_option("--" + setting.name);
        if (!option->empty()) flags[setting.name] = option->as<std::string>();
      }
      run_node_(resolve_node_options(flags, config_file_));
    });
  }

  void add_dev() {
    auto* command = add_command(
        kRunGroup, "dev", "Run a local cluster until Ctrl-C",
        "The nodes listen on 127.0.0.1 and take racks r1, r2 and r3 in turn. The data stays: the\n"
        "next run resumes the cluster, and grows it if --nodes is higher.",
        "gyre dev --nodes 6");
    command->add_option("--nodes", dev_.nodes, "How many (default: as before, or 3 at first)")
        ->type_name("N")
        ->check(CLI::Range(1U, kMostDevNodes).description(""));
    command->add_option("--data-dir", dev_.data_dir, "Holds the nodes' data (default ./gyre-data)")
        ->type_name("DIR")
        ->check(refuse_empty);
    command
        ->add_option("--port", dev_.port, "The first node's port; the rest follow (default 7379)")
        ->type_name("PORT")
        ->check(CLI::Range(1, 65535 - kPeerPortOffset).description(""));
    command
        ->add_option("--tombstone-grace", dev_.tombstone_grace, "As for `gyre node` (default 60s)")
        ->type_name("DURATION")
        ->check(refuse_bad_grace);
    command->callback([this] { run_dev_cluster(dev_, console_); });
  }

  void add_keygen() {
    auto* command = add_command(
        kRunGroup, "keygen", "Create the secrets that nodes need beyond loopback",
        "Writes the key pair that the nodes share and the clients' password, readable by you\n"
        "alone. Existing secrets are never replaced.",
        "gyre keygen secrets");
    command->add_option("DIR", secrets_, "Where to write them")
        ->type_name("")
        ->required()
        ->check(refuse_empty);
    add_json_flag(command);
    command->callback([this] {
      const std::string directory = secrets_.value_or("");
      create_secrets(directory);
      console_.out << (request_.json
                           ? json_text({{"directory", directory}})
                           : fmt::format(
                                 "Created secrets in {0}.\nCopy the directory to every node, "
                                 "and start each with --secrets DIR.\nClients use the "
                                 "password in {0}/password.\n",
                                 printable(directory)));
    });
  }

  void add_data_commands() {
    auto* get =
        add_command(kDataGroup, "get", "Print a key's value",
                    "A file or pipe gets the exact bytes. On a terminal, control characters\n"
                    "are escaped. A missing key gives exit status 1.",
                    "gyre get photo > photo.jpg");
    auto* put = add_command(kDataGroup, "put", "Set a key's value",
                            "Put -- before a key or value that starts with a dash.",
                            "gyre put greeting hello\n  gyre put photo - < photo.jpg");
    auto* del = add_command(kDataGroup, "del", "Delete a key",
                            "Prints 1 if the key existed, else 0.", "gyre del greeting");
    for (auto* command : {get, put, del}) add_key(add_keyspace(command));
    put->add_option("VALUE", request_.value, "The value, or - to read it from standard input")
        ->type_name("")
        ->required();
    connect(get, get_key);
    connect(put, put_key);
    connect(del, delete_key);
  }

  void add_inspection_commands() {
    connect(
        add_keyspace(add_command(
            kInspectGroup, "status", "List the nodes with their state, load and share",
            "UN is up and normal, DN down, UJ joining, UL leaving. Owns is the share of all keys\n"
            "that a node holds a copy of, so with 3 replicas the column adds up to 300%.",
            "gyre status --node 127.0.0.1:7380")),
        show_status);
    connect(add_keyspace(
                add_command(kInspectGroup, "ring", "List the tokens with their owners and replicas",
                            "A token's range runs from the token before it (excluded) to itself.",
                            "gyre ring --json")),
            show_ring);
    connect(add_command(kInspectGroup, "info", "Describe one node",
                        "Works before the node has joined a cluster, too.",
                        "gyre info --node 127.0.0.1:7380"),
            show_info);
    connect(add_command(kInspectGroup, "describecluster", "Describe the cluster and its keyspaces",
                        "Settled means that no ring change is running or waiting.",
                        "gyre describecluster"),
            show_cluster);
    connect(add_command(kInspectGroup, "gossipinfo", "Show what a node has heard of every node",
                        "A node's generation counts its starts; its revision, its changes since.",
                        "gyre gossipinfo --node 127.0.0.1:7380"),
            show_gossip);
    connect(add_key(add_keyspace(
                add_command(kInspectGroup, "getendpoints", "List the nodes that hold a key",
                            "The key need not exist. Nodes about to gain it are marked as pending.",
                            "gyre getendpoints 'cart:{42}'"))),
            show_endpoints);
    connect(
        add_keyspace(add_command(kInspectGroup, "tablestats", "Count the keys in one node's store",
                                 "Scans the store, which takes a while if it is large.",
                                 "gyre tablestats --node 127.0.0.1:7380"),
                     "all"),
        show_tablestats);
    connect(add_command(kInspectGroup, "netstats", "Show one node's handoff and repair work",
                        "Totals count from the start of the node's process.",
                        "gyre netstats --node 127.0.0.1:7380"),
            show_netstats);
  }

  void add_decommission() {
    auto* command = add_command(
        kChangeGroup, "decommission", "Hand a node's data to the others and remove it",
        "The node named by --node leaves. It serves until its data is handed over, then exits.\n"
        "Interrupting this command does not stop the change.",
        "gyre decommission --node 127.0.0.1:7382 --dry-run");
    command->add_flag("--dry-run", request_.dry_run, "Print the plan and change nothing");
    command->add_flag("-y,--yes", request_.yes, "Do not ask for confirmation");
    command->add_flag("--force", request_.force,
                      "Allow fewer replicas, or wait for a node that is down");
    command->add_flag("--no-wait", request_.no_wait, "Return as soon as the change has started");
    connect(command, decommission);
  }

  void add_maintenance_commands() {
    auto* command =
        add_keyspace(add_command(kMaintainGroup, "repair",
                                 "Compare a node's data with its replicas', and mend it",
                                 "Nodes do this by themselves, so it needs no schedule. "
                                 "Interrupting this command does not\n"
                                 "stop the repair.",
                                 "gyre repair --node 127.0.0.1:7380"),
                     "all");
    auto* no_wait =
        command->add_flag("--no-wait", request_.no_wait, "Return as soon as it has started");
    command
        ->add_flag("--accept-loss", request_.accept_loss,
                   "Instead, give up on damaged data and serve what is left")
        ->excludes(no_wait, "--keyspace");
    command->add_flag("-y,--yes", request_.yes, "Do not ask for confirmation");
    connect(command, repair);
    connect(
        add_command(kMaintainGroup, "compact", "Give back a node's unused disk space now",
                    "Rewrites the node's store, which may take minutes. The node serves meanwhile.",
                    "gyre compact --node 127.0.0.1:7380"),
        compact);
    connect(add_command(
                kMaintainGroup, "drain", "Stop a node once it has sent its replies",
                "Does what SIGTERM does, and returns when the process has ended. The node stays a\n"
                "member and keeps its data.",
                "gyre drain --node 127.0.0.1:7380"),
            drain);
  }

  CLI::App* add_key(CLI::App* command) {
    command->add_option("KEY", request_.key, "The key")->type_name("")->required();
    return command;
  }

  CLI::App* add_keyspace(CLI::App* command, std::string_view by_default = "0") {
    command
        ->add_option("--keyspace", request_.keyspace,
                     fmt::format("A keyspace's name or number (default {})", by_default))
        ->type_name("KEYSPACE");
    return command;
  }

  void add_json_flag(CLI::App* command) {
    command->add_flag("--json", request_.json, "Print JSON");
  }

  // Makes `command` one that talks to a node.
  void connect(CLI::App* command, ClientCommand action) {
    command->add_option("--node", node_, "The node to ask (default: GYRE_NODE, or 127.0.0.1:7379)")
        ->type_name("HOST:PORT");
    command->add_option("--secrets", secrets_, "Read the password from DIR, not GYRE_PASSWORD")
        ->type_name("DIR")
        ->check(refuse_empty);
    command->add_option("--timeout", timeout_seconds_, "Give up on a silent node (default 10)")
        ->type_name("SECONDS")
        ->check(CLI::Range(1, 86400).description(""));
    add_json_flag(command);
    command->callback([this, action] {
      request_.target = target();
      try {
        action(request_, console_);
      } catch (const Json::exception& error) {
        throw std::runtime_error(fmt::format(
            "cannot understand the answer of {}: {}. Use the gyre of the node's version.",
            request_.target.address.text(), error.what()));
      }
    });
  }

  // Not through CLI11's envname(), which fills in the commands that do not run, too: as they share
  // node_, the variable would beat the flag.
  Target target() const {
    Target target{.password = secrets_ ? load_password(*secrets_) : read_variable("GYRE_PASSWORD"),
                  .timeout = std::chrono::seconds(timeout_seconds_)};
    const auto node = node_ ? node_ : read_variable("GYRE_NODE");
    try {
      if (node) target.address = parse_address(*node);
    } catch (const std::invalid_argument& error) {
      throw UsageError(fmt::format("{}: {}", node_ ? "--node" : "GYRE_NODE", error.what()));
    }
    return target;
  }

  const Console& console_;
  const NodeRunner& run_node_;
  CLI::App app_{"Gyre: a leaderless, replicated store that speaks the Redis protocol.", "gyre"};

  std::optional<std::string> config_file_;
  DevOptions dev_;
  ClientRequest request_;
  std::optional<std::string> node_;
  std::optional<std::string> secrets_;
  std::int64_t timeout_seconds_ = request_.target.timeout.count();
};

int report(const Console& console, const std::exception& error, int status) {
  console.err << "gyre: " << printable(error.what()) << std::endl;
  return status;
}

}  // namespace

int run_cli(std::vector<std::string> arguments, const Console& console,
            const NodeRunner& run_node) {
  try {
    CommandLine(console, run_node).run(std::move(arguments));
    // A reader that has seen enough, such as `head`, is no failure.
    if (!console.out.flush() && errno != EPIPE) {
      throw std::system_error(errno, std::generic_category(), "cannot write the output");
    }
    return kDone;
  } catch (const UsageError& error) {
    return report(console, error, kWrongUsage);
  } catch (const std::exception& error) {
    return report(console, error, kFailed);
  }
}

}  // namespace gyre
