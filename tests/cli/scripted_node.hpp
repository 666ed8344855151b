#pragma once

#include <fmt/format.h>
#include <hiredis/hiredis.h>

#include <array>
#include <csignal>
#include <mutex>
#include <span>
#include <thread>

#include "tests/catch.hpp"
#include "tests/cli/tool.hpp"
#include "tests/process/scratch.hpp"

namespace gyre {

inline constexpr auto kHangUp = "hang up";
inline constexpr auto kOk = "+OK\r\n";

// Gives the scripted replies in turn, over any number of connections, and notes the requests.
class ScriptedNode {
 public:
  explicit ScriptedNode(Words replies) : replies_(std::move(replies)) {
    std::signal(SIGPIPE, SIG_IGN);
    REQUIRE(listener_.listening());
    thread_ = std::jthread([this] {
      for (int client = 0; (client = accept(listener_.descriptor(), nullptr, nullptr)) >= 0;) {
        serve(client);
        close(client);
      }
    });
  }
  ~ScriptedNode() { shutdown(listener_.descriptor(), SHUT_RDWR); }

  std::string address() const { return address_.text(); }

  ToolRun run(Words arguments, const std::string& input = "", bool terminal = false) const {
    arguments.insert(arguments.begin() + 1, {"--node", address()});
    return run_tool(arguments, input, terminal);
  }

  // Each with its words joined by "|".
  Words requests() const {
    const std::lock_guard lock(mutex_);
    return requests_;
  }

 private:
  void serve(int client) {
    const std::unique_ptr<redisReader, void (*)(redisReader*)> reader(redisReaderCreate(),
                                                                      redisReaderFree);
    std::array<char, 4096> block{};
    for (ssize_t count = 0; (count = read(client, block.data(), block.size())) > 0;) {
      redisReaderFeed(reader.get(), block.data(), count);
      void* request = nullptr;
      if (redisReaderGetReply(reader.get(), &request) != REDIS_OK || request == nullptr) continue;
      const std::string reply = answer(*static_cast<redisReply*>(request));
      freeReplyObject(request);
      if (reply == kHangUp || write(client, reply.data(), reply.size()) < 0) return;
    }
  }

  std::string answer(const redisReply& request) {
    Words words;
    for (const auto* word : std::span(request.element, request.elements)) {
      words.emplace_back(word->str, word->len);
    }
    const std::lock_guard lock(mutex_);
    requests_.push_back(fmt::format("{}", fmt::join(words, "|")));
    return requests_.size() <= replies_.size() ? replies_[requests_.size() - 1] : kHangUp;
  }

  Words replies_;
  Address address_ = free_address();
  Listener listener_{address_.port};
  mutable std::mutex mutex_;
  Words requests_;
  std::jthread thread_;
};

inline std::string bulk(const std::string& text) {
  return fmt::format("${}\r\n{}\r\n", text.size(), text);
}

inline std::string failure(const ToolRun& run) {
  CHECK(run.status == 1);
  return run.err;
}

}  // namespace gyre
