#include "tests/simulator/sim_disk.hpp"

#include <memory>
#include <utility>

namespace gyre {
namespace {

void apply_edit(const Edit& edit, Platter& platter) {
  if (edit.value) {
    platter[std::string(edit.key)] = *edit.value;
  } else {
    platter.erase(std::string(edit.key));
  }
}

}  // namespace

// Other things happen both before the effect and between it and the report.
void SimDisk::take_time(Duration least, Duration most, Task effect, Task report) {
  runtime_.after(runtime_.random().between(least, most),
                 [this, least, effect = std::move(effect), report = std::move(report)]() mutable {
                   effect();
                   runtime_.after(runtime_.random().between(0us, least), std::move(report));
                 });
}

void SimDisk::append(std::shared_ptr<const Group> group, Callback<DiskError> done) {
  take_time(
      least_sync, most_sync,
      [this, group = std::move(group)] {
        if (!failing) group->for_each([&](const Edit& edit) { apply_edit(edit, platter_); });
      },
      [this, done = std::move(done)]() mutable {
        done(failing ? DiskError("No space left on device") : std::nullopt);
      });
}

// In two steps, so that reads and scans meet the tables half written.
void SimDisk::absorb(Segment segment, Callback<DiskError> done) {
  const auto apply_share = [this, segment = std::move(segment)](double share) {
    auto edits = net_effect(segment);
    edits.resize(static_cast<std::size_t>(share * static_cast<double>(edits.size())));
    for (const auto& edit : edits) apply_edit(edit, tables_);
  };
  take_time(
      5ms, 10ms, [this, apply_share] { apply_share(runtime_.random().fraction()); },
      [apply_share, done = std::move(done)]() mutable {
        apply_share(1);
        done(std::nullopt);
      });
}

void SimDisk::read(std::vector<Lookup> lookups, Callback<DiskError, std::vector<Lookup>> done) {
  const auto shared = std::make_shared<std::vector<Lookup>>(std::move(lookups));
  take_time(
      50us, 500us,
      [this, shared] {
        for (auto& lookup : *shared) {
          lookup.fill([&](const std::string& key) {
            const auto found = tables_.find(key);
            return found == tables_.end() ? std::nullopt : std::optional(found->second);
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
        for (auto at = tables_.lower_bound(span.begin); at != tables_.end() && at->first < span.end;
             ++at) {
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
