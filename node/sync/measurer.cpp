#include "node/sync/measurer.hpp"

#include <algorithm>
#include <utility>

namespace gyre {
namespace {

constexpr std::size_t kMostMeasuring = 64;
constexpr std::size_t kSampleBytes = std::size_t{64} << 10U;

}  // namespace

void Measurer::receive(const Caller& caller) {
  if (serving_.size() >= kMostMeasuring && !serving_.contains(caller.node)) {
    return sync_.exchange.answer(caller, Declined{});
  }
  if (!serving_.insert_or_assign(caller.node, caller.id).second) return;
  // So the scans meet all that was accepted in earlier epochs.
  sync_.context.store.when_all_synced(
      [this, job = Job{caller.node, sync_.context.standing.epoch(), sync_.shards.doubts()}] {
        sample_from(job, span_of_all_data().begin);
      });
}

void Measurer::sample_from(Job job, const std::string& key) {
  const KeySpan rest{key, span_of_all_data().end};
  if (rest.empty()) return finish(std::move(job));
  sync_.context.store.scan(
      rest, kSampleBytes, [this, job = std::move(job)](const ScanPage& sample) mutable {
        if (sample.entries.empty()) return sample_from(std::move(job), sample.end);
        const auto first = PartitionKey::of_record(sample.entries.front().key);
        if (!first) return sync_.context.store.fail("a stored record's key is damaged");
        const KeySpan keyspace = span_of(first->keyspace());
        job.sizes.used.push_back({first->keyspace(), extrapolate(sample, keyspace)});
        sample_from(std::move(job), keyspace.end);
      });
}

// Keys are spread evenly, unless one large partition fills the sample. Then the store's size is all
// that there is to go by.
std::uint64_t Measurer::extrapolate(const ScanPage& sample, const KeySpan& keyspace) const {
  constexpr double kLeastFraction = 1e-9;
  double bytes = 0;
  for (const auto& [key, value] : sample.entries) {
    if (key < keyspace.end) bytes += static_cast<double>(key.size() + value.size());
  }
  double held = kLeastFraction;
  double sampled = kLeastFraction;
  for (const auto& zone : sync_.zones.all()) {
    if (zone.gained || !keyspace.covers(zone.span)) continue;
    held += fraction_of(zone.span);
    sampled += fraction_of(intersection(zone.span, {keyspace.begin, sample.end}));
  }
  const double stored =
      std::max(bytes, static_cast<double>(sync_.context.store.approximate_bytes()));
  const auto& entries = sample.entries;
  const bool lumpy = sample.end < keyspace.end &&
                     PartitionKey::of_record(entries[entries.size() / 2].key) ==
                         PartitionKey::of_record(entries.back().key) &&
                     bytes >= kSampleBytes;
  const double most = std::min(stored / held, 0x1p62);
  return static_cast<std::uint64_t>(lumpy ? most : std::min(bytes / sampled, most));
}

void Measurer::finish(Job job) {
  const Caller caller{job.caller, serving_.extract(job.caller).mapped()};
  Shards& shards = sync_.shards;
  if (job.epoch != sync_.context.standing.epoch() ||
      job.doubts.additions() != shards.doubts().additions()) {
    return sync_.exchange.answer(caller, Declined{});
  }
  // What it may have forgotten does not count as empty.
  auto& used = job.sizes.used;
  for (const auto& keyspace : sync_.context.standing.topology->ring().keyspaces) {
    if (job.doubts.overlaps(span_of(keyspace.generation)) &&
        std::ranges::count(used, keyspace.generation, &Sizes::Entry::keyspace) == 0) {
      used.push_back({keyspace.generation});
    }
  }
  job.sizes.purge_floor = shards.pledges().purge_floor;
  sync_.exchange.answer(caller, std::move(job.sizes));
}

}  // namespace gyre
