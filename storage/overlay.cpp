#include "storage/overlay.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace gyre {
namespace {

// Goes through the keys of several lookups that have no value yet, as one series.
class Reading {
 public:
  explicit Reading(std::span<Lookup> lookups) : rest_(lookups) { begin_lookup(); }

  bool done() const { return rest_.empty(); }

  // Returns how many there are.
  std::size_t next_keys(std::span<std::string_view> keys) const {
    std::size_t count = 0;
    for (const Lookup& lookup : rest_) {
      for (auto i = lookup.values.size(); i < lookup.keys.size(); ++i) {
        keys[count++] = lookup.keys[i];
        if (count == keys.size()) return count;
      }
    }
    return count;
  }

  // Takes the next key's value. Returns false if it passes the budget, and so keys are skipped.
  bool take(std::optional<std::string> value) {
    Lookup& lookup = rest_.front();
    if (value && value->size() > lookup.value_prefix) value = value->substr(0, lookup.value_prefix);
    bytes_ += value ? value->size() : 0;
    const bool fits = bytes_ <= lookup.budget;
    if (fits) lookup.values.push_back(std::move(value));
    if (!fits || is_complete(lookup)) {
      rest_ = rest_.subspan(1);
      begin_lookup();
    }
    return fits;
  }

 private:
  static bool is_complete(const Lookup& lookup) {
    return lookup.values.size() == lookup.keys.size();
  }

  void begin_lookup() {
    while (!done() && is_complete(rest_.front())) rest_ = rest_.subspan(1);
    if (done()) return;
    Lookup& lookup = rest_.front();
    lookup.values.reserve(lookup.keys.size());
    bytes_ = 0;
    for (const auto& value : lookup.values) bytes_ += value ? value->size() : 0;
  }

  std::span<Lookup> rest_;
  std::size_t bytes_ = 0;  // Of the first lookup's values.
};

}  // namespace

bool Overlay::read_checked(const Spot& spot, std::string& value) {
  return media_.read_journal(spot, value) && Backlog::checksum_of(value) == spot.checksum;
}

// Returns false if the key must be looked up again. The spot was found when the oldest segment was
// `oldest`: if that has been released since, wrong bytes need not be damage.
bool Overlay::fetch(std::string_view key, const Spot& spot, std::uint64_t oldest,
                    std::string& value) {
  if (read_checked(spot, value)) return true;
  std::optional<Spot> current;
  backlog_.find({&key, 1}, {&current, 1});
  if (current == spot && backlog_.oldest() == oldest) {
    lose({{std::string(key), spot}});
    lose_all_damaged();
  }
  return false;
}

// The loss comes first, since dropping an entry lets an older value show.
void Overlay::lose(const std::vector<Backlog::Entry>& ascending) {
  media_.lose({ascending.front().key, key_after(ascending.back().key)},
              fmt::format("journal-{} fails a checksum", ascending.front().spot.file));
  for (const auto& entry : ascending) backlog_.drop(entry);
}

// Damage seldom hits one value alone, and a loss for each would take too long to record.
void Overlay::lose_all_damaged() {
  const std::unique_lock lock(searching_, std::try_to_lock);
  if (!lock) return;
  std::string value;
  for (KeySpan rest = span_of_everything(); !rest.empty();) {
    auto listing = backlog_.list(rest, std::size_t{64} << 20U);
    std::erase_if(listing.entries, [&](const Backlog::Entry& entry) {
      return entry.spot.erases() || read_checked(entry.spot, value);
    });
    if (backlog_.oldest() != listing.oldest) continue;
    if (!listing.entries.empty()) lose(listing.entries);
    rest.begin = std::move(listing.end);
  }
}

void Overlay::read(std::span<Lookup> lookups) {
  std::array<std::string_view, JournalIndex::kBatch> keys;
  std::array<std::optional<Spot>, JournalIndex::kBatch> spots;
  for (Reading reading(lookups); !reading.done();) {
    const std::size_t count = reading.next_keys(keys);
    const std::uint64_t oldest = backlog_.oldest();
    backlog_.find({keys.data(), count}, spots);
    for (std::size_t i = 0; i < count; ++i) {
      std::optional<std::string> value;
      if (const auto& spot = spots[i]; !spot) {
        value = media_.get(keys[i]);
      } else if (!spot->erases() && !fetch(keys[i], *spot, oldest, value.emplace())) {
        break;
      }
      if (!reading.take(std::move(value))) break;
    }
  }
}

// The backlog comes first: an entry leaves it only once the tables have it.
ScanPage Overlay::scan(const KeySpan& span, std::size_t budget) {
  for (;;) {
    auto newer = backlog_.list(span, budget);
    auto older = media_.scan({span.begin, newer.end}, budget);
    if (auto page = merge(std::move(older), std::move(newer), budget)) return std::move(*page);
  }
}

// None if the scan must begin again.
std::optional<ScanPage> Overlay::merge(ScanPage older, Backlog::Listing newer, std::size_t budget) {
  if (newer.entries.empty()) return older;
  ScanPage page{.end = std::move(older.end)};
  auto next_older = older.entries.begin();
  std::size_t bytes = 0;
  const auto has_room_for = [&](std::string_view key) {
    if (bytes > budget && key < page.end) page.end = key;
    return key < page.end;
  };
  const auto keep_older_below = [&](std::string_view key) {
    for (; next_older != older.entries.end() && next_older->key < key &&
           has_room_for(next_older->key);
         ++next_older) {
      bytes += next_older->key.size() + next_older->value.size();
      page.entries.push_back(std::move(*next_older));
    }
  };
  auto entries = std::move(newer.entries);
  for (auto& [key, spot] : entries) {
    keep_older_below(key);
    if (!has_room_for(key)) break;
    if (next_older != older.entries.end() && next_older->key == key) ++next_older;
    // An erasure counts too, which bounds the work.
    bytes += key.size() + spot.value_bytes();
    if (spot.erases()) continue;
    std::string value;
    if (!fetch(key, spot, newer.oldest, value)) return std::nullopt;
    page.entries.push_back({std::move(key), std::move(value)});
  }
  keep_older_below(std::string(page.end));
  return page;
}

void Overlay::for_each(const Backlog::Listing& closed, absl::FunctionRef<void(const Edit&)> visit) {
  std::string value;
  for (const auto& [key, spot] : closed.entries) {
    if (spot.erases()) {
      visit({key});
    } else if (fetch(key, spot, closed.oldest, value)) {
      visit({key, value});
    }
  }
}

}  // namespace gyre
