#include "node/cli/node_settings.hpp"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <absl/time/time.h>
#include <fmt/core.h>
#include <toml++/toml.h>
#include <CLI/Error.hpp>
#include <CLI/Validators.hpp>

#include <algorithm>
#include <fstream>

#include "node/cli/console.hpp"
#include "node/cli/toml_text.hpp"
#include "ring/ring.hpp"

#include "node/runtime/threads.hpp"

namespace gyre {
namespace {

namespace fs = std::filesystem;
using Kind = Setting::Kind;

struct Given {
  std::string value;
  std::string source;
};

bool parse_switch(const std::string& text) {
  bool value = false;
  if (absl::SimpleAtob(text, &value)) return value;
  throw std::invalid_argument(fmt::format("'{}' is neither true nor false", text));
}

std::size_t parse_cache_size(const std::string& text) {
  const auto refusal = std::invalid_argument(fmt::format(
      "'{}' is not a size of at least 1MiB; write a whole number and a unit, as in 512MiB", text));
  // The library would read a leading zero as octal, and a lone unit as one of it.
  if (text.front() < '1' || text.front() > '9') throw std::invalid_argument(refusal);
  std::string digits = text;
  try {
    CLI::AsSizeValue(/*kb_is_1000=*/false)(digits);
  } catch (const CLI::ValidationError&) {
    throw std::invalid_argument(refusal);
  }
  std::size_t bytes = 0;
  if (!absl::SimpleAtoi(digits, &bytes) || bytes < (1U << 20U)) {
    throw std::invalid_argument(refusal);
  }
  return bytes;
}

unsigned parse_threads(const std::string& text) {
  unsigned threads = 0;
  if (absl::SimpleAtoi(text, &threads) && threads >= 1 && threads <= kMostThreads) return threads;
  throw std::invalid_argument(
      fmt::format("'{}' is not a whole number from 1 to {}", text, kMostThreads));
}

std::vector<Address> parse_seeds(const std::string& text) {
  const std::vector<std::string> items =
      absl::StrSplit(text, absl::ByAnyChar(", \t\r\n"), absl::SkipEmpty());
  std::vector<Address> seeds;
  for (const auto& item : items) {
    const Address seed = parse_address(item);
    if (std::ranges::find(seeds, seed) == seeds.end()) seeds.push_back(seed);
  }
  return seeds;
}

template <auto Field>
void store(NodeOptions& options, const std::string& text) {
  options.*Field = text;
}

template <auto Field, auto Parse>
void store(NodeOptions& options, const std::string& text) {
  options.*Field = Parse(text);
}

std::string known_keys() {
  std::string names;
  for (const auto& setting : node_settings()) names += (names.empty() ? "" : ", ") + setting.name;
  return names;
}

// Turns a TOML value into the text that its flag would take.
std::string as_flag_text(const toml::node& node, Kind kind, const std::string& source) {
  if (const auto* text = node.as_string()) return text->get();
  if (const auto* number = node.as_integer()) return std::to_string(number->get());
  if (const auto* number = node.as_floating_point(); number != nullptr && kind == Kind::number) {
    return fmt::format("{}", number->get());
  }
  if (const auto* flag = node.as_boolean(); flag != nullptr && kind == Kind::flag) {
    return flag->get() ? "true" : "false";
  }
  if (const auto* items = node.as_array(); items != nullptr && kind == Kind::list) {
    std::string list;
    for (const auto& item : *items) list += as_flag_text(item, Kind::text, source) + ',';
    return list;
  }
  throw UsageError(fmt::format("{}: expected {}", source,
                               kind == Kind::flag     ? "true or false"
                               : kind == Kind::number ? "a number"
                                                      : "text in quotes"));
}

toml::table parse_toml(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file || fs::is_directory(path)) {
    throw UsageError(fmt::format("cannot read {}: {}. Give --config a TOML file.", path.string(),
                                 std::generic_category().message(file ? EISDIR : errno)));
  }
  try {
    // Read whole, because the stream parser seeks, which a pipe cannot.
    return parse_toml_text(std::string(std::istreambuf_iterator<char>(file), {}));
  } catch (const toml::parse_error& error) {
    throw UsageError(fmt::format("{} line {}: {}. The file must be TOML in UTF-8, such as: {}",
                                 path.string(), error.source().begin.line, error.description(),
                                 R"(rack = "r1")"));
  }
}

std::map<std::string, Given> read_config(const fs::path& path) {
  std::map<std::string, Given> values;
  for (const auto& [key, node] : parse_toml(path)) {
    const auto source =
        fmt::format("{} line {}: {}", path.string(), key.source().begin.line, key.str());
    const auto name = absl::StrReplaceAll(std::string(key.str()), {{"_", "-"}});
    const auto setting = std::ranges::find(node_settings(), name, &Setting::name);
    if (setting == node_settings().end()) {
      throw UsageError(fmt::format("{}: unknown key. The keys are {}.", source, known_keys()));
    }
    std::string value = as_flag_text(node, setting->kind, source);
    if (setting->kind == Kind::path && !value.empty()) value = path.parent_path() / value;
    if (!values.emplace(name, Given{value, source}).second) {
      throw UsageError(fmt::format("{}: set twice, once with - and once with _", source));
    }
  }
  return values;
}

void apply(const Setting& setting, const Given& given, NodeOptions& options) {
  if (given.value.empty() && setting.kind != Kind::list) {
    throw UsageError(fmt::format("{}: the value is empty", given.source));
  }
  try {
    setting.apply(options, given.value);
  } catch (const std::invalid_argument& error) {
    throw UsageError(fmt::format("{}: {}", given.source, error.what()));
  }
}

}  // namespace

