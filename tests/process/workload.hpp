#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <future>
#include <string>
#include <vector>

#include "tests/history/history.hpp"
#include "tests/process/client.hpp"

namespace gyre {

// Runs `work(0)` to `work(count - 1)` at once, and rethrows the first failure.
void in_parallel(std::size_t count, const std::function<void(std::size_t)>& work);

std::string numbered_key(std::size_t number);

// Both go through keys 0 to count - 1, whose values follow from their numbers, and throw on the
// first wrong reply.
void write_keys(const Address& node, std::size_t count);
void verify_keys(const Address& node, std::size_t count);

// Clients that send GET, SET and INCR on shared keys without a pause, and record what they see.
class Workload {
 public:
  struct Outcome {
    std::vector<Call> history;  // Times in microseconds.
    Words errors;
    double longest_call_seconds = 0;
  };

  explicit Workload(const std::vector<Address>& nodes);
  ~Workload() { stopping_ = true; }
  Workload(const Workload&) = delete;
  Workload& operator=(const Workload&) = delete;

  // Returns once every client has made some more calls.
  void await_progress() const;

  Outcome finish();

 private:
  std::vector<Call> run_client(const Address& node, std::size_t index);

  std::atomic<bool> stopping_ = false;
  std::vector<std::atomic<std::size_t>> calls_made_;
  std::vector<std::future<std::vector<Call>>> clients_;
};

}  // namespace gyre
