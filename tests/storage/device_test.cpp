#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <atomic>

#include "tests/catch.hpp"
#include "tests/storage/disk_rig.hpp"
#include "tests/storage/files.hpp"

namespace gyre {
namespace {

namespace fs = std::filesystem;

// While it lives, `before_sync` sees each fdatasync of this program, with all writes held still.
// It returns the error to fail the call with, or zero.
class SyncHook {
 public:
  explicit SyncHook(std::function<int(const fs::path&)> hook) { set(std::move(hook)); }
  ~SyncHook() { set(nullptr); }

  static inline std::mutex mutex;
  static inline std::function<int(const fs::path&)> before_sync;

 private:
  static void set(std::function<int(const fs::path&)> hook) {
    const std::lock_guard lock(mutex);
    before_sync = std::move(hook);
  }
};

// Reading this byte of that file fails.
constexpr off_t kUnreadableByte = 100'000;
std::atomic<ino_t> unreadable_inode = 0;

// Each sector is as it was synced, or as it was written since.
std::string torn(std::string synced, std::string written, Random& random) {
  const auto [least, most] = std::minmax({synced.size(), written.size()});
  const auto size = random.chance(0.5) ? written.size() : least + random.below(most - least + 1);
  written += synced.substr(std::min(written.size(), synced.size()));
  synced.resize(size);
  written.resize(size);
  const double kept = random.chance(0.3) ? 1 : random.fraction();
  for (std::size_t at = 0; at < size; at += 512) {
    if (random.chance(kept)) synced.replace(at, 512, written, at, 512);
  }
  return synced;
}

struct PowerCut {
  std::map<std::string, std::string> files;
  std::size_t acknowledged = 0;  // Groups.
};

void survive_power_cuts(std::uint64_t seed) {
  CAPTURE(seed);
  Random random(seed);
  std::vector<PowerCut> cuts;
  std::vector<Edits> states{{}};  // After each group.
  {
    DiskRig rig;
    std::atomic<std::size_t> acknowledged = 0;
    std::map<fs::path, std::string> synced;
    Random tearing(seed);
    const SyncHook hook([&](const fs::path& file) {
      if (tearing.chance(0.25)) {
        PowerCut& cut = cuts.emplace_back(PowerCut{.acknowledged = acknowledged});
        for (const auto& path : files_named(rig.directory, "")) {
          const auto written = content_of(path);
          // CURRENT is synced under another name.
          cut.files[path.filename()] =
              path.filename() == "CURRENT" ? written : torn(synced[path], written, tearing);
        }
      }
      if (file != rig.directory) synced[file] = content_of(file);
      return 0;
    });
    rig.reopen();
    rig.absorbed.emplace();
    for (int step = 0; step < 30; ++step) {
      rig.append(rig.random_edits(random, random.chance(0.1) ? 900 : random.below(30), 1000));
      states.push_back(rig.model);
      ++acknowledged;
      if (rig.absorbed && random.chance(0.4)) rig.begin_absorb();
      if (random.chance(0.1)) REQUIRE_FALSE(rig.reclaim());
      if (random.chance(0.1)) {
        rig.reopen();
        rig.absorbed.emplace();
      }
    }
    rig.close();
  }

  REQUIRE(cuts.size() > 10);
  for (const auto& [files, acknowledged] : cuts) {
    DiskRig rig;
    for (const auto& [name, content] : files) std::ofstream(rig.directory / name) << content;
    rig.reopen();
    rig.model = states.back();
    Edits found = rig.scan_all();
    const auto is_state = [&](std::size_t groups) {
      Edits state = states[std::min(groups, states.size() - 1)];
      for (const auto& [key, value] : found) state.try_emplace(key);
      return state == found;
    };
    if (!rig.losses.empty()) FAIL(rig.losses.front().cause);
    REQUIRE((is_state(acknowledged) || is_state(acknowledged + 1)));
  }
}

TEST_CASE("a power cut keeps what was acknowledged, tears no group, and is never a loss") {
  survive_power_cuts(GENERATE(1U, 2U));
}

TEST_CASE("power cuts, for many seeds", "[.acceptance]") {
  survive_power_cuts(GENERATE(range(3U, 60U)));
}

TEST_CASE("a failed fsync is never acknowledged") {
  DiskRig rig;
  rig.reopen();
  rig.absorb();
  rig.append({{"da", "1"}});
  const std::string part = GENERATE("journal", "notes-0", "notes-1", ".ldb", "MANIFEST");
  CAPTURE(part);
  {
    const SyncHook hook([&](const fs::path& file) {
      return file.filename().string().find(part) == std::string::npos ? 0 : EIO;
    });
    const bool in_tables = part == ".ldb" || part == "MANIFEST";
    in_tables ? rig.begin_absorb() : rig.begin_append({{"db", "2"}, {"n/note", "3"}});
    const auto& outcome = in_tables ? rig.absorbed : rig.appended;
    rig.run_until([&] { return outcome.has_value(); });
    CHECK(outcome.value_or("").value_or("").ends_with("Input/output error"));
    rig.close();
  }
  rig.reopen();
  CHECK(rig.verify(rig.read_all()).empty());
  CHECK(rig.losses.empty());
}

TEST_CASE("an fsync that finds no room is tried again") {
  DiskRig rig;
  rig.reopen();
  {
    const SyncHook hook([](const fs::path&) { return EDQUOT; });
    rig.begin_append({{"da", "1"}});
    rig.run_until([&] { return rig.disk().room() == Room::none; });
    CHECK_FALSE(rig.appended);
  }
  rig.run_until([&] { return rig.appended.has_value(); });
  rig.reopen();
  CHECK(rig.read_all() == Edits{{"da", "1"}});
}

TEST_CASE("a page that the device cannot read is damage, and is replaced") {
  DiskRig rig;
  rig.reopen();
  rig.append(filled(0, 5000, 100));
  rig.absorb();
  struct stat table {};
  REQUIRE(::stat(files_named(rig.directory, ".ldb").back().c_str(), &table) == 0);
  unreadable_inode = table.st_ino;
  const auto wrong = rig.verify(rig.read_all());
  unreadable_inode = 0;
  CHECK_FALSE(wrong.empty());
  CHECK(wrong.size() < 60);
}

}  // namespace
}  // namespace gyre

// These take the place of the C library's throughout this program.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" int fdatasync(int descriptor) {
  const std::lock_guard lock(gyre::SyncHook::mutex);
  if (!gyre::SyncHook::before_sync) return 0;  // No test needs the real device to have its files.
  errno = gyre::SyncHook::before_sync(
      std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(descriptor)));
  return errno == 0 ? 0 : -1;
}

extern "C" ssize_t pwritev(int descriptor, const iovec* parts, int count, off_t offset) {
  const std::lock_guard lock(gyre::SyncHook::mutex);
  return ::pwritev2(descriptor, parts, count, offset, 0);
}

extern "C" ssize_t pread(int descriptor, void* into, std::size_t count, off_t offset) {
  struct stat file {};
  if (offset <= gyre::kUnreadableByte &&
      gyre::kUnreadableByte < offset + static_cast<off_t>(count) &&
      ::fstat(descriptor, &file) == 0 && file.st_ino == gyre::unreadable_inode) {
    errno = EIO;
    return -1;
  }
  const iovec part{into, count};
  return ::preadv(descriptor, &part, 1, offset);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
