#include "tests/process/workload.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <thread>

#include "tests/process/cluster.hpp"

namespace gyre {
namespace {

constexpr std::size_t kBulkConnections = 8;
constexpr std::size_t kCommandsInFlight = 1024;
constexpr std::size_t kClientsPerNode = 3;
constexpr Duration kReconnectPause = 50ms;

std::string numbered_value(std::size_t number) {
  return fmt::format("{:.<100}", number * 2654435761U);
}

}  // namespace

void in_parallel(std::size_t count, const std::function<void(std::size_t)>& work) {
  std::vector<std::future<void>> workers(count);
  for (std::size_t i = 0; i < count; ++i) workers[i] = std::async(std::launch::async, work, i);
  for (auto& worker : workers) worker.get();
}

void for_keys(const Address& node, std::size_t count,
              const std::function<Words(std::size_t)>& command,
              const std::function<std::string(std::size_t)>& expected, std::size_t connections) {
  const std::size_t pipeline = kCommandsInFlight / connections;
  std::atomic<std::size_t> next = 0;
  in_parallel(connections, [&](std::size_t) {
    TestClient client(node);
    for (std::size_t first = 0; (first = next.fetch_add(pipeline)) < count;) {
      std::vector<Words> commands;
      for (auto number = first; number < std::min(count, first + pipeline); ++number) {
        commands.push_back(command(number));
      }
      const Words replies = client.pipeline(commands);
      for (std::size_t i = 0; i < replies.size(); ++i) {
        if (replies[i] == expected(first + i)) continue;
        throw std::runtime_error(fmt::format("{} {:.60} through {} gave {}", commands[i][0],
                                             commands[i][1], node.text(), replies[i]));
      }
    }
  });
}

std::string numbered_key(std::size_t number) {
  return fmt::format("key:{}", number);
}

void write_keys(const Address& node, std::size_t count) {
  const auto set = [](std::size_t i) { return Words{"SET", numbered_key(i), numbered_value(i)}; };
  for_keys(node, count, set, always("OK"), kBulkConnections);
}

void verify_keys(const Address& node, std::size_t count) {
  const auto get = [](std::size_t i) { return Words{"GET", numbered_key(i)}; };
  for_keys(node, count, get, numbered_value, kBulkConnections);
}

std::int64_t history_time() {
  return std::chrono::time_point_cast<Duration>(std::chrono::steady_clock::now())
      .time_since_epoch()
      .count();
}

std::vector<Call> record_calls(TestClient& client, const std::vector<Words>& commands) {
  const std::int64_t invoked = history_time();
  const Words replies = client.pipeline(commands);
  const std::int64_t returned = history_time();
  std::vector<Call> calls;
  for (const std::string& reply : replies) {
    Call call{commands[calls.size()], invoked, returned};
    if (reply != kNil) call.reply = reply;
    if (reply.starts_with('-')) {
      call.status =
          reply.starts_with("-TRYAGAIN") ? Call::Status::not_applied : Call::Status::unknown;
    }
    calls.push_back(std::move(call));
  }
  return calls;
}

std::string shared_key(std::size_t number) {
  return fmt::format("shared:{}", number);
}

// Values are far apart, so that a count tells which SET it descends from.
Words shared_key_command(Random& random) {
  const std::string key = shared_key(random.below(kSharedKeys));
  if (random.chance(0.4)) return {"GET", key};
  if (random.chance(0.5)) return {"INCR", key};
  return {"SET", key, std::to_string(random.below(1'000'000'000'000) * 1000)};
}

Workload::Workload(const std::vector<Address>& nodes, WorkloadOptions options)
    : options_(std::move(options)), calls_made_(nodes.size() * kClientsPerNode) {
  for (std::size_t i = 0; i < calls_made_.size(); ++i) {
    clients_.push_back(
        std::async(std::launch::async, &Workload::run_client, this, nodes[i % nodes.size()], i));
  }
}

std::vector<Call> Workload::run_client(const Address& node, std::size_t index) {
  Random random(options_.seed * calls_made_.size() + index);
  std::vector<Call> calls;
  while (!stopping_) {
    std::optional<Call> in_flight;
    try {
      TestClient client(node, options_.password);
      for (; !stopping_; ++calls_made_[index]) {
        const Words command = options_.next_command(random);
        in_flight = Call{command, history_time(), 0, Call::Status::unknown, kConnectionLost};
        calls.push_back(std::move(record_calls(client, {command}).front()));
        if (history_time() > hurried_until_) std::this_thread::sleep_for(options_.pause);
      }
    } catch (const ConnectionLost&) {
      if (!options_.reconnects) throw;
      if (in_flight) calls.emplace_back(std::move(*in_flight)).returned = history_time();
      std::this_thread::sleep_for(kReconnectPause);
    }
  }
  return calls;
}

void Workload::hurry(Duration length) {
  hurried_until_ = history_time() + length.count();
}

void Workload::await_progress(std::size_t calls) const {
  const std::vector<std::size_t> before(calls_made_.begin(), calls_made_.end());
  for (std::size_t i = 0; i < clients_.size(); ++i) {
    const std::size_t goal = before[i] + calls;
    // A client that has thrown makes no more calls; finish() says why.
    await("the clients to make progress", [&] {
      return calls_made_[i] >= goal || clients_[i].wait_for(0s) == std::future_status::ready;
    });
  }
}

Workload::Outcome Workload::finish() {
  stopping_ = true;
  Outcome outcome;
  for (auto& client : clients_) {
    for (auto& call : client.get()) {
      if (call.status != Call::Status::replied) outcome.errors.push_back(call.reply.value_or(""));
      outcome.longest_call_seconds = std::max(
          outcome.longest_call_seconds, static_cast<double>(call.returned - call.invoked) / 1e6);
      outcome.history.push_back(std::move(call));
    }
  }
  return outcome;
}

}  // namespace gyre
