#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "tests/differential/redis_server.hpp"

namespace gyre {

// Runs commands on an empty Gyre and on Redis, and fails the test at the first difference that
// docs/commands.md does not list.
class Comparison {
 public:
  // Counts, by their cause, the commands that are not compared because of a listed difference.
  using Excused = std::map<std::string, std::uint64_t>;

  Comparison(RedisServer& redis, std::uint64_t seed, Protocol protocol, Excused& excused);

  void run(const Words& words);

  // Compares all that the keys hold, deletes them, and checks that no row is left.
  void finish(const Words& keys);

 private:
  void connect();
  std::optional<ParsedReply> call_or_block(const Words& words);
  ParsedReply call(const Words& words);

  std::string excuse_before(const Words& words);
  void compare(const Words& words, const ParsedReply& ours);
  void compare_blocked(const Words& words);
  void compare_scan(Words words, const ParsedReply& first);
  void compare_random(const Words& words, const ParsedReply& ours);
  void compare_keys(const Words& words);
  void align_expiry(const std::string& key);

  RedisServer& redis_;
  Protocol protocol_;
  Excused& excused_;
  MemoryBackend backend_;
  SessionHost host_{backend_};
  std::optional<Session> session_;
};

}  // namespace gyre
