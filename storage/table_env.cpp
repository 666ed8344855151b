#include "storage/table_env.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include <utility>  // Asio 1.74 needs this first.
// clang-format off
#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>
// clang-format on
#include <algorithm>
#include <array>
#include <chrono>
#include <functional>

#include "storage/pacing.hpp"
#include "storage/salvage.hpp"

namespace gyre {
namespace {

namespace fs = std::filesystem;
using leveldb::Slice;
using leveldb::Status;

bool is_manifest(const fs::path& path) {
  return path.filename().string().starts_with("MANIFEST");
}

template <typename Read>
Status status_of(Read read) {
  try {
    read();
    return {};
  } catch (const Damage& damage) {
    return Status::Corruption(damage.what());
  } catch (const std::runtime_error& error) {
    return Status::IOError(error.what());
  }
}

void require_present(const std::string& name) {
  if (!fs::exists(name)) throw Damage(fs::path(name).filename().string() + " is missing");
}

// Memory straight from the system, and straight back to it.
class Pages {
 public:
  Pages() = default;
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages() {
    if (size_ > 0) ::munmap(start_, size_);
  }

  // Only once. Null if it fails.
  char* allocate(std::size_t size) {
    start_ = ::mmap(nullptr, size, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (start_ == MAP_FAILED) return nullptr;
    size_ = size;
    return static_cast<char*>(start_);
  }

 private:
  void* start_ = nullptr;
  std::size_t size_ = 0;
};

class TableInput final : public leveldb::RandomAccessFile {
 public:
  TableInput(const std::string& name, std::shared_ptr<std::atomic<std::int64_t>> last_read)
      : file_(name, O_RDONLY), last_read_(std::move(last_read)) {}

  Status Read(std::uint64_t offset, std::size_t count, Slice* result,
              char* scratch) const override {
    last_read_->store(std::chrono::steady_clock::now().time_since_epoch().count(),
                      std::memory_order_relaxed);
    if (char* kept = place_to_keep(count)) scratch = kept;
    return status_of([&] {
      if (file_.read(offset, scratch, count) < count) throw Damage("a table is cut short");
      // LevelDB begins with the footer, before it shares the file among threads.
      if (!has_footer_ && !is_plausible_footer({scratch, count}, offset)) {
        throw Damage("a table's footer is damaged");
      }
      if (!has_footer_) has_footer_ = true;
      *result = {scratch, count};
    });
  }

 private:
  // The first reads are the footer, the index, the filter's name and the filter. Any thread may
  // open a table and any close it, and on the heap each of them would come to hold room for all.
  char* place_to_keep(std::size_t count) const {
    if (reads_ >= kept_.size()) return nullptr;
    const std::size_t read = reads_++;
    return read < kept_.size() && count >= 2 * kPageSize ? kept_[read].allocate(count) : nullptr;
  }

  File file_;
  std::shared_ptr<std::atomic<std::int64_t>> last_read_;
  mutable std::atomic<std::size_t> reads_ = 0;
  mutable std::array<Pages, 4> kept_;
  mutable bool has_footer_ = false;
};

class StringInput final : public leveldb::SequentialFile {
 public:
  explicit StringInput(std::string content) : content_(std::move(content)), rest_(content_) {}

  Status Read(std::size_t count, Slice* result, char* /*scratch*/) override {
    *result = {rest_.data(), std::min(count, rest_.size())};
    return Skip(count);
  }

  Status Skip(std::uint64_t count) override {
    rest_.remove_prefix(std::min<std::uint64_t>(count, rest_.size()));
    return {};
  }

 private:
  std::string content_;
  std::string_view rest_;
};

struct Discard final : leveldb::WritableFile {
  Status Append(const Slice& /*data*/) override { return {}; }
  Status Close() override { return {}; }
  Status Flush() override { return {}; }
  Status Sync() override { return {}; }
};

}  // namespace

struct TableEnv::Background {
  std::function<void()> held;
  boost::asio::thread_pool thread{1};
};

template <typename Write>
Status TableEnv::guard(Write write) {
  try {
    if (stopped_) throw Interrupted();
    throw_write_failure();
    write();
    return {};
  } catch (const std::runtime_error& error) {
    const std::lock_guard lock(mutex_);
    if (!failure_) failure_ = std::current_exception();
    return Status::IOError(error.what());
  }
}

class TableEnv::Output final : public leveldb::WritableFile {
 public:
  Output(TableEnv& env, const std::string& name)
      : env_(env), path_(name), file_(name, O_WRONLY | O_CREAT | O_TRUNC) {}

