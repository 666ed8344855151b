#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

// What the string commands mean, written apart from the product so that it can judge it.
namespace gyre::model {

using Value = std::optional<std::string>;

struct Command {
  enum class Verb : std::uint8_t { get, set, del, getdel, incr, append, strlen, exists };

  Verb verb = Verb::get;
  std::string key;
  std::string text;  // For SET and APPEND.
  std::int64_t amount = 0;
  bool if_absent = false;
  bool if_present = false;
  bool returns_old = false;

  bool only_reads() const {
    return verb == Verb::get || verb == Verb::strlen || verb == Verb::exists;
  }
  auto operator<=>(const Command&) const = default;
};

// Empty for a command that the model does not know.
std::optional<Command> parse(const std::vector<std::string>& words);

struct Step {
  Value value;
  Value reply;
  bool error = false;
};

Step apply(const Command& command, const Value& value);

}  // namespace gyre::model
