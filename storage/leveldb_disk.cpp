#include "storage/leveldb_disk.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <leveldb/db.h>
#include <leveldb/env.h>
#include <leveldb/filter_policy.h>
#include <leveldb/write_batch.h>
#include <unistd.h>

#include <utility>  // Asio 1.74 needs this first.
// clang-format off
#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>
// clang-format on
#include <stdexcept>
#include <system_error>

namespace gyre {
namespace {

// LevelDB does not sync the directory entry of a new log, so a power cut could take away a whole
// log of synced writes.
class LogSyncingEnv final : public leveldb::EnvWrapper {
 public:
  LogSyncingEnv() : EnvWrapper(leveldb::Env::Default()) {}

  leveldb::Status NewWritableFile(const std::string& name, leveldb::WritableFile** file) override {
    auto status = target()->NewWritableFile(name, file);
    if (!status.ok() || !name.ends_with(".log")) return status;
    const auto error = sync_directory(std::filesystem::path(name).parent_path());
    if (!error) return status;
    delete std::exchange(*file, nullptr);
    return leveldb::Status::IOError(*error);
  }
};

DiskError error_of(const leveldb::Status& status) {
  return status.ok() ? DiskError() : status.ToString();
}

leveldb::ReadOptions verified_reads() {
  leveldb::ReadOptions options;
  options.verify_checksums = true;
  return options;
}

}  // namespace

DiskError sync_directory(const std::filesystem::path& directory) {
  const int descriptor = ::open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  DiskError error;
  if (descriptor < 0 || ::fsync(descriptor) != 0) {
    error = fmt::format("cannot sync {}: {}", directory.string(),
                        std::generic_category().message(errno));
  }
  if (descriptor >= 0) ::close(descriptor);
  return error;
}

struct LevelDbDisk::Parts {
  Callback<Task> post;
  LogSyncingEnv env;
  std::unique_ptr<const leveldb::FilterPolicy> bloom{leveldb::NewBloomFilterPolicy(10)};
  std::unique_ptr<leveldb::DB> db;
  // Last, so that their threads end before anything they use.
  boost::asio::thread_pool writer{1};
  boost::asio::thread_pool reader{1};
  boost::asio::thread_pool scanner{1};
  boost::asio::thread_pool reclaimer{1};

  // Runs `job` on `thread`; it returns the task that reports back on the event loop.
  template <typename Job>
  void run(boost::asio::thread_pool& thread, Job job) {
    boost::asio::post(thread, [this, job = std::move(job)]() mutable { post(job(*db)); });
  }
};

LevelDbDisk::LevelDbDisk(const std::filesystem::path& directory, Callback<Task> post)
    : parts_(std::make_unique<Parts>()) {
  parts_->post = std::move(post);
  leveldb::Options options;
  options.env = &parts_->env;
  options.create_if_missing = true;
  options.paranoid_checks = true;
  options.filter_policy = parts_->bloom.get();
  // Small, uncompressed blocks: a point read verifies and searches a whole block.
  options.block_size = 1024;
  options.compression = leveldb::kNoCompression;
  // Few, large level-0 files: LevelDB stalls writes once there are eight.
  options.write_buffer_size = std::size_t{64} << 20U;
  options.max_file_size = std::size_t{32} << 20U;

  leveldb::DB* db = nullptr;
  const auto status = leveldb::DB::Open(options, directory.string(), &db);
  parts_->db.reset(db);
  if (!status.ok()) {
    throw std::runtime_error(fmt::format(
        "cannot open the data in {}: {}. {}", directory.string(), status.ToString(),
        status.IsCorruption()
            ? "The files are damaged: restore them, or start a new node in an empty directory."
            : "Check the disk's free space and the directory's permissions."));
  }
}

LevelDbDisk::~LevelDbDisk() = default;

void LevelDbDisk::write(std::vector<Edit> edits, Callback<DiskError> done) {
  parts_->run(parts_->writer,
              [edits = std::move(edits), done = std::move(done)](leveldb::DB& db) mutable {
                leveldb::WriteBatch batch;
                for (const auto& edit : edits) {
                  edit.value ? batch.Put(edit.key, *edit.value) : batch.Delete(edit.key);
                }
                leveldb::WriteOptions options;
                options.sync = true;
                return [error = error_of(db.Write(options, &batch)),
                        done = std::move(done)]() mutable { done(std::move(error)); };
              });
}

void LevelDbDisk::read(std::vector<Lookup> lookups, Callback<DiskError, std::vector<Lookup>> done) {
  parts_->run(parts_->reader, [lookups = std::move(lookups),
                               done = std::move(done)](leveldb::DB& db) mutable {
    DiskError error;
    const auto get = [&](const std::string& key) -> std::optional<std::string> {
      std::string value;
      const auto status = db.Get(verified_reads(), key, &value);
      if (status.ok()) return value;
      if (!status.IsNotFound()) error = error_of(status);
      return std::nullopt;
    };
    for (auto& lookup : lookups) lookup.fill(get);
    return [error = std::move(error), lookups = std::move(lookups),
            done = std::move(done)]() mutable { done(std::move(error), std::move(lookups)); };
  });
}

void LevelDbDisk::scan(KeySpan span, std::size_t budget, Callback<DiskError, ScanPage> done) {
  parts_->run(parts_->scanner, [span = std::move(span), budget,
                                done = std::move(done)](leveldb::DB& db) mutable {
    auto options = verified_reads();
    options.fill_cache = false;
    const std::unique_ptr<leveldb::Iterator> at(db.NewIterator(options));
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
    return [error = error_of(at->status()), page = std::move(page),
            done = std::move(done)]() mutable { done(std::move(error), std::move(page)); };
  });
}

void LevelDbDisk::reclaim(KeySpan span) {
  boost::asio::post(parts_->reclaimer, [&db = *parts_->db, span = std::move(span)] {
    const leveldb::Slice begin(span.begin);
    const leveldb::Slice end(span.end);
    db.CompactRange(&begin, &end);
  });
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
