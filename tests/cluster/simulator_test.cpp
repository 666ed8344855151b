// The simulator's own faults and checks: were they toothless, every random run would pass.

#include <set>

#include "tests/catch.hpp"
#include "tests/simulator/convergence.hpp"

namespace gyre {
namespace {

const KeySpan kEverything{"", "\xFF"};

class Bench final : private Runtime {
 public:
  explicit Bench(std::uint64_t seed) : scheduler_(seed) { reopen(); }

  void reopen() {
    ++process_.life;
    reported.clear();
    Runtime& runtime = *this;
    disk.emplace(runtime, drive);
    disk->watch_losses([this](const Loss& loss) { reported.push_back(loss.number); });
  }

  void write(std::string_view key, std::optional<std::string_view> value) {
    const auto group = std::make_shared<Group>();
    value ? group->put(key, *value) : group->erase(key);
    disk->append(group, [this](const DiskError& error) { written += error ? 0 : 1; });
    run_for(10ms);
  }

  void run_for(Duration time) { scheduler_.run_for(time); }

  Drive drive;
  std::optional<SimDisk> disk;
  std::vector<std::uint64_t> reported;
  int written = 0;

 private:
  Instant now() const override { return Instant(scheduler_.now()); }
  WallTime wall_time() const override { return WallTime(scheduler_.now()); }
  Random& random() override { return scheduler_.random(); }
  void after(Duration delay, Task task) override {
    scheduler_.after(delay, process_, std::move(task));
  }
  void defer(Task task) override { after(0us, std::move(task)); }
  void log(Severity /*severity*/, const std::string& /*message*/) override {}

  Scheduler::Process process_;
  Scheduler scheduler_;
};

std::string value_at(const Platter& platter, std::string_view key) {
  return platter.contains(key) ? platter.find(key)->second : "none";
}

TEST_CASE("damage loses, reverts and revives entries, but spares notes and the journal") {
  std::map<std::string, std::set<std::string>> seen;
  for (std::uint64_t seed = 0; seed < 50; ++seed) {
    Bench bench(seed);
    for (const char* key : {"changed", "erased", "journaled", "n/note", "outside"}) {
      bench.write(key, "old");
      bench.write(key, "new");
    }
    bench.write("erased", std::nullopt);
    bench.disk->absorb([](const DiskError&) {});
    bench.run_for(1s);
    bench.write("journaled", "newest");
    bench.disk->damage({"a", "o"}, Notice::at_once);
    for (const char* key : {"changed", "erased", "journaled", "n/note", "outside"}) {
      seen[key].insert(value_at(bench.drive.platter, key));
    }
  }
  using Values = std::set<std::string>;
  CHECK(seen["changed"] == Values{"new", "none", "old"});
  CHECK(seen["erased"] == Values{"new", "none", "old"});
  CHECK(seen["journaled"] == Values{"newest"});
  CHECK(seen["n/note"] == Values{"new"});
  CHECK(seen["outside"] == Values{"new"});
}

TEST_CASE("hidden damage is reported before the scan that meets it, and until it is forgotten") {
  std::set<std::size_t> reported_after_forgetting;
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    Bench bench(seed);
    bench.disk->damage({"m", "n"}, Notice::when_read);
    std::vector<std::size_t> reported_by_then;
    for (const KeySpan& span : {KeySpan{"a", "m"}, kEverything}) {
      bench.disk->scan(span, 100, [&](const DiskError&, const ScanPage&) {
        reported_by_then.push_back(bench.reported.size());
      });
      bench.run_for(10ms);
    }
    CHECK(reported_by_then == std::vector<std::size_t>{0, 1});

    bench.reopen();
    bench.disk->forget_loss(bench.reported.at(0));
    bench.reopen();
    reported_after_forgetting.insert(bench.reported.size());
  }
  CHECK(reported_after_forgetting == std::set<std::size_t>{0, 1});
}

TEST_CASE("an append waits for room, and a failed one may have reached the platter") {
  std::set<std::string> seen;
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    Bench bench(seed);
    bench.drive.room = Room::none;
    bench.write("k", "first");
    bench.run_for(1s);
    CHECK(bench.drive.platter.empty());
    bench.drive.room = Room::low;
    bench.run_for(100ms);

    bench.disk->failing = true;
    bench.write("k", "second");
    CHECK(bench.written == 1);
    seen.insert(value_at(bench.drive.platter, "k"));
  }
  CHECK(seen == std::set<std::string>{"first", "second"});
}

TEST_CASE("the check of convergence names what is amiss") {
  SimCluster cluster({});
  const auto finds = [&](const char* text, const Convergence& wanted = {}) {
    const std::string flaw = find_divergence(cluster, wanted).value_or("no flaw");
    UNSCOPED_INFO(flaw);
    return flaw.find(text) != std::string::npos;
  };
  const auto run = [&](const char* command) {
    cluster.run(0, command);
    cluster.run_for(100ms);
  };
  run("SET k plums");
  REQUIRE(finds("no flaw"));

  SECTION("a missing record") {
    cluster[1].platter.erase(std::string(PartitionKey(Generation{1}, "k").head_key()));
    CHECK(finds("where n1:7379 has nothing"));
  }
  SECTION("an older record") {
    const Platter before = cluster[1].platter;
    run("SET k pears");
    cluster[1].platter = before;
    CHECK(finds("where n1:7379 has version"));
  }
  SECTION("a head's tombstone") {
    run("DEL k");
    CHECK(finds("head's tombstone"));
    CHECK(finds("no flaw", {.purged = false}));
  }
  SECTION("a row's tombstone") {
    run("SET {k}row pears");
    run("DEL {k}row");
    CHECK(finds("row's tombstone"));
  }
  SECTION("an expired value") {
    CHECK(finds("expired value", {.expired_text = "plums"}));
  }
  SECTION("a hint") {
    cluster[2].platter["h/"] = "";
    CHECK(finds("hint"));
  }
  SECTION("a loss") {
    cluster[2].damage({"x", "y"});
    CHECK(finds("loss"));
  }
}

}  // namespace
}  // namespace gyre
