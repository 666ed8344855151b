#include "storage/table_set.hpp"
#include "tests/catch.hpp"
#include "tests/file_limit.hpp"
#include "tests/storage/disk_rig.hpp"
#include "tests/storage/files.hpp"
#include "tests/storage/small_disk.hpp"

namespace gyre {
namespace {

Edits erased(Edits edits) {
  for (auto& [key, value] : edits) value.reset();
  return edits;
}

TEST_CASE("a reclaim gives back the space of everything that was erased") {
  DiskRig rig;
  rig.reopen();
  const bool reaches_tables = GENERATE(true, false);
  const auto keys = filled(0, 30'000, 300);
  rig.append(keys);
  if (reaches_tables) {
    rig.absorb();
    CHECK(rig.disk().approximate_bytes() > 9'000'000);
    CHECK(rig.disk().approximate_bytes() < 11'000'000);
  }
  rig.append(erased(keys));
  GENERATE(true, false) ? rig.absorb() : rig.reopen();
  CHECK_FALSE(rig.reclaim());
  CHECK(bytes_under(rig.directory) < 480'000);
  CHECK(rig.disk().approximate_bytes() < 1000);
  rig.reopen();
  CHECK(rig.losses.empty());
}

TEST_CASE("a reclaim does not let the manifest grow") {
  DiskRig rig;
  rig.reopen();
  const std::string long_key(4000, 'd');  // The manifest lists each table's first and last key.
  for (int i = 0; i < 30; ++i) {
    rig.append({{long_key, std::to_string(i)}});
    rig.absorb();
  }
  const auto manifest_bytes = [&] {
    return std::filesystem::file_size(files_named(rig.directory, "MANIFEST").back());
  };
  CHECK(manifest_bytes() > 100'000);
  CHECK_FALSE(rig.reclaim());
  CHECK(manifest_bytes() < 30'000);
}

TEST_CASE("a full disk delays writes, serves reads, and recovers") {
  DiskRig rig;
  const SmallDisk small(rig.directory, 32);
  if (!small.mounted()) {
    WARN(SmallDisk::kSkipped);
    return;
  }
  rig.reopen();
  rig.append(filled(0, 2000, 500));
  rig.absorb();
  rig.append(filled(1000, 2000, 400));
  CHECK(rig.disk().room() == Room::ample);

  small.fill();
  rig.run_until([&] { return rig.disk().room() == Room::low; });
  rig.append(erased(filled(0, 1000, 1)));
  rig.append({{"n/ceiling", "7"}});
  rig.begin_append(filled(5000, 1000, 6000));
  rig.run_until([&] { return rig.disk().room() == Room::none; });
  CHECK(rig.verify(rig.read_all()).empty());
  CHECK_FALSE(rig.appended);

  SECTION("while it runs") {
    small.free();
    rig.run_until([&] { return rig.appended.has_value(); });
    CHECK(rig.model.contains(data_key(5000)));
  }
  SECTION("across restarts") {
    for (int restart = 0; restart < 2; ++restart) {
      rig.close();
      small.fill();
      rig.reopen();
      CHECK(rig.disk().room() == Room::low);
      rig.append({{"n/identity", std::to_string(restart)}, {data_key(1500 + restart), {}}});
      CHECK(rig.verify(rig.scan_all()).empty());
    }
    rig.begin_absorb();
    CHECK(rig.reclaim() == "the disk is too full to compact the tables");
    small.free();
    rig.run_until([&] { return rig.absorbed.has_value(); });
  }
  rig.run_until([&] { return rig.disk().room() == Room::ample; });
  rig.append(filled(9000, 10, 10));
  rig.reopen();
  CHECK(rig.verify(rig.scan_all()).empty());
  CHECK(rig.losses.empty());
}

TEST_CASE("tables that run out of room wait for it, and are mended meanwhile") {
  DiskRig rig;
  const SmallDisk small(rig.directory, 32);
  if (!small.mounted()) {
    WARN(SmallDisk::kSkipped);
    return;
  }
  rig.reopen();
  rig.append(filled(0, 1000, 100));
  rig.absorb();
  const auto table = files_named(rig.directory, ".ldb").back();
  rig.append(filled(1000, 900, 1000));  // Less than a segment, which would be absorbed unasked.
  small.fill();
  rig.begin_absorb();
  rig.append({{"n/ceiling", "7"}});  // Returns only after the absorption has been queued.
  CHECK(rig.reclaim().has_value());
  CHECK_FALSE(rig.absorbed);

  small.fill();
  flip_bit(table, content_of(table).find("500vvv"));
  const auto wrong = rig.verify(rig.read_all());
  CHECK(wrong.contains(data_key(500)));
  rig.append(wrong);

  small.free();
  rig.run_until([&] { return rig.absorbed.has_value() && rig.disk().room() == Room::ample; });
  rig.reopen();
  CHECK(rig.verify(rig.read_all()).empty());
}

TEST_CASE("a disk that its own data fills keeps the room to delete it") {
  DiskRig rig;
  const SmallDisk small(rig.directory, 16);
  if (!small.mounted()) {
    WARN(SmallDisk::kSkipped);
    return;
  }
  rig.reopen();
  for (std::size_t i = 0; rig.disk().room() == Room::ample; ++i) {
    rig.append(filled(i * 50, 50, 4000));
    if (i % 8 == 7) rig.absorb();
  }
  CHECK(rig.model.size() > 1200);
  rig.append(erased(rig.model));
  rig.absorb();
  CHECK_FALSE(rig.reclaim());
  CHECK(rig.disk().room() == Room::ample);
}

TEST_CASE("a group that finds no room does not keep what it took") {
  DiskRig rig;
  const SmallDisk small(rig.directory, 8);
  if (!small.mounted()) {
    WARN(SmallDisk::kSkipped);
    return;
  }
  rig.reopen();
  rig.begin_append(filled(0, 10, 1'000'000));
  rig.run_until([&] { return rig.disk().room() == Room::none; });
  rig.close();
  CHECK(bytes_under(rig.directory) < 480'000);
  rig.reopen();
  CHECK(rig.disk().room() == Room::ample);
  CHECK(rig.losses.empty());
}

TEST_CASE("there may be more tables than file descriptors") {
  constexpr std::size_t kTables = 140;
  const DiskRig rig;
  const FileLimit limit(128);
  const std::atomic<bool> stopped = false;
  TableSet set(rig.directory, TableSet::Mode::create, stopped);
  for (std::size_t i = 0; i < kTables; ++i) {
    set.put(data_key(i), "value");
    set.flush();
  }
  REQUIRE(set.files().size() == kTables);
  for (std::size_t i = 0; i < kTables; ++i) REQUIRE(set.get(data_key(i)) == "value");
}

TEST_CASE("reads cause no compaction") {
  const DiskRig rig;
  const std::atomic<bool> stopped = false;
  TableSet set(rig.directory, TableSet::Mode::create, stopped);
  for (int table = 0; table < 2; ++table) {
    for (const auto* key : {"a", "z"}) set.put(key, "value");
    set.flush();
  }
  for (int round = 0; round < 10; ++round) {
    for (int i = 0; i < 200; ++i) REQUIRE_FALSE(set.get("m"));
    set.flush();  // Gives the compactor its turn.
  }
  CHECK(set.files().size() == 2);
}

TEST_CASE("a new node on a full disk is refused with the remedy, and starts once there is room") {
  DiskRig rig;
  const SmallDisk small(rig.directory, 4);
  if (!small.mounted()) {
    WARN(SmallDisk::kSkipped);
    return;
  }
  small.fill();
  REQUIRE_THROWS_WITH(rig.reopen(), Catch::Matchers::EndsWith("and start the node again."));
  small.free();
  rig.reopen();
  CHECK(rig.losses.empty());
}

}  // namespace
}  // namespace gyre
