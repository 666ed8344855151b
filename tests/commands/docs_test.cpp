#include <fmt/format.h>

#include <cstdlib>
#include <fstream>
#include <sstream>

#include "node/commands/command.hpp"
#include "tests/catch.hpp"
#include "tests/commands/parsed_reply.hpp"
#include "tests/commands/test_client.hpp"

namespace gyre {
namespace {

constexpr auto kReferenceIntroduction = R"(# Command reference

Every command that Gyre has. Arguments and replies are those of Redis 7.0, but for the
[differences](commands.md#differences-from-redis). *Words* counts the command's name too.
[Partitions](commands.md#partitions-and-atomicity) explains the *Keys* column.

This page is generated from the command table:
`GYRE_UPDATE_DOCS=1 build/tests/commands_tests "the command reference*"`.
)";

std::string read_page(const std::string& name) {
  std::ostringstream text;
  text << std::ifstream(GYRE_DOCS "/" + name).rdbuf();
  return text.str();
}

std::string_view keys_column(const KeyPositions& keys) {
  if (keys.first == 0) return "none";
  if (keys.is_single()) return "one";
  return keys.merge == Merge::none ? "in one partition" : "in any partitions";
}

std::string reference_rows(const Command& command) {
  std::string rows;
  if (command.subcommands.empty() || command.accepts_count(1)) {
    std::string name = upper_case(command.name);
    std::replace(name.begin(), name.end(), '|', ' ');
    const bool has_keys = command.keys.first != 0;
    rows = fmt::format("| `{}` | {}{} | {} | {} | {} |\n", name, std::abs(command.arity),
                       command.arity < 0 ? "+" : "", keys_column(command.keys),
                       command.has(kWrites) ? "writes"
                       : has_keys           ? "reads"
                                            : "",
                       command.summary);
  }
  for (const auto& subcommand : command.subcommands) rows += reference_rows(subcommand);
  return rows;
}

TEST_CASE("the command reference is up to date") {
  std::string page = kReferenceIntroduction;
  for (const auto& group : command_table()) {
    page += fmt::format(
        "\n## {}\n\n| Command | Words | Keys | Access | Summary |\n|---|---|---|---|---|\n",
        group.name);
    for (const auto& command : group.commands) page += reference_rows(command);
  }
  if (std::getenv("GYRE_UPDATE_DOCS") != nullptr)
    std::ofstream(GYRE_DOCS "/command-reference.md") << page;
  INFO("Run this test with GYRE_UPDATE_DOCS=1 to write docs/command-reference.md anew.");
  CHECK((read_page("command-reference.md") == page));
}

// In a block marked `redis`, a line that begins with "> " is a command, and the next is its reply.
TEST_CASE("the examples in the guide to shard keys give the replies that it shows") {
  TestClient client;
  std::istringstream page(read_page("shard-keys.md"));
  int commands = 0;
  bool in_example = false;
  for (std::string line, shown; std::getline(page, line);) {
    if (line.starts_with("```")) in_example = line == "```redis";
    if (!in_example || !line.starts_with("> ")) continue;
    std::getline(page, shown);
    const auto reply = ParsedReply::of(client.exchange(line.substr(2) + "\r\n"));
    const auto text = fmt::format("{}", fmt::join(reply.leaves(), ", "));
    CAPTURE(line);
    CHECK((reply.is_error() ? text.substr(0, text.find(':')) : text) == shown);
    ++commands;
  }
  CHECK(commands >= 20);
}

}  // namespace
}  // namespace gyre
