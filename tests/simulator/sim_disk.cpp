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

Drive::Files& files_of(Drive& drive) {
  drive.adopt_alterations();
  return drive.files;
}

}  // namespace

SimDisk::SimDisk(Runtime& runtime, Drive& drive)
    : runtime_(runtime), drive_(drive), files_(files_of(drive)), backlog_(files_.checkpoint) {
  for (const auto segment : {files_.checkpoint, files_.checkpoint + 1}) {
    backlog_.add(files_.segment(segment), {segment, files_.segment(segment).size()});
  }
  check_against_platter();
  runtime_.after(1ms, [this] { keep(); });
  std::erase_if(drive_.damages, [&](const Drive::Damage& damage) {
    return damage.state == State::forgotten && runtime_.random().chance(0.5);
  });
  for (auto& damage : drive_.damages) {
    if (damage.state == State::forgotten) damage.state = State::reported;
    if (damage.state == State::hidden) scrub_later(damage.loss.number, kScrubTime);
  }
}

void SimDisk::check_against_platter() {
  auto expected = drive_.platter.begin();
  for (KeySpan rest = span_of_everything(); !rest.empty();) {
    ScanPage page = overlay_.scan(rest, std::size_t{64} << 10U);
    for (const auto& [key, value] : page.entries) {
      INVARIANT(expected != drive_.platter.end() && expected->first == key);
      INVARIANT(expected++->second == value);
    }
    rest.begin = std::move(page.end);
  }
  INVARIANT(expected == drive_.platter.end());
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
  const Duration pause =
      room() == Room::ample ? rhythm().pause(backlog_.load(), group->bytes().size()) : 0us;
  auto write = [this, group = std::move(group)] {
    const auto segment = backlog_.load().end.segment;
    if (!failing || runtime_.random().chance(0.5)) drive_.write(*group, segment, runtime_.random());
    if (!failing) backlog_.add(group->bytes(), {segment, files_.segment(segment).size()});
    keep();
    return failing;
  };
  auto report = [this, done = std::move(done)](bool failed) mutable {
    appending_ = false;
    failed_ = failed;
    done(failed ? DiskError(kFailure) : std::nullopt);
  };
  when_room(Room::low,
            [this, pause, write = std::move(write), report = std::move(report)]() mutable {
              take_time(least_sync, most_sync + pause, std::move(write), std::move(report));
            });
}

void SimDisk::absorb(Callback<DiskError> done) {
  absorptions_.emplace_back(backlog_.want_all(), std::move(done));
  keep();
}

Rhythm SimDisk::rhythm() const {
  return Rhythm::of(segment_bytes_, headroom(), room(), 0);
}

// Returns whether a segment should be absorbed. One that ends in a failed append stays open.
bool SimDisk::review() {
  const auto load = backlog_.load();
  if (rhythm().should_close(load) && files_.segment(load.end.segment).size() == load.end.offset) {
    backlog_.reach({load.end.segment + 1, 0});
  }
  return !absorbed_to_.empty() || rhythm().should_absorb(backlog_.load());
}

void SimDisk::keep() {
  while (!absorptions_.empty() && absorptions_.front().first <= backlog_.oldest()) {
    runtime_.after(
        0us, [done = std::move(absorptions_.front().second)]() mutable { done(std::nullopt); });
    absorptions_.erase(absorptions_.begin());
  }
  if (!review() || std::exchange(keeping_, true)) return;
  when_room(runtime_.random().chance(0.5) ? Room::ample : Room::none, [this] {
    runtime_.after(runtime_.random().between(1ms, 5ms), [this] {
      keeping_ = false;
      if (review()) absorb_some();
      keep();
    });
  });
}

// In steps, so that reads, scans and power cuts meet the tables half written.
void SimDisk::absorb_some() {
  const KeySpan rest{absorbed_to_, span_of_everything().end};
  const auto step =
      backlog_.list_closed(rest, runtime_.random().below(backlog_.load().closed_bytes + 1));
  overlay_.for_each(step, [&](const Edit& edit) { apply_edit(edit, files_.tables); });
  backlog_.drop_closed({rest.begin, step.end});
  absorbed_to_ = step.end == rest.end ? "" : step.end;
  if (!absorbed_to_.empty()) return;
  backlog_.release();
  files_.segment(files_.checkpoint++).clear();
}

// The real keeper has its own thread, and may release a segment that a reader is about to read.
void SimDisk::maybe_overtake_reader() {
  if (!reading_ || !keeping_ || room() != Room::ample || !runtime_.random().chance(0.1)) return;
  reading_ = false;
  if (review()) absorb_some();
  reading_ = true;
}

bool SimDisk::read_journal(const Spot& spot, std::string& value) {
  maybe_overtake_reader();
  const std::string& file = files_.journal.at(spot.file);
  value.resize(spot.size);
  return spot.offset <= file.size() &&
         file.copy(value.data(), value.size(), spot.offset) == value.size();
}

std::optional<std::string> SimDisk::get(std::string_view key) {
  maybe_overtake_reader();
  find_damage([&](const Loss& loss) { return loss.span.contains(key); });
  const auto found = files_.tables.find(key);
  return found == files_.tables.end() ? std::nullopt : std::optional(found->second);
}

ScanPage SimDisk::scan(const KeySpan& span, std::size_t budget) {
  maybe_overtake_reader();
  ScanPage page{.end = span.end};
  std::size_t bytes = 0;
  const Platter& tables = files_.tables;
  for (auto at = tables.lower_bound(span.begin); at != tables.end() && at->first < span.end; ++at) {
    if (bytes > budget || page.entries.size() == most_page_entries) {
      page.end = at->first;
      break;
    }
    bytes += at->first.size() + at->second.size();
    page.entries.push_back({at->first, at->second});
  }
  return page;
}

void SimDisk::lose(const KeySpan& /*span*/, const std::string& /*cause*/) {
  constexpr bool kJournalIsEverDamaged = false;
  INVARIANT(kJournalIsEverDamaged);
}

void SimDisk::read(std::vector<Lookup> lookups, Callback<DiskError, std::vector<Lookup>> done) {
  take_time(
      50us, 500us,
      [this, lookups = std::move(lookups)]() mutable {
        reading_ = true;
        overlay_.read(lookups);
        reading_ = false;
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
        reading_ = true;
        ScanPage page = overlay_.scan(span, budget);
        reading_ = false;
        ++drive_.counts.scans;
        for (const auto& [key, value] : page.entries) {
          drive_.counts.scanned_bytes += key.size() + value.size();
        }
        find_damage([&](const Loss& loss) { return loss.span.overlaps({span.begin, page.end}); });
        return page;
      },
      [done = std::move(done)](ScanPage page) mutable { done(std::nullopt, std::move(page)); });
}

void SimDisk::reclaim(KeySpan /*span*/, Callback<DiskError> done) {
  absorb([this, done = std::move(done)](const DiskError&) mutable {
    ++drive_.counts.reclaims;
    runtime_.after(runtime_.random().between(5ms, 50ms),
                   [done = std::move(done)]() mutable { done(std::nullopt); });
  });
}

std::uint64_t SimDisk::approximate_bytes() const {
  std::uint64_t bytes = backlog_.load().approximate_bytes();
  for (const auto& [key, value] : files_.tables) bytes += key.size() + value.size();
  return bytes;
}

void SimDisk::damage(const KeySpan& span, Notice notice) {
  // Hidden at first in either case, since a frozen node cannot be told.
  drive_.damage_tables(span, runtime_.random());
  scrub_later(drive_.damages.back().loss.number, notice == Notice::at_once ? 0us : kScrubTime);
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
