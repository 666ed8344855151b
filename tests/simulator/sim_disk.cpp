#include "tests/simulator/sim_disk.hpp"

#include <memory>
#include <utility>

namespace gyre {

// Other things happen both before the effect and between it and the report.
void SimDisk::take_time(Duration least, Duration most, Task effect, Task report) {
  runtime_.after(runtime_.random().between(least, most),
                 [this, least, effect = std::move(effect), report = std::move(report)]() mutable {
                   effect();
                   runtime_.after(runtime_.random().between(0us, least), std::move(report));
                 });
}

void SimDisk::write(std::vector<Edit> edits, Callback<DiskError> done) {
  take_time(
      least_sync, most_sync,
      [this, edits = std::move(edits)]() mutable {
        if (failing) return;
        for (auto& [key, value] : edits) {
          if (value) {
            platter_[key] = std::move(*value);
          } else {
            platter_.erase(key);
          }
        }
      },
      [this, done = std::move(done)]() mutable {
        done(failing ? DiskError("No space left on device") : std::nullopt);
      });
}

void SimDisk::read(std::vector<Lookup> lookups, Callback<DiskError, std::vector<Lookup>> done) {
  const auto shared = std::make_shared<std::vector<Lookup>>(std::move(lookups));
  take_time(
      50us, 500us,
      [this, shared] {
        for (auto& lookup : *shared) {
          lookup.fill([&](const std::string& key) {
            const auto found = platter_.find(key);
            return found == platter_.end() ? std::nullopt : std::optional(found->second);
          });
        }
      },
      [shared, done = std::move(done)]() mutable { done(std::nullopt, std::move(*shared)); });
}

void SimDisk::scan(KeySpan span, std::size_t budget, Callback<DiskError, ScanPage> done) {
  const auto page = std::make_shared<ScanPage>();
  take_time(
      50us, 500us,
      [this, page, span = std::move(span), budget] {
        page->end = span.end;
        std::size_t bytes = 0;
        for (auto at = platter_.lower_bound(span.begin);
             at != platter_.end() && at->first < span.end; ++at) {
          if (bytes > budget || page->entries.size() == most_page_entries) {
            page->end = at->first;
            break;
          }
          bytes += at->first.size() + at->second.size();
          page->entries.push_back({at->first, at->second});
        }
      },
      [page, done = std::move(done)]() mutable { done(std::nullopt, std::move(*page)); });
}

}  // namespace gyre
