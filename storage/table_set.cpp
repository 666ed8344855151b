#include "storage/table_set.hpp"

#include <fmt/format.h>
#include <leveldb/write_batch.h>
#include <sys/resource.h>

#include <algorithm>
#include <sstream>

#include "storage/key_order.hpp"
#include "storage/pacing.hpp"

// LevelDB compacts a table once a few hundred reads have looked in it in vain, since it takes each
// for a disk seek. Here each costs a look at a filter in memory, and every write begins with a
// read. No option turns that off, so the linker puts this in place of Version::UpdateStats.
bool never_compact_for_reads() asm("__wrap__ZN7leveldb7Version11UpdateStatsERKNS0_8GetStatsE");
bool never_compact_for_reads() {
  return false;
}

namespace gyre {
namespace {

struct Silence final : leveldb::Logger {
  void Logv(const char* /*format*/, std::va_list /*arguments*/) override {}
};

// An invalid argument is how LevelDB reports that CURRENT is missing.
void check(const leveldb::Status& status) {
  if (status.IsCorruption() || status.IsInvalidArgument()) throw Damage(status.ToString());
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

// A tenth of the process's descriptors, out of the quarter that clients may not have. LevelDB
// raises it to 74 if it is less.
int open_file_limit() {
  rlimit files{};
  ::getrlimit(RLIMIT_NOFILE, &files);
  return static_cast<int>(std::min<rlim_t>(files.rlim_cur / 10, 4000));
}

leveldb::Slice slice_of(std::string_view bytes) {
  return {bytes.data(), bytes.size()};
}

leveldb::ReadOptions verified_reads() {
  leveldb::ReadOptions options;
  options.verify_checksums = true;
  // The node caches what is hot, and a cached block would hide damage from a scrub.
  options.fill_cache = false;
  return options;
}

}  // namespace

TableSet::TableSet(const std::filesystem::path& directory, Mode mode,
                   const std::atomic<bool>& stopped)
    : env_(mode == Mode::frozen, stopped),
      bloom_(leveldb::NewBloomFilterPolicy(10)),
      logger_(std::make_unique<Silence>()) {
  static const KeyOrder order;
  leveldb::Options options;
  options.comparator = &order;
  options.env = &env_;
  options.info_log = logger_.get();
  options.create_if_missing = mode == Mode::create;
  options.paranoid_checks = true;
  options.filter_policy = bloom_.get();
  // Small, uncompressed blocks: a point read verifies and searches a whole block. Smaller ones
  // would need too much memory for their index.
  options.block_size = 2048;
  options.compression = leveldb::kNoCompression;
  // Only flush() ends a memtable.
  options.write_buffer_size = std::size_t{1} << 30U;
  options.max_file_size = std::size_t{4} << 20U;
  options.max_open_files = open_file_limit();
  if (mode == Mode::rebuild) check_write(leveldb::RepairDB(directory.string(), options));
  leveldb::DB* opened = nullptr;
  check_write(leveldb::DB::Open(options, directory.string(), &opened));
  db_.reset(opened);
}

TableSet::~TableSet() {
  env_.interrupt();
}

void TableSet::check_write(const leveldb::Status& status) const {
  if (status.IsIOError()) env_.throw_write_failure();
  check(status);
}

std::optional<std::string> TableSet::get(std::string_view key) const {
  std::string value;
  const auto status = db_->Get(verified_reads(), slice_of(key), &value);
  if (status.IsNotFound()) return std::nullopt;
  check(status);
  return value;
}

ScanPage TableSet::scan(const KeySpan& span, std::size_t budget) const {
  const std::unique_ptr<leveldb::Iterator> at(db_->NewIterator(verified_reads()));
  ScanPage page{.end = span.end};
  std::size_t bytes = 0;
  for (at->Seek(span.begin); at->Valid() && at->key().compare(span.end) < 0; at->Next()) {
    if (bytes > budget) {
      page.end = at->key().ToString();
      break;
    }
    bytes += at->key().size() + at->value().size();
    page.entries.push_back({at->key().ToString(), at->value().ToString()});
  }
  // An iterator skips damaged blocks, and only its status tells.
  check(at->status());
  return page;
}

std::uint64_t TableSet::bytes_in(const KeySpan& span) const {
  const leveldb::Range range(span.begin, span.end);
  std::uint64_t bytes = 0;
  db_->GetApproximateSizes(&range, 1, &bytes);
  return bytes;
}

int TableSet::level0_files() const {
  std::string count;
  db_->GetProperty("leveldb.num-files-at-level0", &count);
  return std::stoi(count);
}

// A table's line is " number:size[keys]", with unprintable bytes escaped.
std::map<std::string, std::uint64_t> TableSet::files() const {
  std::string listing;
  db_->GetProperty("leveldb.sstables", &listing);
  std::map<std::string, std::uint64_t> sizes;
  std::istringstream lines(listing);
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with(' ')) continue;
    sizes[fmt::format("{:06}.ldb", std::stoull(line))] =
        std::stoull(line.substr(line.find(':') + 1));
  }
  return sizes;
}

void TableSet::write(leveldb::WriteBatch* batch) {
  check_write(db_->Write({}, batch));
}

void TableSet::insert(Edits edits) {
  leveldb::WriteBatch batch;
  Courtesy courtesy;
  edits([&](const Edit& edit) {
    if (edit.value) {
      batch.Put(slice_of(edit.key), slice_of(*edit.value));
    } else if (get(edit.key)) {
      // A deletion that hides nothing can sink to the last level, where no compaction drops it.
      batch.Delete(slice_of(edit.key));
    }
    const std::size_t bytes = batch.ApproximateSize();
    if (bytes < Courtesy::kBytesPerTurn) return;
    write(&batch);
    batch.Clear();
    courtesy.count(bytes);
  });
  write(&batch);
}

void TableSet::put(std::string_view key, std::string_view value) {
  check_write(db_->Put({}, slice_of(key), slice_of(value)));
}

// A null batch makes LevelDB begin a new memtable, once the one before the last is in a table.
// CompactRange would do that too, but then waits for whatever compaction is running.
void TableSet::flush() {
  write(nullptr);
  write(nullptr);
}

void TableSet::compact(const KeySpan& span) {
  const leveldb::Slice begin(span.begin);
  const leveldb::Slice end(span.end);
  db_->CompactRange(&begin, &end);
  check_background();
}

void TableSet::check_background() {
  leveldb::WriteBatch nothing;
  write(&nothing);
  env_.throw_write_failure();
}

}  // namespace gyre
