#include "node/core/top_partitions.hpp"

#include <absl/container/flat_hash_map.h>
#include <absl/strings/escaping.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "node/sync/sync.hpp"

namespace gyre {
namespace {

constexpr std::size_t kMostRanked = 100;
constexpr std::size_t kMostTallies = 2048;
constexpr std::size_t kShownNameBytes = 200;
constexpr std::size_t kWeighedPageBytes = std::size_t{512} << 10U;

struct PartitionTally {
  std::string name;  // Only its start.
  std::uint64_t amount = 0;
  std::uint64_t records = 0;
};

using Ranking = std::vector<std::pair<std::uint64_t, PartitionTally>>;  // With tokens.

std::string name_start(std::string_view partition) {
  return std::string(partition.substr(0, kShownNameBytes + 1));
}

void keep_top(Ranking& ranking) {
  std::ranges::sort(ranking, [](const auto& a, const auto& b) {
    return std::pair(b.second.amount, a.first) < std::pair(a.second.amount, b.first);
  });
  ranking.resize(std::min(ranking.size(), kMostRanked));
}

Json ranking_report(Ranking ranking, const char* amount) {
  keep_top(ranking);
  Json report = Json::array();
  for (const auto& [token, tally] : ranking) {
    const char* rest = tally.name.size() > kShownNameBytes ? "..." : "";
    Json& entry = report.emplace_back(
        Json{{"partition", absl::CHexEscape(tally.name.substr(0, kShownNameBytes)) + rest},
             {"token", std::to_string(token)},
             {amount, tally.amount}});
    if (tally.records != 0) entry["records"] = tally.records;
  }
  return report;
}

// Misra and Gries's frequent items: a count falls short by at most one in kMostTallies of all.
struct HotPartitions {
  absl::flat_hash_map<std::uint64_t, PartitionTally> tallies;
  std::uint64_t commands = 0;

  void count(std::string_view partition) {
    ++commands;
    PartitionTally& tally = tallies[token_of(partition).value];
    if (tally.amount++ == 0) tally.name = name_start(partition);
    if (tallies.size() <= kMostTallies) return;
    for (auto at = tallies.begin(); at != tallies.end();) {
      const auto here = at++;
      if (--here->second.amount == 0) tallies.erase(here);
    }
  }
};

void weigh_from(Store& store, const KeySpan& span, Ranking ranking, Callback<AdminReply> done) {
  store.scan(span, kWeighedPageBytes,
             [&store, end = span.end, ranking = std::move(ranking),
              done = std::move(done)](const ScanPage& page) mutable {
               for (const auto& [key, value] : page.entries) {
                 const auto partition = PartitionKey::of_record(key);
                 if (!partition) return store.fail("a stored record's key is damaged");
                 // The last is still being added to.
                 if (ranking.empty() || ranking.back().first != partition->token().value) {
                   if (ranking.size() >= kMostTallies) keep_top(ranking);
                   ranking.emplace_back(partition->token().value,
                                        PartitionTally{name_start(partition->name())});
                 }
                 ranking.back().second.amount += key.size() + value.size();
                 ++ranking.back().second.records;
               }
               if (page.end != end) {
                 return weigh_from(store, {page.end, end}, std::move(ranking), std::move(done));
               }
               done(success({{"partitions", ranking_report(std::move(ranking), "bytes")}}));
             });
}

}  // namespace

void sample_partitions(AdminRequest& request, std::uint32_t db, Duration time) {
  Shards& shards = request.node.sync.shards;
  std::vector<std::shared_ptr<HotPartitions>> samples;
  for (Shard* shard : shards.hold_all()) {
    if (shard->on_submit) throw Refused("another toppartitions is sampling this node; wait for it");
    shard->on_submit = [db, sample = samples.emplace_back(std::make_shared<HotPartitions>())](
                           std::uint32_t used, std::string_view partition) {
      if (used == db) sample->count(partition);
    };
  }
  request.node.context.runtime.after(
      time, [&shards, samples = std::move(samples), done = std::move(request.done)]() mutable {
        for (Shard* shard : shards.hold_all()) shard->on_submit = nullptr;
        Ranking ranking;
        std::uint64_t commands = 0;
        for (const auto& sample : samples) {
          commands += sample->commands;
          ranking.insert(ranking.end(), sample->tallies.begin(), sample->tallies.end());
        }
        done(success({{"commands", commands},
                      {"partitions", ranking_report(std::move(ranking), "commands")}}));
      });
}

void weigh_partitions(AdminRequest& request, Generation keyspace) {
  weigh_from(request.node.context.store, span_of(keyspace), {}, std::move(request.done));
}

}  // namespace gyre
