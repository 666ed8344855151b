// The real disk's reads, while its appender and its keeper move the data beneath them.

#include "storage/crc32c.hpp"
#include "tests/catch.hpp"
#include "tests/storage/disk_rig.hpp"
#include "tests/storage/files.hpp"

namespace gyre {
namespace {

TEST_CASE("reads and scans are never stale or a loss, while short segments come and go") {
  constexpr std::size_t kKeys = 400;  // Too many for the event loop to read at once.
  constexpr int kRounds = 150;
  Random random(GENERATE(1U, 2U));
  DiskRig rig;
  const auto reopen = [&] {
    rig.reopen();
    rig.disk().limit_segments(20'000);
  };
  reopen();
  rig.append(filled(0, kKeys, 50));
  for (int round = 0; round < kRounds; ++round) {
    // Each key is as one of the states from the read's beginning to its end has it.
    std::vector<Edits> states{rig.model};
    Edits found;
    int reading = 3;
    for (const std::size_t count : {std::size_t{20}, kKeys}) {
      Lookup lookup;
      while (lookup.keys.size() < count) lookup.keys.push_back(data_key(random.below(kKeys)));
      rig.disk().read({lookup}, [&](const DiskError& error, std::vector<Lookup> all) {
        REQUIRE_FALSE(error);
        const Lookup& read = all.front();
        for (std::size_t i = 0; i < read.keys.size(); ++i) found[read.keys[i]] = read.values.at(i);
        --reading;
      });
    }
    const KeySpan span{data_key(random.below(kKeys)), data_key(kKeys)};
    rig.disk().scan(span, 10'000, [&](const DiskError& error, const ScanPage& page) {
      REQUIRE_FALSE(error);
      for (const auto& [key, value] : rig.model) {
        if (key >= span.begin && key < page.end) found[key].reset();
      }
      for (const auto& [key, value] : page.entries) found[key] = value;
      --reading;
    });
    while (reading > 0) {
      rig.append(rig.random_edits(random, 60, kKeys));
      states.push_back(rig.model);
    }
    std::erase_if(found, [&](const auto& entry) {
      return std::ranges::any_of(
          states, [&](const Edits& state) { return state.at(entry.first) == entry.second; });
    });
    REQUIRE(found.empty());
    REQUIRE(rig.losses.empty());
    if (random.chance(0.02)) reopen();
  }
  CHECK(rig.verify(rig.scan_all()).empty());
  CHECK_FALSE(files_named(rig.directory, ".ldb").empty());
}

TEST_CASE("a segment of several steps reaches the tables whole, but for what was overwritten") {
  DiskRig rig;
  rig.reopen();
  rig.append(filled(0, 1000, 9000));
  rig.append(filled(0, 1000, 9001));
  rig.absorb();
  std::uintmax_t table_bytes = 0;
  for (const auto& table : files_named(rig.directory, ".ldb")) table_bytes += file_size(table);
  CHECK(table_bytes < 10'000'000);
  rig.reopen();
  CHECK(rig.verify(rig.read_all()).empty());
}

TEST_CASE("a long journal is given back in a quiet time") {
  DiskRig rig;
  rig.quiet_time = 100ms;
  rig.reopen();
  for (std::size_t i = 0; i < 10; ++i) rig.append(filled(0, 1, 1'000'000 + i));
  rig.run_until([&] { return bytes_under(rig.directory) < 2'000'000; });
  rig.reopen();
  CHECK(rig.verify(rig.read_all()).empty());
  CHECK(rig.losses.empty());
}

TEST_CASE("the checksum that LevelDB is given is CRC-32C") {
  using leveldb::crc32c::Extend;
  CHECK(Extend(0, "123456789", 9) == 0xE3069283);
  CHECK(Extend(Extend(0, "1234", 4), "56789", 5) == 0xE3069283);
}

}  // namespace
}  // namespace gyre
