#include "storage/backlog.hpp"

#include <xxhash.h>

#include <algorithm>
#include <array>

#include "ring/support/invariant.hpp"

namespace gyre {
namespace {

constexpr std::size_t kMostListed = 20'000;

// Overwritten edits beyond this are no garbage to reclaim: they come of a load that reuses their
// space.
constexpr std::uint64_t kMostCountedGarbage = std::uint64_t{64} << 20U;

unsigned file_of(std::uint64_t segment) {
  return static_cast<unsigned>(segment % 2);
}

}  // namespace

std::uint64_t Backlog::Load::approximate_bytes() const {
  return std::max(live_bytes, std::min(closed_bytes + end.offset, kMostCountedGarbage));
}

Backlog::Backlog(std::uint64_t first_segment) : end_{first_segment, 0}, oldest_(first_segment) {}

std::uint32_t Backlog::checksum_of(std::string_view value) {
  return static_cast<std::uint32_t>(XXH3_64bits(value.data(), value.size()));
}

void Backlog::add(std::string_view group, JournalPosition end) {
  std::array<std::string_view, JournalIndex::kBatch> keys;
  std::array<Spot, JournalIndex::kBatch> spots;
  std::size_t count = 0;
  const auto put_batch = [&] {
    const std::lock_guard lock(mutex_);
    index_.put({keys.data(), std::exchange(count, 0)}, spots);
  };
  for_each_edit(group, [&](const Edit& edit) {
    if (is_note(edit.key)) return;
    keys[count] = edit.key;
    Spot& spot = spots[count] = {.file = file_of(end.segment)};
    if (const auto& value = edit.value) {
      spot.offset =
          end.offset - group.size() + static_cast<std::size_t>(value->data() - group.data());
      spot.size = static_cast<std::uint32_t>(value->size());
      spot.checksum = checksum_of(*value);
    }
    if (++count == keys.size()) put_batch();
  });
  put_batch();
  reach(end);
}

void Backlog::reach(JournalPosition end) {
  const std::lock_guard lock(mutex_);
  INVARIANT(end.segment <= oldest_ + 1);
  if (end.segment > end_.segment) closed_bytes_ = end_.offset;
  end_ = std::max(end_, end);
}

std::uint64_t Backlog::want_all() {
  const std::lock_guard lock(mutex_);
  return wanted_ = end_.segment + (end_.offset > 0 ? 1 : 0);
}

void Backlog::release() {
  const std::lock_guard lock(mutex_);
  INVARIANT(oldest_ < end_.segment && index_.live_bytes(file_of(oldest_)) == 0);
  ++oldest_;
  closed_bytes_ = 0;
}

Backlog::Load Backlog::load() const {
  const std::lock_guard lock(mutex_);
  return {.end = end_,
          .oldest = oldest_,
          .wanted = wanted_,
          .closed_bytes = closed_bytes_,
          .live_bytes = index_.live_bytes(0) + index_.live_bytes(1),
          .closed_live_bytes = oldest_ < end_.segment ? index_.live_bytes(file_of(oldest_)) : 0,
          .memory = index_.memory()};
}

void Backlog::find(std::span<const std::string_view> keys,
                   std::span<std::optional<Spot>> spots) const {
  const std::lock_guard lock(mutex_);
  index_.find(keys, spots);
}

Backlog::Listing Backlog::list(const KeySpan& span, std::size_t budget) const {
  return list(span, budget, [&](std::string_view key, const Spot&) { return key < span.end; });
}

Backlog::Listing Backlog::list_closed(const KeySpan& span, std::size_t budget) const {
  return list(span, budget, [&, file = file_of(oldest_)](std::string_view key, const Spot& spot) {
    return spot.file == file && key < span.end;
  });
}

Backlog::Listing Backlog::list(const KeySpan& span, std::size_t budget,
                               JournalIndex::Filter wanted) const {
  Listing listing{.end = span.end, .oldest = oldest_};
  auto& entries = listing.entries;
  std::size_t bytes = 0;
  std::size_t counted = 0;
  for (std::optional from = span.begin; from && *from < span.end;) {
    std::unique_lock lock(mutex_);
    from = index_.list(*from, wanted, entries);
    lock.unlock();
    for (; counted < entries.size(); ++counted) {
      if (bytes > budget || counted == kMostListed) {
        listing.end = std::move(entries[counted].key);
        entries.resize(counted);
        return listing;
      }
      bytes += entries[counted].key.size() + entries[counted].spot.value_bytes();
    }
  }
  return listing;
}

void Backlog::drop_closed(const KeySpan& span) {
  const unsigned file = file_of(oldest_);
  for (std::optional from = span.begin; from && *from < span.end;) {
    const std::lock_guard lock(mutex_);
    from = index_.erase(*from, [&](std::string_view key, const Spot& spot) {
      return spot.file == file && key < span.end;
    });
  }
}

void Backlog::drop(const Entry& entry) {
  const std::lock_guard lock(mutex_);
  index_.erase(entry.key, [&](std::string_view key, const Spot& spot) {
    return spot == entry.spot && key == entry.key;
  });
}

}  // namespace gyre
