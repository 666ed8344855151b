#include <algorithm>
#include <array>
#include <cstdlib>
#include <iostream>

#include "node/commands/command.hpp"
#include "tests/catch.hpp"
#include "tests/commands/small_pages.hpp"
#include "tests/differential/comparison.hpp"
#include "tests/differential/generator.hpp"

namespace gyre {
namespace {

constexpr std::uint64_t kCommandsPerSeed = 1000;

std::string quoted(const Words& words) {
  std::string line;
  for (const auto& word : words) line += " '" + word.substr(0, 30) + "'";
  return line.substr(0, 600);
}

// GYRE_SEED chooses the first seed. Each seed starts from nothing. GYRE_LOG shows the commands.
void compare_until(std::uint64_t commands) {
  static constexpr std::array<std::size_t, 4> kPageBytes{48, 128, 512, kUsualTreePageBytes};
  const char* first_seed = std::getenv("GYRE_SEED");
  RedisServer redis;
  Comparison::Excused excused;
  std::uint64_t compared = 0;
  std::uint64_t generated = 0;
  for (std::uint64_t seed = first_seed != nullptr ? std::stoull(first_seed) : 1;
       compared < commands; ++seed) {
    const SmallPages pages(kPageBytes.at(seed / 4 % kPageBytes.size()));
    CommandGenerator generator(seed);
    Comparison comparison(redis, seed, seed / 2 % 2 == 0 ? Protocol::resp2 : Protocol::resp3,
                          excused);
    Words words;
    try {
      for (std::uint64_t i = 0; i < kCommandsPerSeed; ++i) {
        words = generator.next();
        if (std::getenv("GYRE_LOG") != nullptr) std::cout << quoted(words) << "\n";
        comparison.run(words);
      }
      words = {"(the final check)"};
      comparison.finish(CommandGenerator::keys());
    } catch (const std::runtime_error& difference) {
      FAIL_CHECK("GYRE_SEED=" << seed << ":" << quoted(words) << "\n" << difference.what());
    }
    compared = generated += kCommandsPerSeed;
    for (const auto& [cause, count] : excused) compared -= count;
  }
  std::cout << compared << " commands compared\n";
  for (const auto& [cause, count] : excused) std::cout << count << " left out: " << cause << "\n";
  CHECK(compared > generated * 9 / 10);
}

TEST_CASE("random commands get the replies of Redis") {
  compare_until(30'000);
}

TEST_CASE("a million random commands get the replies of Redis", "[.acceptance]") {
  compare_until(1'000'000);
}

TEST_CASE("every command on keys is generated, and has the arity and key positions of Redis") {
  RedisServer redis;
  TestClient client;
  const Words generated = CommandGenerator::command_names();
  for (const auto& group : command_table()) {
    for (const auto& command : group.commands) {
      if (command.keys.first == 0) continue;
      const Words question{"COMMAND", "INFO", std::string(command.name)};
      CAPTURE(question[2]);
      CHECK(std::count(generated.begin(), generated.end(), question[2]) > 0);
      const auto ours = ParsedReply::of(client.call(question)).elements.at(0).elements;
      const auto theirs = redis.call(question).elements.at(0).elements;
      for (const std::size_t field : {1, 3, 4, 5})
        CHECK(ours.at(field).text == theirs.at(field).text);
      if (command.name == "sort_ro") continue;  // Without patterns, its key does not move.
      for (const auto* flag : {"+write", "+readonly", "+movablekeys"}) {
        CHECK((ours.at(2).line().find(flag) == std::string::npos) ==
              (theirs.at(2).line().find(flag) == std::string::npos));
      }
    }
  }
}

}  // namespace
}  // namespace gyre
