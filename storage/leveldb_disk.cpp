#include "storage/leveldb_disk.hpp"

#include <fmt/format.h>
#include <leveldb/db.h>
#include <leveldb/env.h>
#include <leveldb/filter_policy.h>
#include <leveldb/write_batch.h>

#include <utility>  // Asio 1.74 needs this first.
// clang-format off
#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>
// clang-format on
#include <atomic>
#include <boost/endian/buffers.hpp>
#include <cstring>
#include <random>
#include <stdexcept>
#include <thread>
#include <tuple>

#include "storage/journal.hpp"
#include "storage/pacing.hpp"

namespace gyre {
namespace {

constexpr std::size_t kBulkWriteBytes = std::size_t{4} << 20U;

constexpr const char* kCheckpointKey = "#checkpoint";

// The tables hold every segment of the journal before `next_segment`.
struct Checkpoint {
  char format = kDataFormat;
  boost::endian::little_uint64_buf_t salt;
  boost::endian::little_uint64_buf_t next_segment;
};

template <typename Action>
DiskError attempt(Action action) {
  try {
    action();
    return std::nullopt;
  } catch (const std::runtime_error& error) {
    return error.what();
  }
}

void check(const leveldb::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

leveldb::Slice slice_of(std::string_view bytes) {
  return {bytes.data(), bytes.size()};
}

// LevelDB does not sync the directory entry of a new log, so a power cut could take away a whole
// log of synced writes.
class LogSyncingEnv final : public leveldb::EnvWrapper {
 public:
  LogSyncingEnv() : EnvWrapper(leveldb::Env::Default()) {}

  // Ends a long compaction at its next file. The journal still has whatever is cut short.
  std::atomic<bool> closing = false;

  leveldb::Status NewWritableFile(const std::string& name, leveldb::WritableFile** file) override {
    if (closing) return leveldb::Status::IOError("closing");
    auto status = target()->NewWritableFile(name, file);
    if (!status.ok() || !name.ends_with(".log")) return status;
    const auto error = attempt([&] { sync_directory(std::filesystem::path(name).parent_path()); });
    if (!error) return status;
    delete std::exchange(*file, nullptr);
    return leveldb::Status::IOError(*error);
  }
};

leveldb::ReadOptions verified_reads() {
  leveldb::ReadOptions options;
  options.verify_checksums = true;
  return options;
}

}  // namespace

struct LevelDbDisk::Parts {
  Callback<Task> post;
  LogSyncingEnv env;
  std::unique_ptr<const leveldb::FilterPolicy> bloom{leveldb::NewBloomFilterPolicy(10)};
  std::unique_ptr<leveldb::DB> db;
  std::uint64_t salt = 0;
  std::optional<Journal> journal;
  std::uint64_t open_segment = 1;
  std::size_t open_bytes = 0;
  std::size_t absorbing_bytes = 0;
  std::atomic<double> left_to_absorb = 0;  // The share of those.
  // Last, so that their threads end before anything they use.
  boost::asio::thread_pool appender{1};
  boost::asio::thread_pool absorber{1};
  boost::asio::thread_pool reader{4};  // So that one read from a cold disk does not hold up all.
  boost::asio::thread_pool scanner{1};
  boost::asio::thread_pool reclaimer{1};

  void open_tables(const std::filesystem::path& directory);
  void recover(const std::filesystem::path& directory);
  void write_to_tables(const Segment& segment, std::uint64_t next_segment, bool paced);

