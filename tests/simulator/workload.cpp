#include "tests/simulator/workload.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

namespace gyre {

struct Workload::State : std::enable_shared_from_this<State> {
  SimCluster& cluster;
  WorkloadOptions options;
  std::vector<std::string> counters;
  std::vector<std::string> strings;
  std::vector<Call> history;
  int values = 0;
  int in_flight = 0;
  bool stopped = false;

  State(SimCluster& cluster, WorkloadOptions options)
      : cluster(cluster), options(std::move(options)) {}

  Random& random() { return cluster.scheduler().random(); }

  // Busy keys find races, and quiet ones find losses that the next write would hide.
  const std::string& pick(const std::vector<std::string>& keys) {
    return keys[random().below(1 + random().below(keys.size()))];
  }

  std::string fresh_value() {
    const std::size_t padding = random().chance(options.large_values) ? random().below(150'000) : 0;
    ++values;
    return fmt::format("<{}{}>", values,
                       std::string(padding, static_cast<char>('a' + values % 26)));
  }

  Words next_command() {
    if (random().chance(0.4)) return {random().chance(0.7) ? "INCR" : "GET", pick(counters)};
    const auto& key = pick(strings);
    switch (random().below(10)) {
      case 0:
        return {"DEL", key};
      case 1:
        return {"SET", key, fresh_value(), "NX"};
      case 2:
        return {"SET", key, fresh_value(), "GET"};
      case 3:
        return {"APPEND", key, fresh_value()};
      case 4:
        return {"STRLEN", key};
      case 5:
        return {"SET", key, fresh_value()};
      default:
        return {"GET", key};
    }
  }

  void record(const Words& command, Duration invoked, const SimReply& reply) {
    history.push_back(
        {command, invoked.count(), cluster.scheduler().now().count(), reply.status, reply.text});
  }

  void pause_then_send() {
    if (stopped) return;
    cluster.scheduler().after(random().between(1us, options.longest_pause),
                              [self = shared_from_this()] { self->send(); });
  }

  void send() {
    if (stopped) return;
    const int via = options.via.empty()
                        ? static_cast<int>(random().below(static_cast<unsigned>(cluster.size())))
                        : random().pick(options.via);
    // A client would soon give up on a frozen node, and here has others to go to.
    if (cluster[via].frozen()) return pause_then_send();
    ++in_flight;
    const Words command = next_command();
    cluster[via].send_commands({command}, [self = shared_from_this(), command,
                                           invoked = cluster.scheduler().now()](auto replies) {
      --self->in_flight;
      self->record(command, invoked, replies.front());
      self->pause_then_send();
    });
  }
};

Workload::Workload(SimCluster& cluster, WorkloadOptions options)
    : state_(std::make_shared<State>(cluster, std::move(options))) {
  for (int i = 0; i < state_->options.keys; ++i) {
    state_->counters.push_back(fmt::format("count{}", i));
    state_->counters.push_back(fmt::format("{{tag{}}}count{}", i / 2, i));
    state_->strings.push_back(fmt::format("tag{}", i));
    state_->strings.push_back(fmt::format("{{tag{}}}text{}", i / 2, i));
  }
  for (int i = 0; i < state_->options.clients; ++i) state_->pause_then_send();
}

Workload::~Workload() {
  state_->stopped = true;
}

void Workload::stop() {
  state_->stopped = true;
  if (!state_->cluster.scheduler().run_until([&] { return state_->in_flight == 0; }, 30s)) {
    throw std::runtime_error("a command was never answered");
  }
}

bool Workload::read_everything(int via) {
  std::vector<Words> reads;
  for (const auto* keys : {&state_->counters, &state_->strings}) {
    for (const auto& key : *keys) reads.push_back({"GET", key});
  }
  const Duration invoked = state_->cluster.scheduler().now();
  const auto replies = state_->cluster.run_all(via, reads);
  for (std::size_t i = 0; i < reads.size(); ++i) state_->record(reads[i], invoked, replies[i]);
  return std::all_of(replies.begin(), replies.end(),
                     [](const SimReply& reply) { return reply.status == Call::Status::replied; });
}

const std::vector<Call>& Workload::history() const {
  return state_->history;
}

std::size_t Workload::count(Call::Status status) const {
  return static_cast<std::size_t>(std::count_if(
      history().begin(), history().end(), [&](const Call& call) { return call.status == status; }));
}

Duration Workload::longest_wait() const {
  std::int64_t longest = 0;
  for (const auto& call : history()) longest = std::max(longest, call.returned - call.invoked);
  return Duration(longest);
}

}  // namespace gyre
