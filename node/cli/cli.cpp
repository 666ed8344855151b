#include "node/cli/cli.hpp"

#include <fmt/core.h>
#include <CLI/CLI.hpp>
#include <nlohmann/json.hpp>

#include <cerrno>

#include "node/cli/client_catalog.hpp"
#include "node/cli/command_line.hpp"
#include "node/cli/dev_cluster.hpp"
#include "node/cli/join_preview.hpp"
#include "node/cli/node_settings.hpp"
#include "node/cli/reports.hpp"
#include "node/cli/simulate.hpp"

namespace gyre {
namespace {

constexpr int kDone = 0;
constexpr int kFailed = 1;
constexpr int kWrongUsage = 2;

void add_node(CommandLine& line, const NodeRunner& run_node) {
  const auto config_file = std::make_shared<std::optional<std::string>>();
  auto* command = line.add_command(
      kRunGroup, "node", "Run one node",
      "Each option is also a variable (--data-dir is GYRE_DATA_DIR) and a key in the --config\n"
      "file (data-dir). A flag beats a variable, and a variable beats the file. The first start\n"
      "fixes the cluster name, datacenter, rack and host name; `gyre reweight` changes the weight.",
      "gyre node --data-dir data/a --listen 127.0.0.1:7379 --rack r1 \\\n"
      "            --seeds 127.0.0.1:7379,127.0.0.1:7380,127.0.0.1:7381");
  for (const auto& setting : node_settings()) {
    const std::string flag = "--" + setting.name;
    auto* option = setting.kind == Setting::Kind::flag
                       ? command->add_flag(flag, setting.help)
                       : command->add_option(flag, setting.help)->type_name(setting.placeholder);
    if (setting.kind == Setting::Kind::list) option->delimiter(',')->join();
  }
  command->add_option("--config", *config_file, "TOML file with any of the options above")
      ->type_name("FILE")
      ->envname("GYRE_CONFIG");
  auto* dry_run = command->add_flag("--dry-run", line.request().dry_run,
                                    "Print the plan of this join, and start nothing");
  command->add_flag("--json", line.request().json, "Print that plan as JSON")->needs(dry_run);
  command->callback([&line, &run_node, command, config_file] {
    std::map<std::string, std::string> flags;
    for (const auto& setting : node_settings()) {
      const auto* option = command->get_option("--" + setting.name);
      if (!option->empty()) flags[setting.name] = option->as<std::string>();
    }
    const NodeOptions options = resolve_node_options(flags, *config_file);
    if (line.request().dry_run) return preview_join(options, line.request(), line.console());
    if (options.data_dir.empty()) {
      throw UsageError(
          "a node needs a data directory. Give --data-dir DIR, GYRE_DATA_DIR or data-dir in the "
          "--config file.");
    }
    run_node(options);
  });
}

void add_dev(CommandLine& line) {
  const auto dev = std::make_shared<DevOptions>();
  auto* command = line.add_command(
      kRunGroup, "dev", "Run a local cluster until Ctrl-C",
      "The nodes listen on 127.0.0.1 and take racks r1, r2 and r3 in turn. The data stays: the\n"
      "next run resumes the cluster, and grows it if --nodes is higher.",
      "gyre dev --nodes 6");
  command->add_option("--nodes", dev->nodes, "How many (default: as before, or 3 at first)")
      ->type_name("N")
      ->check(CLI::Range(1U, kMostDevNodes).description(""));
  command->add_option("--data-dir", dev->data_dir, "Holds the nodes' data (default ./gyre-data)")
      ->type_name("DIR")
      ->check(validator(require_text));
  command->add_option("--port", dev->port, "The first node's port; the rest follow (default 7379)")
      ->type_name("PORT")
      ->check(CLI::Range(1, 65535 - kPeerPortOffset).description(""));
  command->add_option("--tombstone-grace", dev->tombstone_grace, "As for `gyre node` (default 60s)")
      ->type_name("DURATION")
      ->check(validator(parse_tombstone_grace));
  command->callback([&line, dev] { run_dev_cluster(*dev, line.console()); });
}

void add_keygen(CommandLine& line) {
  auto* command = line.add_command(
      kRunGroup, "keygen", "Create the secrets that nodes need beyond loopback",
      "Writes the key pair that the nodes share and the clients' password, readable by you\n"
      "alone. Existing secrets are never replaced.",
      "gyre keygen secrets");
  line.add_argument(command, "DIR", line.request().value, "Where to write them", require_text);
  line.add_json_flag(command);
  command->callback([&line] {
    const std::string& directory = line.request().value;
    create_secrets(directory);
    line.console().out << (line.request().json
                               ? json_text({{"directory", directory}})
                               : fmt::format(
                                     "Created secrets in {0}.\nCopy the directory to every node, "
                                     "and start each with --secrets DIR.\nClients use the "
                                     "password in {0}/password.\n",
                                     printable(directory)));
  });
}

int report(const Console& console, const std::exception& error, int status) {
  console.err << "gyre: " << printable(error.what()) << std::endl;
  return status;
}

}  // namespace

int run_cli(std::vector<std::string> arguments, const Console& console,
            const NodeRunner& run_node) {
  try {
    CommandLine line(console);
    add_node(line, run_node);
    add_dev(line);
    add_keygen(line);
    add_client_commands(line);
    add_simulate(line);
    line.run(std::move(arguments));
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