  // Runs `work` on `thread`, and then `done` on the event loop. Both get `results`.
  template <typename Work, typename... Results>
  void run(boost::asio::thread_pool& thread, Work work, Callback<DiskError, Results...> done,
           Results... results) {
    boost::asio::post(thread, [this, work = std::move(work), done = std::move(done),
                               results = std::tuple(std::move(results)...)]() mutable {
      auto error = attempt([&] { std::apply(work, results); });
      post([done = std::move(done), arguments = std::tuple_cat(std::tuple(std::move(error)),
                                                               std::move(results))]() mutable {
        std::apply(done, std::move(arguments));
      });
    });
  }
};

void LevelDbDisk::Parts::open_tables(const std::filesystem::path& directory) {
  leveldb::Options options;
  options.env = &env;
  options.create_if_missing = true;
  options.paranoid_checks = true;
  options.filter_policy = bloom.get();
  // Small, uncompressed blocks: a point read verifies and searches a whole block.
  options.block_size = 1024;
  options.compression = leveldb::kNoCompression;
  // Large level-0 files and small others. With larger ones LevelDB puts each new file in level 1,
  // and at once merges it into the rest instead of gathering four.
  options.write_buffer_size = std::size_t{64} << 20U;
  options.max_file_size = std::size_t{4} << 20U;
  options.max_open_files = 4000;
  leveldb::DB* opened = nullptr;
  check(leveldb::DB::Open(options, directory.string(), &opened));
  db.reset(opened);
}

// At most two segments can be missing from the tables: the open one, and one being absorbed.
void LevelDbDisk::Parts::recover(const std::filesystem::path& directory) {
  std::string stored;
  if (const auto status = db->Get(verified_reads(), kCheckpointKey, &stored); status.IsNotFound()) {
    std::random_device entropy;
    salt = std::uniform_int_distribution<std::uint64_t>()(entropy);
  } else {
    check(status);
    Checkpoint checkpoint{};
    if (stored.size() != sizeof checkpoint || stored.front() != kDataFormat) {
      throw std::runtime_error("it is in a format that this version of Gyre does not know");
    }
    std::memcpy(&checkpoint, stored.data(), sizeof checkpoint);
    salt = checkpoint.salt.value();
    open_segment = checkpoint.next_segment.value();
  }
  journal.emplace(directory, salt);
  Segment missing = journal->read(open_segment++);
  for (auto& group : journal->read(open_segment++)) missing.push_back(std::move(group));
  write_to_tables(missing, open_segment, false);
}

// In key order, which costs LevelDB a fraction of random inserts. Each batch is synced, since a
// later sync would not cover it across a change of LevelDB's log.
void LevelDbDisk::Parts::write_to_tables(const Segment& segment, std::uint64_t next_segment,
                                         bool paced) {
  leveldb::WriteBatch batch;
  const auto write_batch = [&] {
    leveldb::WriteOptions options;
    options.sync = true;
    check(db->Write(options, &batch));
    batch.Clear();
  };
  const auto edits = net_effect(segment);
  for (std::size_t i = 0; i < edits.size(); ++i) {
    const auto& [key, value] = edits[i];
    value ? batch.Put(slice_of(key), slice_of(*value)) : batch.Delete(slice_of(key));
    if (batch.ApproximateSize() < kBulkWriteBytes) continue;
    write_batch();
    if (env.closing) throw std::runtime_error("closing");
    left_to_absorb = 1 - static_cast<double>(i) / static_cast<double>(edits.size());
    std::string files;
    db->GetProperty("leveldb.num-files-at-level0", &files);
    if (paced) std::this_thread::sleep_for(bulk_write_pause(std::stoi(files)));
  }
  left_to_absorb = 0;
  Checkpoint checkpoint{};
  checkpoint.salt = salt;
  checkpoint.next_segment = next_segment;
  batch.Put(kCheckpointKey, {reinterpret_cast<const char*>(&checkpoint), sizeof checkpoint});
  write_batch();
}

LevelDbDisk::LevelDbDisk(const std::filesystem::path& directory, Callback<Task> post)
    : parts_(std::make_unique<Parts>()) {
  parts_->post = std::move(post);
  const auto error = attempt([&] {
    parts_->open_tables(directory);
    parts_->recover(directory);
  });
  if (!error) return;
  throw std::runtime_error(
      fmt::format("cannot open the data in {}: {}. Check the disk's free space and the directory's "
                  "permissions. If the files are damaged, start a new node in an empty directory.",
                  directory.string(), *error));
}

LevelDbDisk::~LevelDbDisk() {
  parts_->env.closing = true;
}

void LevelDbDisk::append(std::shared_ptr<const Group> group, Callback<DiskError> done) {
  const auto pause =
      append_pause(group->bytes().size(),
                   static_cast<double>(parts_->open_bytes) +
                       static_cast<double>(parts_->absorbing_bytes) * parts_->left_to_absorb);
  parts_->open_bytes += group->bytes().size();
  parts_->run(
      parts_->appender,
      [&journal = *parts_->journal, segment = parts_->open_segment, group = std::move(group),
       pause] {
        std::this_thread::sleep_for(pause);
        journal.append(segment, *group);
      },
      std::move(done));
}

void LevelDbDisk::absorb(Segment segment, Callback<DiskError> done) {
  Parts& parts = *parts_;
  parts.absorbing_bytes = std::exchange(parts.open_bytes, 0);
  parts.left_to_absorb = 1;
  parts.run(
      parts.absorber,
      [&parts, segment = std::move(segment), next = ++parts.open_segment] {
        parts.write_to_tables(segment, next, true);
      },
      std::move(done));
}

void LevelDbDisk::read(std::vector<Lookup> lookups, Callback<DiskError, std::vector<Lookup>> done) {
  const auto get = [&db = *parts_->db](const std::string& key) -> std::optional<std::string> {
    std::string value;
    const auto status = db.Get(verified_reads(), key, &value);
    if (status.IsNotFound()) return std::nullopt;
    check(status);
    return value;
  };
  parts_->run(
      parts_->reader,
      [get](std::vector<Lookup>& all) {
        for (auto& lookup : all) lookup.fill(get);
      },
      std::move(done), std::move(lookups));
}

void LevelDbDisk::scan(KeySpan span, std::size_t budget, Callback<DiskError, ScanPage> done) {
  auto fill = [&db = *parts_->db, span = std::move(span), budget](ScanPage& page) {
    auto options = verified_reads();
    options.fill_cache = false;
    const std::unique_ptr<leveldb::Iterator> at(db.NewIterator(options));
    page.end = span.end;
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
  };
  parts_->run(parts_->scanner, std::move(fill), std::move(done), ScanPage());
}

void LevelDbDisk::reclaim(KeySpan span, Callback<DiskError> done) {
  auto compact = [&db = *parts_->db, span = std::move(span)] {
    const leveldb::Slice begin(span.begin);
    const leveldb::Slice end(span.end);
    db.CompactRange(&begin, &end);
  };
  parts_->run(parts_->reclaimer, std::move(compact), std::move(done));
}

std::uint64_t LevelDbDisk::approximate_bytes() const {
  const auto span = span_of_all_data();
  const leveldb::Range range(span.begin, span.end);
  std::uint64_t in_tables = 0;
  parts_->db->GetApproximateSizes(&range, 1, &in_tables);
  std::string in_memory;
  parts_->db->GetProperty("leveldb.approximate-memory-usage", &in_memory);
  return in_tables + std::stoull(in_memory);
}

}  // namespace gyre
