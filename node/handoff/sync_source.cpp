#include "node/handoff/sync_source.hpp"

#include <xxhash.h>

#include <utility>

namespace gyre {
namespace {

// A page is installed in one loop turn, so a larger one would show in clients' latency.
constexpr std::size_t kPageBytes = std::size_t{128} << 10U;
constexpr std::size_t kMostScans = 64;

}  // namespace

std::uint64_t digest_of(const std::vector<KeyedRecord>& records) {
  std::uint64_t digest = 0;
  for (const auto& [key, record] : records) {
    const auto version = encode_record({record.version});
    digest = XXH3_64bits_withSeed(key.data(), key.size(), digest);
    digest = XXH3_64bits_withSeed(version.data(), version.size(), digest);
  }
  return digest;
}

// Having adopted the joint epoch, this node accepts nothing from earlier ones, and the scan sees
// all that it accepted before.
bool SyncSource::can_serve(const Fetch& fetch) const {
  const Standing& standing = context_.standing;
  if (!standing.topology || fetch.epoch != standing.epoch()) return false;
  const Keyspace* keyspace = standing.topology->keyspace(fetch.keyspace);
  if (keyspace == nullptr) return false;
  const auto routes = standing.topology->routes(*keyspace);
  const auto route = std::partition_point(routes.begin(), routes.end(), [&](const Route& r) {
    return r.range.last < fetch.range.last;
  });
  const KeySpan whole = span_of(fetch.keyspace, fetch.range);
  return route != routes.end() && route->range == fetch.range &&
         contains(route->current, standing.number) && whole.begin <= fetch.span.begin &&
         fetch.span.end <= whole.end;
}

void SyncSource::receive(NodeId from, const Fetch& fetch) {
  if (scans_ >= kMostScans || !can_serve(fetch)) return;
  ++scans_;
  if (std::exchange(epoch_, fetch.epoch) != fetch.epoch) sees_ = context_.store.last_write();
  // A witness reads further, so that a few records more do not cut the source's page short.
  const auto budget = fetch.digest ? 4 * kPageBytes : kPageBytes;
  context_.store.scan(fetch.span, budget, sees_, [this, from, fetch](ScanPage scanned) {
    --scans_;
    if (can_serve(fetch)) answer(from, fetch, std::move(scanned));
  });
}

void SyncSource::answer(NodeId to, const Fetch& fetch, ScanPage scanned) {
  Page page{.id = fetch.id, .end = std::move(scanned.end)};
  for (auto& [key, value] : scanned.entries) {
    const auto partition = PartitionKey::of_record(key);
    const bool version_only = fetch.digest && partition && key == partition->head_key();
    auto record = decode_record(std::string_view(value).substr(
        0, version_only ? kRecordHeaderBytes : std::string_view::npos));
    if (!partition || !record) return context_.store.fail("a stored record is damaged");
    page.records.push_back({std::move(key), std::move(*record)});
  }
  page.same = fetch.digest && page.end == fetch.span.end && digest_of(page.records) == fetch.digest;
  if (page.same) page.records.clear();
  context_.messenger.send(to, SyncMessage(std::move(page)), Lane::bulk);
}

}  // namespace gyre