Duration parse_tombstone_grace(const std::string& text) {
  absl::Duration grace;
  if (!absl::ParseDuration(text, &grace) || grace < absl::ZeroDuration() ||
      grace > absl::Hours(30 * 24)) {
    throw std::invalid_argument(
        fmt::format("'{}' is not a duration from 0 to 720h; write a number and a unit, as in "
                    "500ms, 2s, 5m or 1h",
                    text));
  }
  return std::max<Duration>(absl::ToChronoMicroseconds(grace), 1s);
}

double parse_weight(const std::string& text) {
  double value = 0;
  if (absl::SimpleAtod(text, &value) && value >= kLeastWeight && value <= kMostWeight) return value;
  throw std::invalid_argument(
      fmt::format("'{}' is not a number from {} to {}", text, kLeastWeight, kMostWeight));
}

NodeId parse_host_id(const std::string& text) {
  if (const auto id = parse_node_id(text)) return *id;
  throw std::invalid_argument(
      fmt::format("'{}' is not a node's id; copy its Host ID from `gyre status`", text));
}

std::string Setting::variable() const {
  return "GYRE_" + absl::AsciiStrToUpper(absl::StrReplaceAll(name, {{"-", "_"}}));
}

std::span<const Setting> node_settings() {
  using Options = NodeOptions;
  static const std::vector<Setting> settings{
      {"data-dir", Kind::path, "DIR", "Where the node keeps its identity and data (required)",
       store<&Options::data_dir>},
      {"listen", Kind::text, "HOST:PORT",
       "Address for clients; ports +2000 and +10000 are used too (default 127.0.0.1:7379)",
       store<&Options::listen, parse_address>},
      {"advertise", Kind::text, "HOST:PORT",
       "Address at which others reach this node (default: that of --listen)",
       store<&Options::advertise, parse_address>},
      {"seeds", Kind::list, "HOST:PORT,...",
       "Nodes to find the cluster through; give every node the same list",
       store<&Options::seeds, parse_seeds>},
      {"cluster-name", Kind::text, "NAME", "Nodes with different names refuse each other",
       store<&Options::cluster_name>},
      {"dc", Kind::text, "NAME", "The node's datacenter", store<&Options::dc>},
      {"rack", Kind::text, "NAME", "The node's rack; a key's replicas go to different racks",
       store<&Options::rack>},
      {"host-name", Kind::text, "NAME",
       "The node's machine; with too few racks, replicas go to different machines",
       store<&Options::host_name>},
      {"weight", Kind::number, "NUMBER", "The node's share of the data, relative (default 1)",
       store<&Options::weight, parse_weight>},
      {"replace", Kind::text, "NODE_ID",
       "Take over this dead node's ranges, datacenter, rack and weight",
       store<&Options::replace, parse_host_id>},
      {"secrets", Kind::path, "DIR", "Directory made by `gyre keygen`; required beyond loopback",
       store<&Options::secrets, load_secrets>},
      {"plaintext-clients", Kind::flag, "",
       "Accept that client traffic is not encrypted; required beyond loopback",
       store<&Options::plaintext_clients, parse_switch>},
      {"cache-size", Kind::text, "SIZE", "Memory for cached data (default 256MiB)",
       store<&Options::cache_bytes, parse_cache_size>},
      {"threads", Kind::number, "N",
       "Threads that serve commands (default half the cores, at most 8; 1 with under 6 cores)",
       store<&Options::threads, parse_threads>},
      {"tombstone-grace", Kind::text, "DURATION",
       "How long the marks of deleted keys stay, at the least (default 60s)",
       store<&Options::tombstone_grace, parse_tombstone_grace>},
      {"verbose", Kind::flag, "", "Log in more detail", store<&Options::verbose, parse_switch>},
  };
  return settings;
}

NodeOptions resolve_node_options(const std::map<std::string, std::string>& flags,
                                 const std::optional<fs::path>& config_file) {
  const auto file = config_file ? read_config(*config_file) : std::map<std::string, Given>{};
  NodeOptions options;
  for (const auto& setting : node_settings()) {
    if (flags.contains(setting.name)) {
      apply(setting, {flags.at(setting.name), "--" + setting.name}, options);
    } else if (const auto value = read_variable(setting.variable())) {
      apply(setting, {*value, setting.variable()}, options);
    } else if (file.contains(setting.name)) {
      apply(setting, file.at(setting.name), options);
    }
  }
  return options;
}

}  // namespace gyre
