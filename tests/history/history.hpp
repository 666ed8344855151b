#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace gyre {

// One command as its client saw it.
struct Call {
  enum class Status : std::uint8_t {
    replied,
    not_applied,  // Certainly had no effect.
    unknown,      // May take effect at any time after `invoked`, or never.
  };

  std::vector<std::string> command;  // Such as {"SET", "k", "v", "NX"}.
  std::int64_t invoked = 0;          // On one clock for all clients, in any unit.
  std::int64_t returned = 0;         // Calls that share a timestamp are concurrent.
  Status status = Status::replied;
  std::optional<std::string> reply;  // Empty for nil; else "OK", a value, "42" or "ERR ...".
};

// Explains why the calls are not linearizable, if so. Keys start absent and are checked one by one.
//
// Knows GET, SET [NX|XX] [GET], DEL, GETDEL, INCR, INCRBY, APPEND, STRLEN and EXISTS, each on one
// key. Any other command, or a search that grows too large, is reported too and never passes.
std::optional<std::string> find_violation(const std::vector<Call>& history);

}  // namespace gyre
