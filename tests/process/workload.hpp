#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <future>
#include <string>
#include <vector>

#include "ring/support/random.hpp"
#include "tests/history/history.hpp"
#include "tests/process/client.hpp"

namespace gyre {

// Runs `work(0)` to `work(count - 1)` at once, and rethrows the first failure.
void in_parallel(std::size_t count, const std::function<void(std::size_t)>& work);

// Pipelines `command(0)` to `command(count - 1)`, and throws on the first reply that is not the
// expected one.
void for_keys(const Address& node, std::size_t count,
              const std::function<Words(std::size_t)>& command,
              const std::function<std::string(std::size_t)>& expected, std::size_t connections = 1);

// For a reply that is the same for every key.
inline auto always(const char* reply) {
  return [reply](std::size_t) { return reply; };
}

std::string numbered_key(std::size_t number);

// Both go through keys 0 to count - 1, whose values follow from their numbers, and throw on the
// first wrong reply.
void write_keys(const Address& node, std::size_t count);
void verify_keys(const Address& node, std::size_t count);

// Microseconds on the monotonic clock.
std::int64_t history_time();

// Sends the commands in one pipeline, and returns them as a history.
std::vector<Call> record_calls(TestClient& client, const std::vector<Words>& commands);

inline constexpr std::size_t kSharedKeys = 48;
std::string shared_key(std::size_t number);

// GET, SET or INCR on one of those.
Words shared_key_command(Random& random);

// The reply of a call whose connection broke.
inline constexpr auto kConnectionLost = "-connection lost";

struct WorkloadOptions {
  std::function<Words(Random&)> next_command = shared_key_command;  // Called by many threads.
  std::uint64_t seed = 0;
  Duration pause{};  // After each call.
  std::string password;
  bool reconnects = false;  // Else a broken connection makes finish() throw.
};

// Clients that send one command after another, and record what they see.
class Workload {
 public:
  struct Outcome {
    std::vector<Call> history;  // Times in microseconds.
    Words errors;
    double longest_call_seconds = 0;
  };

  explicit Workload(const std::vector<Address>& nodes, WorkloadOptions options = {});
  ~Workload() { stopping_ = true; }
  Workload(const Workload&) = delete;
  Workload& operator=(const Workload&) = delete;

  // Leaves out the pauses for a while.
  void hurry(Duration length);

  // Returns once every client has made that many more calls.
  void await_progress(std::size_t calls = 400) const;

  Outcome finish();

 private:
  std::vector<Call> run_client(const Address& node, std::size_t index);

  WorkloadOptions options_;
  std::atomic<std::int64_t> hurried_until_ = 0;
  std::atomic<bool> stopping_ = false;
  std::vector<std::atomic<std::size_t>> calls_made_;
  std::vector<std::future<std::vector<Call>>> clients_;
};

}  // namespace gyre
