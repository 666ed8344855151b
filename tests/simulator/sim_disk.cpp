#include "tests/simulator/sim_disk.hpp"

#include <algorithm>
#include <memory>
#include <utility>

#include "ring/support/invariant.hpp"

namespace gyre {
namespace {

using State = Drive::Damage::State;

constexpr Duration kScrubTime = 3s;
constexpr Duration kMostTimeToForget = 300ms;
constexpr Duration kRoomInterval = 20ms;

}  // namespace

SimDisk::SimDisk(Runtime& runtime, Drive& drive)
    : runtime_(runtime), drive_(drive), tables_(drive.platter) {
  std::erase_if(drive_.damages, [&](const Drive::Damage& damage) {
    return damage.state == State::forgotten && runtime_.random().chance(0.5);
  });
  for (auto& damage : drive_.damages) {
    if (damage.state == State::forgotten) damage.state = State::reported;
    if (damage.state == State::hidden) scrub_later(damage.loss.number, kScrubTime);
  }
}

// Other things happen both before the effect and between it and the report, which is given what the
// effect returned.
template <typename Effect, typename Report>
void SimDisk::take_time(Duration least, Duration most, Effect effect, Report report) {
  runtime_.after(runtime_.random().between(least, most), [this, least, effect = std::move(effect),
                                                          report = std::move(report)]() mutable {
    auto result = effect();
    runtime_.after(runtime_.random().between(0us, least),
                   [result = std::move(result), report = std::move(report)]() mutable {
                     report(std::move(result));
                   });
  });
}

void SimDisk::when_room(Room least, Task task) {
  if (drive_.room <= least) return task();
  runtime_.after(kRoomInterval, [this, least, task = std::move(task)]() mutable {
    when_room(least, std::move(task));
  });
}

void SimDisk::append(std::shared_ptr<const Group> group, Callback<DiskError> done) {
  INVARIANT(!appending_ && !failed_);
  appending_ = true;
  auto write = [this, group = std::move(group)] {
    if (!failing || runtime_.random().chance(0.5)) {
      drive_.write(*group, runtime_.random());
      journal_.push_back(group);
    }
    return failing;
  };
  auto report = [this, done = std::move(done)](bool failed) mutable {
    appending_ = false;
    failed_ = failed;
    done(failed ? DiskError(kFailure) : std::nullopt);
  };
  when_room(Room::low, [this, write = std::move(write), report = std::move(report)]() mutable {
    take_time(least_sync, most_sync, std::move(write), std::move(report));
  });
}

// In two steps, so that reads and scans meet the tables half written.
void SimDisk::absorb(Segment segment, Callback<DiskError> done) {
  INVARIANT(!appending_ && !absorbing_ && !failed_ && std::ranges::equal(segment, journal_));
  absorbing_ = true;
  const std::size_t groups = segment.size();
  auto begin = [this, segment = std::move(segment)] {
    auto edits = net_effect(segment);
    const auto share = runtime_.random().below(edits.size() + 1);
    for (std::size_t i = 0; i < share; ++i) apply_edit(edits[i], tables_);
    return edits;
  };
  auto finish = [this, groups, done = std::move(done)](const std::vector<Edit>& edits) mutable {
    for (const auto& edit : edits) apply_edit(edit, tables_);
    journal_.erase(journal_.begin(), journal_.begin() + static_cast<std::ptrdiff_t>(groups));
    absorbing_ = false;
    done(std::nullopt);
  };
  when_room(runtime_.random().chance(0.5) ? Room::ample : Room::none,
            [this, begin = std::move(begin), finish = std::move(finish)]() mutable {
              take_time(5ms, 10ms, std::move(begin), std::move(finish));
            });
}

void SimDisk::read(std::vector<Lookup> lookups, Callback<DiskError, std::vector<Lookup>> done) {
  const auto get = [this](const std::string& key) {
    find_damage([&](const Loss& loss) { return loss.span.begin <= key && key < loss.span.end; });
    const auto found = tables_.find(key);
    return found == tables_.end() ? std::nullopt : std::optional(found->second);
  };
  take_time(
      50us, 500us,
      [get, lookups = std::move(lookups)]() mutable {
        for (auto& lookup : lookups) lookup.fill(get);
        return std::move(lookups);
      },
      [done = std::move(done)](std::vector<Lookup> found) mutable {
        done(std::nullopt, std::move(found));
      });
}

void SimDisk::scan(KeySpan span, std::size_t budget, Callback<DiskError, ScanPage> done) {
  take_time(
      50us, most_scan,
      [this, span = std::move(span), budget] {
        ScanPage page{.end = span.end};
        std::size_t bytes = 0;
        for (auto at = tables_.lower_bound(span.begin); at != tables_.end() && at->first < span.end;
             ++at) {
          if (bytes > budget || page.entries.size() == most_page_entries) {
            page.end = at->first;
            break;
          }
          bytes += at->first.size() + at->second.size();
          page.entries.push_back({at->first, at->second});
        }
        ++drive_.counts.scans;
        drive_.counts.scanned_bytes += bytes;
        find_damage([&](const Loss& loss) {
          return loss.span.begin < page.end && span.begin < loss.span.end;
        });
        return page;
      },
      [done = std::move(done)](ScanPage page) mutable { done(std::nullopt, std::move(page)); });
}

void SimDisk::reclaim(KeySpan /*span*/, Callback<DiskError> done) {
  ++drive_.counts.reclaims;
  runtime_.after(runtime_.random().between(5ms, 50ms),
                 [done = std::move(done)]() mutable { done(std::nullopt); });
}

std::uint64_t SimDisk::approximate_bytes() const {
  std::uint64_t bytes = 0;
  for (const auto& [key, value] : tables_) bytes += key.size() + value.size();
  return bytes;
}

void SimDisk::damage(const KeySpan& span, Notice notice) {
  // Hidden at first in either case, since a frozen node cannot be told.
  drive_.damage(tables_, span, Notice::when_read, runtime_.random());
  scrub_later(drive_.damages.back().loss.number, notice == Notice::at_once ? 0us : kScrubTime);
  drive_.platter = tables_;
  for (const auto& group : journal_) {
    group->for_each([&](const Edit& edit) { apply_edit(edit, drive_.platter); });
  }
}

void SimDisk::scrub_later(std::uint64_t number, Duration within) {
  runtime_.after(runtime_.random().between(within / 2, within), [this, number] {
    find_damage([&](const Loss& loss) { return loss.number == number; });
  });
}

template <typename Touches>
void SimDisk::find_damage(Touches touches) {
  for (auto& damage : drive_.damages) {
    if (damage.state != State::hidden || !touches(damage.loss)) continue;
    damage.state = State::reported;
    if (on_loss_) on_loss_(damage.loss);
  }
}

void SimDisk::watch_losses(Callback<const Loss&> on_loss) {
  on_loss_ = std::move(on_loss);
  for (const auto& damage : drive_.damages) {
    if (damage.state == State::reported) on_loss_(damage.loss);
  }
}

void SimDisk::forget_loss(std::uint64_t number) {
  const auto is_it = [number](const Drive::Damage& damage) { return damage.loss.number == number; };
  const auto damage = std::ranges::find_if(drive_.damages, is_it);
  INVARIANT(damage != drive_.damages.end() && damage->state == State::reported);
  damage->state = State::forgotten;
  runtime_.after(runtime_.random().between(1ms, kMostTimeToForget),
                 [this, is_it] { std::erase_if(drive_.damages, is_it); });
}

}  // namespace gyre
