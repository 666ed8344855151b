#include "storage/store.hpp"

#include <condition_variable>
#include <cstdlib>
#include <deque>
#include <fstream>
#include <mutex>

#include "storage/leveldb_disk.hpp"
#include "tests/catch.hpp"

namespace gyre {
namespace {

namespace fs = std::filesystem;

// A Store on a real LevelDB, with this thread as its event loop.
class Rig {
 public:
  Rig() {
    std::string pattern = fs::temp_directory_path() / "gyre-store-XXXXXX";
    directory = ::mkdtemp(pattern.data());
    reopen();
  }
  ~Rig() {
    close();
    fs::remove_all(directory);
  }

  void close() {
    disk_.reset();
    store_.reset();
    tasks_.clear();
  }

  void reopen() {
    close();
    const auto post = [this](Task task) {
      const std::lock_guard lock(mutex_);
      tasks_.push_back(std::move(task));
      ready_.notify_one();
    };
    disk_.emplace(directory, post);
    store_.emplace(*disk_, post, [this](const std::string& cause) { failure = cause; });
  }

  Store& store() { return *store_; }

  template <typename Done>
  void run_until(Done done) {
    while (!done() && failure.empty()) {
      std::unique_lock lock(mutex_);
      ready_.wait(lock, [&] { return !tasks_.empty(); });
      Task task = std::move(tasks_.front());
      tasks_.pop_front();
      lock.unlock();
      task();
    }
  }

  void sync() {
    run_until([&] { return store().is_synced(store().last_write()); });
  }

  std::optional<Lookup> read(Lookup lookup) {
    std::optional<Lookup> result;
    store().read(std::move(lookup), [&](Lookup found) { result = std::move(found); });
    run_until([&] { return result.has_value(); });
    return result;
  }

  std::optional<ScanPage> scan(KeySpan span, std::size_t budget) {
    std::optional<ScanPage> result;
    store().scan(std::move(span), budget, [&](ScanPage page) { result = std::move(page); });
    run_until([&] { return result.has_value(); });
    return result;
  }

  fs::path directory;
  std::string failure;

 private:
  std::mutex mutex_;
  std::condition_variable ready_;
  std::deque<Task> tasks_;
  std::optional<LevelDbDisk> disk_;
  std::optional<Store> store_;
};

using Values = std::vector<std::optional<std::string>>;

TEST_CASE("the writes of one turn share a group, apply in order, and outlive the store") {
  Rig rig;
  const auto first = rig.store().write({"a", "1"});
  rig.store().write({"b", "2"});
  rig.store().write({"a", "3"});
  CHECK(rig.store().write({"b"}) == first);
  bool told = false;
  rig.store().when_synced(first, [&] { told = true; });
  CHECK_FALSE(told);
  rig.sync();
  CHECK(told);

  rig.reopen();
  CHECK(rig.read({{"a", "b"}})->values == Values{"3", std::nullopt});
}

TEST_CASE("a lookup keeps to its prefix and its budget") {
  Rig rig;
  rig.store().write({"a", "12345"});
  rig.store().write({"b", "67890"});
  rig.sync();
  CHECK(rig.read({.keys = {"a", "b"}, .value_prefix = 2})->values == Values{"12", "67"});
  CHECK(rig.read({.keys = {"a", "b"}, .budget = 9})->values == Values{"12345"});
}

TEST_CASE("a scan sees earlier writes, and its pages cover the span exactly") {
  Rig rig;
  for (char key = 'a'; key <= 'z'; ++key) rig.store().write({{key}, "value"});
  std::string seen;
  int pages = 0;
  for (KeySpan span{"c", "x"}; span.begin != span.end; ++pages) {
    const auto page = rig.scan(span, 20).value();
    for (const auto& entry : page.entries) seen += entry.key;
    span.begin = page.end;
  }
  CHECK(seen == "cdefghijklmnopqrstuvw");
  CHECK(pages == 6);
}

TEST_CASE("a flipped bit in a table is an error, never an answer") {
  Rig rig;
  rig.store().write({"key", std::string(500, 'v')});
  rig.sync();
  rig.reopen();  // Turns the log into a table.
  rig.close();
  for (const auto& file : fs::directory_iterator(rig.directory)) {
    if (file.path().extension() != ".ldb") continue;
    std::fstream(file.path(), std::ios::in | std::ios::out | std::ios::binary).seekp(200).put('w');
  }
  rig.reopen();

  CHECK_FALSE((GENERATE(true, false) ? rig.read({{"key"}}).has_value()
                                     : rig.scan({"a", "z"}, 1000).has_value()));
  CHECK(rig.failure.find("checksum") != std::string::npos);
  CHECK_FALSE(rig.store().is_synced(0));
}

}  // namespace
}  // namespace gyre
