#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "node/commands/budget.hpp"
#include "node/commands/client_directory.hpp"
#include "node/runtime/backend.hpp"
#include "ring/support/callback.hpp"

namespace gyre {

inline constexpr std::size_t kMaxConnections = 10'000;

// For all of a node's threads together.
struct ClientCounts {
  std::atomic<std::size_t> sockets = 0;  // Also those whose sessions have ended.
  std::atomic<std::size_t> open_sessions = 0;
  std::atomic<std::uint64_t> total_sessions = 0;
  std::atomic<std::uint64_t> evicted_sessions = 0;
  std::atomic<std::size_t> gathered_key_bytes = 0;  // By KEYS commands under way.
  ClientDirectory directory;

  // As each thread last published them.
  std::atomic<std::uint64_t> total_commands = 0;
  std::atomic<std::size_t> held_bytes = 0;
};

// What the sessions of one thread share. It outlives them.
struct SessionHost {
  Backend& backend;
  std::optional<std::string> password;
  std::uint16_t port = 0;
  std::size_t max_connections = kMaxConnections;
  ClientBudget budget{};
  std::shared_ptr<ClientCounts> counts = std::make_shared<ClientCounts>();

  Instant started = backend.now();

  // These change too often to be shared as they do.
  std::uint64_t unpublished_commands = 0;
  std::size_t published_bytes = 0;

  void publish_counts() {
    counts->total_commands += std::exchange(unpublished_commands, 0);
    counts->held_bytes += budget.used() - std::exchange(published_bytes, budget.used());
  }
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
  // The most that a read begun on wants_input() alone should take.
  static constexpr std::size_t kFirstReadBytes = 4 * kKiB;

  // How many reviews in a row a client may stall, and how many if it would miss a write's reply.
  static constexpr unsigned kPatience = 5;
  static constexpr unsigned kPatienceInDoubt = 30;

  // `wake` asks for a call to advance(), and is not repeated until that call. It runs inside
  // Operation::finish or any method of the host's sessions, so it should only schedule the call. In
  // return, the session never calls the backend from within Operation::finish.
  Session(SessionHost& host, Task wake);
  ~Session();

  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  // Call before any input, or not at all.
  void introduce(ClientOrigin origin);

  // Starts the commands that may start, and keeps the other bytes for later. Memory is bounded as
  // long as reads are begun only while wants_input().
  void receive(std::string_view bytes);

  // How much more may be received right now. Follow it with receive(), even of nothing.
  std::size_t reserve_input();

  // The client will send no more. Every whole request received is still run and answered, up to a
  // blocking pop that has to wait.
  void end_input();

  // Starts no further command. Those already started are finished and answered. Input is still
  // wanted, and dropped, since the client may not read until it has written everything.
  void stop();

  // Like stop(), with `-ERR cause` as the last reply.
  void stop_with_error(std::string_view cause);

  // Like stop(), but drops the replies. Writes under way still finish, so an MSET is not cut short.
  void abandon();

  // Call about once a second. Stops the session if its client has stalled on memory that others
  // need, and then gives the cause.
  std::optional<std::string_view> review();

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
