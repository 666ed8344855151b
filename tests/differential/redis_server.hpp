#pragma once

#include <sys/types.h>

#include <filesystem>
#include <string>

#include "tests/commands/parsed_reply.hpp"
#include "tests/commands/test_client.hpp"

namespace gyre {

// A real Redis of its own, on a Unix socket, and one connection to it.
class RedisServer {
 public:
  RedisServer();
  ~RedisServer();
  RedisServer(const RedisServer&) = delete;
  RedisServer& operator=(const RedisServer&) = delete;

  // Throws if the server is gone or silent.
  ParsedReply call(const Words& words);

 private:
  std::filesystem::path directory_;
  pid_t process_ = 0;
  int socket_ = -1;
};

}  // namespace gyre
