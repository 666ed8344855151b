#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>

#include "node/config/node_options.hpp"

namespace gyre {

// One option of `gyre node`. Its flag, its variable and its key in the file all follow from `name`.
struct Setting {
  enum class Kind { text, path, number, list, flag };

  std::string name;
  Kind kind;
  std::string placeholder;
  std::string help;
  // Throws std::invalid_argument saying what is wrong with the value.
  void (*apply)(NodeOptions& options, const std::string& value);

  std::string variable() const;
};

std::span<const Setting> node_settings();

// Each throws std::invalid_argument.
Duration parse_tombstone_grace(const std::string& text);  // Gives at least a second.
double parse_weight(const std::string& text);
NodeId parse_host_id(const std::string& text);

// Takes each setting from `flags` (by name), else the environment, else the TOML file. A bad value
// throws UsageError, which says where the value came from.
NodeOptions resolve_node_options(const std::map<std::string, std::string>& flags,
                                 const std::optional<std::filesystem::path>& config_file);

}  // namespace gyre
