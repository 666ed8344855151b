#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "node/cli/client_commands.hpp"

namespace CLI {
class App;
}

namespace gyre {

// The headings of `gyre --help`.
inline constexpr auto kRunGroup = "Run nodes";
inline constexpr auto kDataGroup = "Read and write";
inline constexpr auto kInspectGroup = "Inspect";
inline constexpr auto kChangeGroup = "Change the ring";
inline constexpr auto kMaintainGroup = "Maintain";

// Throws std::invalid_argument saying what is wrong with a value.
using ValueCheck = std::function<void(const std::string&)>;

// The check as CLI11 takes it.
std::function<std::string(const std::string&)> validator(ValueCheck check);

void require_text(const std::string& value);

// The parser, and the options that many commands share. Parsing runs the one command named.
class CommandLine {
 public:
  using ClientCommand = void (*)(const ClientRequest&, const Console&);

  explicit CommandLine(const Console& console);
  ~CommandLine();

  const Console& console() const { return console_; }

  // Filled in by parsing.
  ClientRequest& request() { return request_; }

  CLI::App* add_command(const char* group, const char* name, const char* summary,
                        std::string_view details, std::string_view example);

  // Each returns `command`.
  CLI::App* add_flag(CLI::App* command, const char* names, bool& value, const char* help,
                     const std::vector<const char*>& excluded = {});
  CLI::App* add_argument(CLI::App* command, const char* name, std::string& value, const char* help,
                         const ValueCheck& check = {});
  CLI::App* add_arguments(CLI::App* command, const char* name, std::vector<std::string>& values,
                          const char* help, const ValueCheck& check);
  CLI::App* add_key(CLI::App* command);
  CLI::App* add_keyspace(CLI::App* command, std::string_view by_default = "0");
  CLI::App* add_json_flag(CLI::App* command);
  CLI::App* add_target_options(CLI::App* command);  // --node, --secrets and --timeout.

  // What those options and their variables name.
  Target target() const;

  // Makes `command` one that talks to a node.
  void connect(CLI::App* command, ClientCommand action);

  // Throws UsageError, and whatever the command throws.
  void run(std::vector<std::string> arguments);

 private:
  const Console& console_;
  std::unique_ptr<CLI::App> app_;
  ClientRequest request_;
  std::optional<std::string> node_;
  std::optional<std::string> secrets_;
  std::int64_t timeout_seconds_ = request_.target.timeout.count();
};

}  // namespace gyre
