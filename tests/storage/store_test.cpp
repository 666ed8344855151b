#include "storage/store.hpp"

#include <condition_variable>
#include <cstdlib>
#include <deque>
#include <fstream>
#include <map>
#include <mutex>

#include "ring/support/random.hpp"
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
    store_.emplace(*disk_, 2000, post, [this](const std::string& cause) { failure = cause; });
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
    store().scan(std::move(span), budget, store().last_write(),
                 [&](ScanPage page) { result = std::move(page); });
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
  const auto first = rig.store().put("a", "1");
  rig.store().put("b", "2");
  rig.store().put("a", "3");
  CHECK(rig.store().erase("b") == first);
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
  rig.store().put("a", "12345");
  rig.store().put("b", "67890");
  rig.sync();
  CHECK(rig.read({.keys = {"a", "b"}, .value_prefix = 2})->values == Values{"12", "67"});
  CHECK(rig.read({.keys = {"a", "b"}, .budget = 9})->values == Values{"12345"});
}

TEST_CASE("a scan sees earlier writes, and its pages cover the span exactly") {
  Rig rig;
  for (char key = 'a'; key <= 'z'; ++key) rig.store().put(std::string{key}, "value");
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

TEST_CASE("reads match a model across segments and restarts") {
  Rig rig;
  Random random(GENERATE(1U, 2U));
  std::map<std::string, std::optional<std::string>> model;
  const auto any_key = [&] { return "a long shared prefix " + std::to_string(random.below(60)); };
  for (int step = 0; step < 400; ++step) {
    for (auto edits = 1 + random.below(6); edits > 0; --edits) {
      const auto key = any_key();
      if (random.chance(0.2)) {
        rig.store().erase(key);
        model[key].reset();
      } else {
        rig.store().put(key,
                        *(model[key] = std::string(random.below(90), 'v') + std::to_string(step)));
      }
    }
    rig.sync();
    if (random.chance(0.03)) rig.reopen();
    const auto key = any_key();
    REQUIRE(rig.read({{key}})->values == Values{model[key]});
  }
  const auto live = std::count_if(model.begin(), model.end(),
                                  [](auto& entry) { return entry.second.has_value(); });
  CHECK(std::ssize(rig.scan({"a", "b"}, 1'000'000)->entries) == live);
}

TEST_CASE("a journal drops a torn last group, and refuses damage before a whole one") {
  Rig rig;
  rig.store().put("a", "first value");
  rig.sync();
  rig.store().put("b", "second value");
  rig.sync();
  rig.close();
  const bool last = GENERATE(true, false);
  for (const auto* name : {"journal-0", "journal-1"}) {
    std::fstream file(rig.directory / name, std::ios::in | std::ios::out | std::ios::binary);
    const std::string content(std::istreambuf_iterator<char>(file), {});
    const auto at = content.find(last ? "second value" : "first value");
    if (at != std::string::npos) file.seekp(static_cast<std::streamoff>(at)).put('X');
  }

  if (last) {
    rig.reopen();
    CHECK(rig.read({{"a", "b"}})->values == Values{"first value", std::nullopt});
  } else {
    CHECK_THROWS_AS(rig.reopen(), std::runtime_error);
  }
}

TEST_CASE("a flipped bit in a table is an error, never an answer") {
  Rig rig;
  rig.store().put("key", std::string(500, 'v'));
  rig.sync();
  rig.reopen();  // From the journal to LevelDB's log,
  rig.reopen();  // and from there to a table.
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
