#include "storage/tables.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <boost/endian/buffers.hpp>
#include <cstring>

#include "storage/salvage.hpp"

namespace gyre {
namespace {

namespace fs = std::filesystem;
using Mode = TableSet::Mode;

// Counts the writes, so that a manifest which has lost its last records is found out.
constexpr std::string_view kMarkKey = "#mark";

constexpr std::uint64_t kCompactionStepBytes = std::uint64_t{64} << 20U;
constexpr std::uint64_t kSmallManifestBytes = std::uint64_t{32} << 10U;
constexpr int kMostFalseAlarms = 8;
constexpr const char* kSalvageFile = "salvage";

std::vector<fs::path> files_in(const fs::path& directory) {
  return {fs::directory_iterator(directory), fs::directory_iterator()};
}

fs::path current_manifest(const fs::path& directory) {
  const std::string line = readable_content(directory / "CURRENT");
  return directory / line.substr(0, line.find('\n'));
}

void overwrite(const fs::path& path, std::string_view content) {
  File file(path, O_WRONLY | O_CREAT);
  file.write(0, {content});
  file.truncate(content.size());
  file.sync();
}

// In place only on a full disk, since a power cut then costs more of the table.
void replace_table(const fs::path& path, std::string_view content) {
  const auto temporary = path.parent_path() / kSalvageFile;
  try {
    overwrite(temporary, content);
    rename_file(temporary, path);
  } catch (const NoRoom&) {
    fs::remove(temporary);
    overwrite(path, content);
  }
  sync_directory(path.parent_path());
}

// A key at which the front of `span` has just over a step's bytes, chosen bit by bit.
std::string end_of_step(const TableSet& set, const KeySpan& span) {
  if (set.bytes_in(span) <= kCompactionStepBytes) return span.end;
  std::string end(16, '\xFF');
  for (char& byte : end) {
    for (unsigned bit = 0x80; bit != 0; bit >>= 1U) {
      const char before = std::exchange(byte, static_cast<char>(byte ^ bit));
      if (end <= span.begin || set.bytes_in({span.begin, end}) <= kCompactionStepBytes) {
        byte = before;
      }
    }
  }
  return end <= span.begin ? span.end : std::min(end, span.end);
}

}  // namespace

Tables::Tables(fs::path directory, Ledger& ledger, const std::atomic<bool>& stopped)
    : directory_(std::move(directory)), ledger_(ledger), stopped_(stopped) {
  if (!ledger_.get(&Facts::created)) {
    const TableSet empty(directory_, Mode::create, stopped_);
  }
  open(false);
}

template <typename Action>
auto Tables::use(Action action) {
  for (;;) {
    if (stopped_) throw Interrupted();
    std::unique_lock turn(gate_, std::try_to_lock);
    if (!turn) {
      NoWaiting::check();
      turn.lock();
    }
    std::shared_lock lock(users_);
    turn.unlock();
    if (!set_) throw std::runtime_error(failure_);
    try {
      return action(*set_);
    } catch (const Interrupted&) {
      continue;
    } catch (const Damage& damage) {
      NoWaiting::check();
      const auto opening = openings_;
      lock.unlock();
      reopen(frozen_, &damage, opening);
    }
  }
}

void Tables::reopen(bool frozen, const Damage* damage, std::optional<std::uint64_t> only_opening) {
  const std::lock_guard turn(gate_);
  if (!set_ || only_opening.value_or(openings_) != openings_) return;
  set_->env().interrupt();
  const std::lock_guard lock(users_);
  ++openings_;
  try {
    if (damage != nullptr) salvage(*damage);
    open(frozen);
  } catch (const std::runtime_error& error) {
    set_.reset();
    failure_ = error.what();
    throw std::runtime_error(failure_);
  }
}

void Tables::open(bool frozen) {
  for (;;) {
    set_.reset();
    if (ledger_.get(&Facts::rebuilding)) rebuild();
    try {
      if (!open_and_verify()) continue;
      remove_strays();
      if (!frozen) {
        set_.reset();
        set_ = std::make_unique<TableSet>(directory_, Mode::writable, stopped_);
      }
      frozen_ = frozen;
      return;
    } catch (const Damage& damage) {
      salvage(damage);
    } catch (const NoRoom&) {
      if (std::exchange(frozen, true)) throw;
    }
  }
}

// Frozen, because a writable opening deletes the tables that a damaged manifest leaves out.
bool Tables::open_and_verify() {
  try {
    set_ = std::make_unique<TableSet>(directory_, Mode::frozen, stopped_);
  } catch (const Damage& damage) {
    lose_everything(fmt::format("the manifest does not match the tables ({})", damage.what()));
    return false;
  }
  boost::endian::little_uint64_buf_t stored(0);
  set_->get(kMarkKey).value_or("").copy(reinterpret_cast<char*>(&stored), sizeof stored);
  mark_ = std::max(mark_, stored.value());
  if (stored.value() >= ledger_.get(&Facts::mark) && manifest_has_last_write()) return true;
  lose_everything("the manifest has lost its last records");
  return false;
}

// A start would replay the writes since the last mark, but an opening in between does not.
bool Tables::manifest_has_last_write() const {
  const auto path = current_manifest(directory_);
  return path.filename() != fs::path(manifest_.path).filename() ||
         sound_part_of_manifest(readable_content(path)).size() >= manifest_.size;
}

// LevelDB does this itself only after it has written a new manifest, which needs room.
void Tables::remove_strays() {
  const auto manifest = current_manifest(directory_);
  File(manifest, O_RDONLY).sync();
  sync_directory(directory_);
  const auto live = set_->files();
  for (const auto& path : files_in(directory_)) {
    const std::string name = path.filename();
    if (name.ends_with(".ldb") ? !live.contains(name)
                               : name == kSalvageFile || name.ends_with(".dbtmp") ||
                                     (name.starts_with("MANIFEST") && path != manifest)) {
      fs::remove(path);
    }
  }
}

// LevelDB does not say which table is damaged, but it is one of the last that were read.
void Tables::salvage(const Damage& damage) {
  const auto suspects = set_ ? set_->env().tables_read() : std::vector<std::string>();
  const auto live = set_ ? set_->files() : std::map<std::string, std::uint64_t>();
  set_.reset();
  for (const fs::path path : suspects) {
    if (stopped_) throw Interrupted();
    const auto recorded = live.find(path.filename());
    if (recorded == live.end()) continue;
    const auto& [name, size] = *recorded;
    std::string content = readable_content(path);
    const char* flaw = content.size() < size ? "is missing or cut short" : "fails a checksum";
    content.resize(size);
    const auto salvage = salvage_table(content);
    if (!salvage) continue;

    false_alarms_ = 0;
    const auto cause = fmt::format("{} {}", name, flaw);
    if (salvage->table.size() != size) return lose_everything(cause);
    ledger_.update([&](Facts& facts) {
      facts.add_losses(salvage->lost, cause);
      if (!salvage->lost.empty() && salvage->lost.front().begin <= kMarkKey) facts.mark = 0;
    });
    return replace_table(path, salvage->table);
  }
  if (++false_alarms_ <= kMostFalseAlarms) return;
  throw std::runtime_error(fmt::format(
      "reads keep failing ({}) though the tables are sound: check the machine's memory and disk",
      damage.what()));
}

void Tables::lose_everything(const std::string& cause) {
  manifest_ = {};
  ledger_.update([&](Facts& facts) {
    facts.add_losses({span_of_everything()}, cause);
    facts.mark = 0;
    facts.rebuilding = true;
  });
}

void Tables::rebuild() {
  // LevelDB would drop a table whose index is damaged, and cannot list one that is empty.
  for (const auto& path : files_in(directory_)) {
    if (stopped_) throw Interrupted();
    if (path.extension() != ".ldb") continue;
    const std::string content = readable_content(path);
    const auto salvage = salvage_table(content);
    if (is_empty_table(salvage ? salvage->table : content)) {
      fs::remove(path);
    } else if (salvage) {
      replace_table(path, salvage->table);
    }
  }
  // All tables land in level 0, where a read takes the newest file to have the newest value.
  TableSet(directory_, Mode::rebuild, stopped_).compact(span_of_everything());
  fs::remove_all(directory_ / "lost");
  ledger_.update([](Facts& facts) { facts.rebuilding = false; });
}

std::optional<std::string> Tables::get(std::string_view key) {
  if (!is_note(key)) return use([&](const TableSet& set) { return set.get(key); });
  NoWaiting::check();
  return ledger_.note(key);
}

ScanPage Tables::scan(const KeySpan& span, std::size_t budget) {
  ScanPage page = use([&](const TableSet& set) { return set.scan(span, budget); });
  std::erase_if(page.entries, [](const ScanPage::Entry& entry) { return entry.key == kMarkKey; });
  if (page.end <= kNotePrefix) return page;
  for (auto& [key, value] : ledger_.get(&Facts::notes)) {
    if (key < span.begin || key >= page.end) continue;
    const auto at = std::ranges::lower_bound(page.entries, key, {}, &ScanPage::Entry::key);
    page.entries.insert(at, {std::move(key), std::move(value)});
  }
  return page;
}

void Tables::write(absl::FunctionRef<void(TableSet&)> fill, bool mark) {
  use([&](TableSet& set) {
    if (frozen_) throw NoRoom("the disk has no room for tables");
    fill(set);
    if (mark) set.put(kMarkKey, bytes_of(boost::endian::little_uint64_buf_t(++mark_)));
    set.flush();
    manifest_ = set.env().manifest();
    if (mark) ledger_.update([&](Facts& facts) { facts.mark = mark_; });
    false_alarms_ = 0;
  });
}

std::string Tables::compact_some(const KeySpan& span) {
  return use([&](TableSet& set) {
    if (frozen_) throw NoRoom("the disk has no room for tables");
    std::string end = end_of_step(set, span);
    set.compact({span.begin, end});
    return end;
  });
}

void Tables::tend() {
  use([](TableSet& set) { set.check_background(); });
  if (ledger_.get(&Facts::mark) == 0) write([](TableSet&) {}, true);
}

void Tables::shorten_manifest() {
  const bool large = use([&](const TableSet& set) {
    std::error_code missing;
    return fs::file_size(current_manifest(directory_), missing) >
           kSmallManifestBytes + set.bytes_in(span_of_everything()) / 100;
  });
  if (large) reopen(false);
}

std::uint64_t Tables::bytes_in(const KeySpan& span) {
  return use([&](const TableSet& set) { return set.bytes_in(span); });
}

int Tables::level0_files() {
  return use([](const TableSet& set) { return set.level0_files(); });
}

void Tables::freeze() {
  if (!frozen_) reopen(true);
}

void Tables::try_to_thaw() {
  reopen(false);
}

}  // namespace gyre