  Status Append(const Slice& data) override {
    constexpr std::size_t kBufferBytes = std::size_t{256} << 10U;
    buffer_.append(data.data(), data.size());
    courtesy_.count(data.size());
    return buffer_.size() < kBufferBytes ? Status() : write_out();
  }

  // LevelDB asks for this after every block, and relies only on Sync and Close.
  Status Flush() override { return {}; }

  Status Close() override { return write_out(); }

  Status Sync() override {
    // A manifest must not outlast the directory entries of the tables that it names.
    if (is_manifest(path_)) env_.guard([&] { sync_directory(path_.parent_path()); });
    write_out();
    // This fails if either of those did.
    return env_.guard([&] {
      file_.sync();
      const std::lock_guard lock(env_.mutex_);
      if (is_manifest(path_)) env_.manifest_ = {path_, size_};
    });
  }

 private:
  Status write_out() {
    auto status = env_.guard([&] {
      file_.write(size_, {buffer_});
      file_.begin_sync();
    });
    size_ += buffer_.size();
    buffer_.clear();
    return status;
  }

  TableEnv& env_;
  fs::path path_;
  File file_;
  std::uint64_t size_ = 0;
  std::string buffer_;
  Courtesy courtesy_;
};

TableEnv::TableEnv(bool frozen, const std::atomic<bool>& stopped)
    : EnvWrapper(leveldb::Env::Default()),
      frozen_(frozen),
      stopped_(stopped),
      background_(std::make_unique<Background>()) {}

TableEnv::~TableEnv() = default;

void TableEnv::interrupt() {
  const std::lock_guard lock(mutex_);
  if (!failure_) failure_ = std::make_exception_ptr(Interrupted());
  // LevelDB does not close until what it scheduled has run.
  if (background_->held) {
    boost::asio::post(background_->thread, std::exchange(background_->held, nullptr));
  }
}

void TableEnv::Schedule(void (*work)(void*), void* argument) {
  const std::lock_guard lock(mutex_);
  const auto task = [=] { work(argument); };
  if (frozen_ && !failure_) {
    background_->held = task;
  } else {
    boost::asio::post(background_->thread, task);
  }
}

void TableEnv::throw_write_failure() const {
  const std::lock_guard lock(mutex_);
  if (failure_) std::rethrow_exception(failure_);
}

TableEnv::Manifest TableEnv::manifest() const {
  const std::lock_guard lock(mutex_);
  return manifest_;
}

std::vector<std::string> TableEnv::tables_read() const {
  std::multimap<std::int64_t, std::string, std::greater<>> by_time;
  const std::lock_guard lock(mutex_);
  for (const auto& [name, time] : last_reads_) by_time.emplace(time->load(), name);
  std::vector<std::string> names;
  names.reserve(by_time.size());
  for (auto& [time, name] : by_time) names.push_back(std::move(name));
  return names;
}

Status TableEnv::NewSequentialFile(const std::string& name, leveldb::SequentialFile** file) {
  return status_of([&] {
    require_present(name);
    std::string content = readable_content(name);
    if (is_manifest(name)) content.resize(sound_part_of_manifest(content).size());
    *file = new StringInput(std::move(content));
  });
}

Status TableEnv::NewRandomAccessFile(const std::string& name, leveldb::RandomAccessFile** file) {
  const auto last_read =
      std::make_shared<std::atomic<std::int64_t>>(std::numeric_limits<std::int64_t>::max());
  return status_of([&] {
    NoWaiting::check();
    std::unique_lock lock(mutex_);
    const auto shared = last_reads_.try_emplace(name, last_read).first->second;
    lock.unlock();
    require_present(name);
    *file = new TableInput(name, shared);
  });
}

Status TableEnv::NewWritableFile(const std::string& name, leveldb::WritableFile** file) {
  return guard([&] {
    if (frozen_ && name.ends_with(".ldb")) throw NoRoom("the disk has no room for tables");
    if (frozen_ || name.ends_with(".log")) {
      *file = new Discard;
    } else {
      *file = new Output(*this, name);
    }
  });
}

// After a failure LevelDB removes its new manifest, even if CURRENT has come to name it.
Status TableEnv::RemoveFile(const std::string& name) {
  {
    const std::lock_guard lock(mutex_);
    if (frozen_ || failure_) return {};
    last_reads_.erase(name);
  }
  return target()->RemoveFile(name);
}

Status TableEnv::RenameFile(const std::string& from, const std::string& to) {
  if (frozen_) return {};
  return guard([&] {
    rename_file(from, to);
    sync_directory(fs::path(to).parent_path());
  });
}

}  // namespace gyre
