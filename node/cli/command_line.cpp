#include "node/cli/command_line.hpp"

#include <fmt/core.h>
#include <CLI/CLI.hpp>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "node/config/secrets.hpp"
#include "node/version.hpp"

namespace gyre {

std::function<std::string(const std::string&)> validator(ValueCheck check) {
  return [check = std::move(check)](const std::string& value) -> std::string {
    try {
      check(value);
      return "";
    } catch (const std::invalid_argument& error) {
      return error.what();
    }
  };
}

void require_text(const std::string& value) {
  if (value.empty()) throw std::invalid_argument("the value is empty");
}

CommandLine::CommandLine(const Console& console)
    : console_(console),
      app_(std::make_unique<CLI::App>(
          "Gyre: a leaderless, replicated store that speaks the Redis protocol.", "gyre")) {
  app_->set_version_flag("--version", fmt::format("gyre {}", kVersion), "Print the version");
  app_->require_subcommand(0, 1);
  app_->get_formatter()->column_width(32);
  app_->footer(
      "`gyre COMMAND --help` explains a command. Exit status: 0 done, 1 failed, 2 wrong "
      "usage.\n\n"
      "Example:\n  gyre dev");
}

CommandLine::~CommandLine() = default;

CLI::App* CommandLine::add_command(const char* group, const char* name, const char* summary,
                                   std::string_view details, std::string_view example) {
  return app_->add_subcommand(name, summary)
      ->group(group)
      ->footer(fmt::format("{}\n\nExample:\n  {}", details, example));
}

CLI::App* CommandLine::add_flag(CLI::App* command, const char* names, bool& value, const char* help,
                                const std::vector<const char*>& excluded) {
  auto* flag = command->add_flag(names, value, help);
  for (const char* other : excluded) flag->excludes(other);
  return command;
}

CLI::App* CommandLine::add_argument(CLI::App* command, const char* name, std::string& value,
                                    const char* help, const ValueCheck& check) {
  auto* argument = command->add_option(name, value, help)->type_name("")->required();
  if (check) argument->check(validator(check));
  return command;
}

CLI::App* CommandLine::add_arguments(CLI::App* command, const char* name,
                                     std::vector<std::string>& values, const char* help,
                                     const ValueCheck& check) {
  command->add_option(name, values, help)->type_name("")->required()->check(validator(check));
  return command;
}

CLI::App* CommandLine::add_key(CLI::App* command) {
  return add_argument(command, "KEY", request_.key, "The key");
}

CLI::App* CommandLine::add_keyspace(CLI::App* command, std::string_view by_default) {
  command
      ->add_option("--keyspace", request_.keyspace,
                   fmt::format("A keyspace's name or number (default {})", by_default))
      ->type_name("KEYSPACE");
  return command;
}

CLI::App* CommandLine::add_json_flag(CLI::App* command) {
  return add_flag(command, "--json", request_.json, "Print JSON");
}

CLI::App* CommandLine::add_target_options(CLI::App* command) {
  command->add_option("--node", node_, "The node to ask (default: GYRE_NODE, or 127.0.0.1:7379)")
      ->type_name("HOST:PORT");
  command->add_option("--secrets", secrets_, "Read the password from DIR, not GYRE_PASSWORD")
      ->type_name("DIR")
      ->check(validator(require_text));
  command->add_option("--timeout", timeout_seconds_, "Give up on a silent node (default 10)")
      ->type_name("SECONDS")
      ->check(CLI::Range(1, 86400).description(""));
  return command;
}

// Not through CLI11's envname(), which fills in the commands that do not run, too: as they share
// node_, the variable would beat the flag.
Target CommandLine::target() const {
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

void CommandLine::connect(CLI::App* command, ClientCommand action) {
  add_json_flag(add_target_options(command));
  command->callback([this, action] {
    request_.target = target();
    try {
      action(request_, console_);
    } catch (const Json::exception& error) {
      throw std::runtime_error(
          fmt::format("cannot understand the answer of {}: {}. Use the gyre of the node's version.",
                      request_.target.address.text(), error.what()));
    }
  });
}

void CommandLine::run(std::vector<std::string> arguments) {
  std::ranges::reverse(arguments);  // As CLI11 takes them.
  try {
    app_->parse(arguments);
  } catch (const CLI::Success& request) {
    app_->exit(request, console_.out, console_.err);
    return;
  } catch (const CLI::ParseError& error) {
    const auto chosen = app_->get_subcommands();
    std::string cause = error.what();
    // CLI11 lists these backwards.
    if (const auto extras = app_->remaining(true);
        dynamic_cast<const CLI::ExtrasError*>(&error) != nullptr && !extras.empty()) {
      const char* kind = extras.front().starts_with('-') ? "unknown option"
                         : chosen.empty()                ? "unknown command"
                                                         : "unexpected argument";
      cause = fmt::format("{} '{}'", kind, extras.front());
    }
    throw UsageError(fmt::format("{}. See `gyre {}--help`.", cause,
                                 chosen.empty() ? "" : chosen.front()->get_name() + ' '));
  }
  if (app_->get_subcommands().empty()) {
    console_.err << app_->help();
    throw UsageError("name a command.");
  }
}

}  // namespace gyre
