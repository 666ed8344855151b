#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <variant>

#include "node/commands/key_positions.hpp"
#include "node/resp/reply.hpp"
#include "node/resp/request.hpp"
#include "ring/support/callback.hpp"

namespace gyre {

class Backend;
class Keys;
struct SessionHost;

// What commands without keys read and change.
struct ConnectionState {
  SessionHost& host;
  std::uint64_t id = 0;
  Protocol protocol = Protocol::resp2;
  std::uint32_t db = 0;
  std::string name;
  bool authenticated = false;
  bool in_multi = false;
  bool quit = false;
  bool cluster_aware = false;  // It came to the port for such clients.
  bool no_evict = false;
};

// A command is one of these. In each, args[0] is its name, and the arity has been checked.

// Runs on one partition, perhaps many times, so it changes nothing but `keys`. It finds its errors
// before it makes a change.
using KeyHandler = void(Keys& keys, const Request& args, Reply& reply);

// Runs once, when every earlier command of the connection has finished.
using ConnectionHandler = void(ConnectionState& connection, const Request& args, Reply& reply);

// Likewise, but passes its encoded reply to `done`, now or later.
using NodeHandler = void(ConnectionState& connection, const Request& args,
                         Callback<std::string> done);

enum CommandFlag : std::uint16_t {
  kWrites = 1U << 0U,
  kReturnsValues = 1U << 1U,  // So it may gather far more than its request holds.
  kGetOption = 1U << 2U,      // Returns a value if GET is among its options.
  kBeforeAuth = 1U << 3U,
  kInMulti = 1U << 4U,  // Runs at once even after MULTI.
  kAdmin = 1U << 5U,
  kFrees = 1U << 6U,   // Writes, but adds no data.
  kBlocks = 1U << 7U,  // Its handler is one try, which replies null if it has to wait.
};

struct Command {
  std::string_view name;  // Lower case. A subcommand's is like "client|id".
  int arity;              // Counts the name. Negative means "at least".
  unsigned flags;
  KeyPositions keys;
  std::variant<KeyHandler*, ConnectionHandler*, NodeHandler*> handler;
  std::string_view summary;
  std::span<const Command> subcommands;

  bool has(CommandFlag flag) const { return (flags & flag) != 0; }
  bool accepts_count(std::size_t arguments) const;
  bool returns_values(const Request& args) const;
};

struct CommandGroup {
  std::string_view name;
  std::span<const Command> commands;
};

std::span<const CommandGroup> command_table();

// Both take names in any case, and give null for an unknown one.
const Command* find_command(std::string_view name);
const Command* find_subcommand(const Command& command, std::string_view name);

// The command or subcommand that `args` calls with a fitting number of arguments, or else null and
// Redis's error in `error`.
const Command* resolve_command(const Request& args, std::string& error);

// The start of a client's word, short enough to quote in an error.
std::string_view excerpt(std::string_view word);

std::string arity_error(std::string_view command);

inline constexpr std::string_view kCrossSlotError =
    "CROSSSLOT Keys in request don't hash to the same slot: this command is atomic, so give its "
    "keys one hash tag, as in {user1}:a and {user1}:b";
inline constexpr std::string_view kSyntaxError = "ERR syntax error";
inline constexpr std::string_view kNotAnInteger = "ERR value is not an integer or out of range";

}  // namespace gyre
