#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "node/commands/session.hpp"
#include "tests/commands/memory_backend.hpp"

namespace gyre {

using Words = std::vector<std::string>;

inline std::string bulk(const std::string& bytes) {
  return "$" + std::to_string(bytes.size()) + "\r\n" + bytes + "\r\n";
}

inline std::string encode(const Words& words) {
  std::string bytes = "*" + std::to_string(words.size()) + "\r\n";
  for (const auto& word : words) bytes += bulk(word);
  return bytes;
}

inline std::string repeat(const std::string& text, std::size_t times) {
  std::string all;
  for (std::size_t i = 0; i < times; ++i) all += text;
  return all;
}

// Bytes in which a misplaced piece shows.
inline std::string pattern(std::size_t size, std::uint64_t seed = 0) {
  const std::string period = repeat(std::to_string(seed) + "-abcdefghijk", 7) + ".";
  return repeat(period, size / period.size() + 1).substr(0, size);
}

// A session on a backend of its own. It advances only when woken, so a lost wake-up shows.
struct TestClient {
  explicit TestClient(std::optional<std::string> password = std::nullopt, std::uint64_t seed = 1)
      : backend(seed), host{backend, std::move(password)}, session(host, [this] {
          woken = true;
        }) {}

  void advance_if_woken() {
    if (std::exchange(woken, false)) session.advance();
  }

  // Runs the backend until nothing more happens, without reading.
  void settle() {
    while (woken || backend.pending() != 0) {
      backend.finish_all();
      advance_if_woken();
    }
  }

  std::string read_all() {
    std::string replies;
    for (settle(); !session.output().empty(); settle()) {
      replies += session.output();
      session.consume_output(session.output().size());
    }
    return replies;
  }

  std::string exchange(std::string_view bytes) {
    session.receive(bytes);
    return read_all();
  }

  std::string call(const Words& words) { return exchange(encode(words)); }

  // Sends an inline command, and gives the reply with spaces for its line breaks.
  std::string operator()(const std::string& line) {
    std::string reply;
    for (const char byte : exchange(line + "\r\n")) {
      if (byte != '\r') reply += byte == '\n' ? ' ' : byte;
    }
    if (!reply.empty()) reply.pop_back();
    return reply;
  }

  MemoryBackend backend;
  SessionHost host;
  bool woken = false;
  Session session;
};

}  // namespace gyre
