#include "storage/store.hpp"

#include <map>

#include "ring/support/random.hpp"
#include "tests/catch.hpp"
#include "tests/storage/disk_rig.hpp"

namespace gyre {
namespace {

// A Store on a real LevelDB, with this thread as its event loop.
class Rig {
 public:
  Rig() { reopen(); }

  void reopen() {
    disk_.reopen();
    store_.emplace(
        disk_.disk(), 2000, [this](Task task) { disk_.post(std::move(task)); },
        [](const std::string& cause) { FAIL(cause); });
  }

  Store& store() { return *store_; }

  void run_until(const std::function<bool()>& done) { disk_.run_until(done); }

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

 private:
  std::optional<Store> store_;
  DiskRig disk_;  // Ends first, since its threads read the store's memory.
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

  // One that ends early does not disturb those that are read along with it.
  rig.store().read({.keys = {"a", "b", "a"}, .budget = 9}, [](const Lookup&) {});
  rig.store().read({}, [](const Lookup&) {});
  CHECK(rig.read({{"b", "c"}})->values == Values{"67890", std::nullopt});
}

TEST_CASE("a scan sees earlier writes, and its pages cover the span exactly") {
  Rig rig;
  for (char key = 'a'; key <= 'z'; ++key) rig.store().put(std::string{key}, "value");
  rig.sync();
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

}  // namespace
}  // namespace gyre
