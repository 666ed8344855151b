#include "tests/simulator/workload.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <stdexcept>

#include "node/commands/keys.hpp"
#include "tests/simulator/collections.hpp"
#include "tests/simulator/log.hpp"

namespace gyre {
namespace {

constexpr Duration kRushPause = 2ms;

// Rushes pile up while the cluster stalls, and the checker's work is exponential in this.
constexpr int kMostRushingOnAKey = 8;

}  // namespace

struct Workload::State : std::enable_shared_from_this<State> {
  SimCluster& cluster;
  WorkloadOptions options;
  std::vector<std::string> counters;
  std::vector<std::string> strings;
  std::vector<std::pair<std::string, bool>> quiet;  // With whether it was last set.
  std::vector<std::string> brief;
  std::optional<Collections> collections;
  std::vector<Call> history;
  int values = 0;
  int in_flight = 0;
  std::map<std::string, int> in_flight_by_key;
  bool stopped = false;

  State(SimCluster& cluster, WorkloadOptions options)
      : cluster(cluster), options(std::move(options)) {}

  Random& random() { return cluster.scheduler().random(); }

  // Busy keys find races, and quiet ones find losses that the next write would hide.
  const std::string& pick(const std::vector<std::string>& keys) {
    return keys[random().below(1 + random().below(keys.size()))];
  }

  // A large value is mostly one chunk, since more cost much and add little.
  std::size_t padding(double chance_of_large) {
    if (!random().chance(chance_of_large)) return 0;
    return kMaxInlineValueBytes + random().below(random().chance(0.25) ? 2 * kChunkBytes : 100);
  }

  std::string fresh_value(double chance_of_large) {
    ++values;
    return fmt::format("<{}", values)
               .append(padding(chance_of_large), static_cast<char>('a' + values % 26)) += '>';
  }

  std::string fresh_value() { return fresh_value(options.large_values); }

  // Every one of them shows what the key held.
  Words quiet_command() {
    auto& [key, probably_set] = random().pick(quiet);
    if (random().chance(probably_set ? 0.2 : 0.4)) return {"GET", key};
    probably_set = !probably_set;
    if (!probably_set) return {"DEL", key};
    return {"SET", key, fresh_value(5 * options.large_values), "GET"};
  }

  Words brief_command() {
    std::string value(kBriefText.size() + padding(5 * options.large_values), kBriefText.front());
    return {"SET", random().pick(brief), std::move(value), "PX",
            std::to_string(1 + random().below(1000))};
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

  void record(Words command, Duration invoked, SimReply reply, bool on_collection = false) {
    sim_log(cluster.scheduler(), "client: {:.24} since {:.4f} -> {:.80}", fmt::join(command, " "),
            invoked / 1.0s, reply.text ? std::string_view(*reply.text) : "(nil)");
    std::optional call =
        Call{std::move(command), invoked.count(), cluster.scheduler().now().count(), reply.status,
             std::move(reply.text)};
    if (on_collection) call = collections->record(std::move(*call));
    if (call) history.push_back(std::move(*call));
  }

  // A client in a rush has so many commands left. Others have no end.
  void pause_then_send(std::optional<int> left) {
    if (stopped || left == 0) return;
    cluster.scheduler().after(random().between(1us, left ? kRushPause : options.longest_pause),
                              [self = shared_from_this(), left] { self->send(left); });
  }

  // A client would soon give up on a frozen or dead node, and here has others to go to.
  std::optional<int> pick_node() {
    for (int tries = 0; tries < 3; ++tries) {
      const int via = options.via.empty()
                          ? static_cast<int>(random().below(static_cast<unsigned>(cluster.size())))
                          : random().pick(options.via);
      if (cluster[via].powered() && !cluster[via].frozen()) return via;
    }
    return std::nullopt;
  }

  void send(std::optional<int> left) {
    if (stopped) return;
    if (left) --*left;
    const auto via = pick_node();
    if (!via) return pause_then_send(left);
    const bool on_collection = collections && random().chance(options.collections);
    const bool is_brief = !on_collection && left && !brief.empty() && random().chance(0.05);
    const bool is_quiet = left && !quiet.empty() && random().chance(0.25);
    const auto pipeline = std::make_shared<std::vector<Words>>();
    pipeline->push_back(on_collection ? collections->next_command()
                        : is_brief    ? brief_command()
                        : is_quiet    ? quiet_command()
                                      : next_command());
    int& on_key = in_flight_by_key[pipeline->front()[1]];
    if (left && on_key >= kMostRushingOnAKey) return pause_then_send(left);
    ++on_key;
    ++in_flight;
    cluster[*via].send_commands(
        *pipeline, [self = shared_from_this(), pipeline, is_brief, on_collection, left, &on_key,
                    invoked = cluster.scheduler().now()](auto replies) {
          --on_key;
          --self->in_flight;
          if (!is_brief)
            self->record(std::move(pipeline->front()), invoked, std::move(replies.front()),
                         on_collection);
          self->pause_then_send(left);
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
  for (int i = 0; i < state_->options.quiet_keys; ++i) {
    state_->quiet.emplace_back(fmt::format("quiet{}", i), false);
    state_->quiet.emplace_back(fmt::format("{{hush{}}}quiet", i), false);
    // Its partition stays busy, so the row is purged under a live head.
    state_->quiet.emplace_back(fmt::format("{{tag{}}}quiet", i), false);
  }
  for (int i = 0; i < state_->options.brief_keys; ++i) {
    state_->brief.push_back(fmt::format("brief{}", i));
    state_->brief.push_back(fmt::format("{{{}{}}}brief", i % 2 == 0 ? "hush" : "tag", i / 2));
  }
  if (state_->options.collections > 0) state_->collections.emplace(cluster);
  for (int i = 0; i < state_->options.clients; ++i) state_->pause_then_send(std::nullopt);
}

void Workload::rush(int commands) {
  const int clients = 2 + static_cast<int>(state_->random().below(6));
  for (int i = 0; i < clients; ++i) state_->pause_then_send((commands + i) / clients);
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
  for (const auto& [key, probably_set] : state_->quiet) reads.push_back({"GET", key});
  const Duration invoked = state_->cluster.scheduler().now();
  const auto replies = state_->cluster.run_all(via, reads);
  for (std::size_t i = 0; i < reads.size(); ++i) state_->record(reads[i], invoked, replies[i]);
  return std::all_of(replies.begin(), replies.end(),
                     [](const SimReply& reply) { return reply.status == Call::Status::replied; });
}

void Workload::finish_collections(int via) {
  auto& collections = state_->collections;
  if (!collections) return;
  collections->verify_and_delete(via, state_->history);
  for (Duration waited{}; collections->have_rows_left(); waited += 250ms) {
    if (waited > 60s) throw std::runtime_error("deleted collections have left rows behind");
    state_->cluster.run_for(250ms);
  }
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
