#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "node/runtime/backend.hpp"
#include "ring/support/callback.hpp"

namespace gyre {

inline constexpr std::size_t kMaxConnections = 10'000;

// What the sessions of one node share. It outlives them.
struct SessionHost {
  Backend& backend;
  std::optional<std::string> password;
  std::uint16_t port = 0;
  std::size_t max_connections = kMaxConnections;

  // Kept by the sessions.
  std::size_t open_sessions = 0;
  std::uint64_t total_sessions = 0;
  std::uint64_t total_commands = 0;
};

// One client's connection, without I/O: request bytes in, reply bytes out. Event-loop thread only.
// It may be destroyed while its operations are in flight.
//
// After each call, and after each `wake`, its owner does this:
//
//   session.advance();
//   while (!session.output().empty()) session.consume_output(send(session.output()));
//   if (session.should_close()) close(); else if (session.wants_input()) read();
class Session {
 public:
  // `wake` asks for a call to advance(), and is not repeated until that call. It runs inside
  // Operation::finish or any method here, so it should only schedule the call. In return, the
  // session never calls the backend from within Operation::finish.
  Session(SessionHost& host, Task wake);
  ~Session();

  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  // Starts the commands that may start, and keeps the other bytes for later. Memory is bounded as
  // long as reads are begun only while wants_input().
  void receive(std::string_view bytes);

  // The client will send no more. Every whole request received is still run and answered.
  void end_input();

  // Starts no further command. Those already started are finished and answered.
  void stop();

  // Like stop(), with `-ERR cause` as the last reply.
  void stop_with_error(std::string_view cause);

  // Collects the replies that are ready, and starts the commands that waited for them.
  void advance();

  // The next bytes to send; more may follow them. Valid until the next non-const call.
  std::string_view output() const;
  void consume_output(std::size_t bytes);

  bool wants_input() const;

  // Every reply has been consumed, and there will be no more.
  bool should_close() const;

  // Its last command to the node was GYRE.ADMIN drain.
  bool asked_to_drain() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace gyre
