#include <xxhash.h>

#include <boost/endian/buffers.hpp>
#include <set>

#include "storage/file.hpp"
#include "tests/catch.hpp"
#include "tests/process/mentions.hpp"
#include "tests/storage/disk_rig.hpp"
#include "tests/storage/files.hpp"

namespace gyre {
namespace {

namespace fs = std::filesystem;

// Of those that one_table() writes, and one for the key beside the block.
constexpr std::size_t kKeysPerBlock = 20;

// Leaves the keys in one table, and the disk closed.
fs::path one_table(DiskRig& rig, std::size_t keys = 5000) {
  rig.reopen();
  rig.append(filled(0, keys, 100));
  rig.absorb();
  rig.close();
  return files_named(rig.directory, ".ldb").back();
}

// Gives the directory back its files as they are now, as if the process had been killed.
void kill_process(DiskRig& rig) {
  std::map<fs::path, std::string> kept;
  for (const auto* part : {"journal", "notes"}) {
    for (const auto& path : files_named(rig.directory, part)) kept[path] = content_of(path);
  }
  rig.close();
  for (const auto& [path, content] : kept) std::ofstream(path) << content;
}

std::pair<fs::path, std::size_t> find_in_journal(const DiskRig& rig, const std::string& text) {
  for (const auto& path : files_named(rig.directory, "journal")) {
    if (const auto at = content_of(path).find(text); at != std::string::npos) return {path, at};
  }
  throw std::runtime_error("the journal lacks " + text);
}

void damage(const fs::path& path, Random& random) {
  const std::string content = content_of(path);
  const std::size_t used = content.find_last_not_of('\0') + 1;
  if (used == 0) return;
  // A file's two ends have most of its structure.
  const auto near = random.below(std::min<std::size_t>(used, random.chance(0.5) ? 60 : 3000));
  const auto at = random.chance(0.5)   ? random.below(used)
                  : random.chance(0.3) ? near
                                       : used - 1 - near;
  const auto kind = random.below(8);
  UNSCOPED_INFO(path.filename() << ": damage " << kind << " at " << at << " of " << used);
  if (kind == 0) {
    fs::remove(path);
  } else if (kind == 1) {
    fs::resize_file(path, at);
  } else if (kind == 2) {
    std::string noise(1 + random.below(20), '\0');
    for (char& byte : noise) byte = static_cast<char>(random.below(256));
    overwrite(path, at, noise);
  } else {
    flip_bit(path, at, random.below(8));
  }
}

void survive_damage(std::uint64_t seed) {
  CAPTURE(seed);
  Random random(seed);
  DiskRig rig;
  rig.reopen();
  for (const auto* kind : {".ldb", "journal", "notes", "MANIFEST", ".ldb", "CURRENT", ".ldb"}) {
    for (auto steps = 1 + random.below(5); steps > 0; --steps) {
      rig.append(rig.random_edits(random, 1 + random.below(400), 1000));
      if (random.chance(0.6)) rig.absorb();
    }
    const bool running = random.chance(0.5);
    if (!running) rig.close();
    const auto files = files_named(rig.directory, kind);
    if (!files.empty()) damage(random.pick(files), random);
    if (!running) rig.reopen();
    if (random.chance(0.3)) REQUIRE_FALSE(rig.reclaim());
    rig.verify(random.chance(0.5) ? rig.read_all() : rig.scan_all());

    // Mended as a node would: by writing what a scan finds wrong, and forgetting the losses.
    rig.reopen();
    rig.verify(rig.scan_all());
    rig.append(rig.verify(rig.scan_all()));
    rig.absorb();
    for (const auto& loss : rig.losses) rig.disk().forget_loss(loss.number);
    rig.reopen();
    REQUIRE(rig.verify(rig.read_all()).empty());
    REQUIRE(rig.losses.empty());
  }
}

TEST_CASE("whatever file is damaged, each key is right or in a reported loss") {
  survive_damage(GENERATE(range(0U, 6U)));
}

TEST_CASE("damage to any file, for many seeds", "[.acceptance]") {
  survive_damage(GENERATE(range(6U, 200U)));
}

TEST_CASE("a flipped bit in a table costs one block, and is reported until it is forgotten") {
  DiskRig rig;
  const auto table = one_table(rig);
  flip_bit(table, content_of(table).find("2500vvv"));
  rig.reopen();

  const auto wrong = rig.verify(GENERATE(true, false) ? rig.read_all() : rig.scan_all());
  CHECK(wrong.contains(data_key(2500)));
  REQUIRE(rig.losses.size() == 1);
  const Loss loss = rig.losses.front();
  CHECK(loss.span.begin >= data_key(2500 - kKeysPerBlock));
  CHECK(loss.span.end <= data_key(2501 + kKeysPerBlock));
  CHECK(loss.cause == table.filename().string() + " fails a checksum");

  rig.reopen();
  REQUIRE(rig.losses.size() == 1);
  rig.disk().forget_loss(loss.number);
  rig.reopen();
  CHECK(rig.losses.empty());
}

TEST_CASE("damage that only a compaction meets is reported, and writing goes on") {
  DiskRig rig;
  const auto table = one_table(rig);
  flip_bit(table, content_of(table).find("2500vvv"));
  rig.reopen();
  for (int i = 0; i < 8; ++i) {
    rig.append(filled(4999, 1, 10));
    rig.absorb();
  }
  CHECK_FALSE(rig.reclaim());
  CHECK(rig.losses.size() == 1);
  CHECK(rig.verify(rig.read_all()).size() <= kKeysPerBlock);
}

TEST_CASE("reads, an absorption and a reclaim all outlast damage that they meet together") {
  Random random(GENERATE(range(0U, 3U)));
  DiskRig rig;
  rig.reopen();
  for (std::size_t i = 0; i < 4; ++i) {
    rig.append(filled(i * 1000, 2000, 1500));
    rig.absorb();
  }
  rig.append(rig.random_edits(random, 3000, 5000));
  for (const auto& table : files_named(rig.directory, ".ldb")) damage(table, random);

  int running = 9;
  const auto finish = [&](const DiskError& error) {
    CHECK(error.value_or("").empty());
    --running;
  };
  rig.disk().reclaim(span_of_all_data(), finish);
  rig.begin_absorb();
  for (std::size_t i = 0; i < 8; ++i) {
    Lookup lookup;
    for (std::size_t key = 0; key < 600; ++key) lookup.keys.push_back(data_key(i * 600 + key));
    rig.disk().read({lookup}, [&](const DiskError& error, const auto&) { finish(error); });
  }
  rig.run_until([&] { return running == 0 && rig.absorbed; });
  CHECK_FALSE(rig.absorbed.value_or("no outcome"));
  rig.verify(rig.read_all());
  rig.reopen();
  rig.verify(rig.scan_all());
}

TEST_CASE("damage to a table's filter, index or footer costs nothing") {
  DiskRig rig;
  const auto table = one_table(rig);
  const auto size = fs::file_size(table);
  const auto filter = content_of(table).find("4999vvv") + 200;
  const bool running = GENERATE(true, false);
  if (running) {
    rig.reopen();
    rig.read_all();
  }
  switch (GENERATE(0, 1, 2)) {
    case 0:
      overwrite(table, filter, std::string(1000, '\0'));
      break;
    case 1:
      flip_bit(table, size - 500);
      break;
    default:
      overwrite(table, size - 48, "\x01\x01\x01\xFF\xFF\xFF\xFF\xFF\xFF\x7F");
  }
  if (!running) rig.reopen();
  CHECK(rig.verify(rig.read_all()).empty());
  CHECK(rig.losses.empty());
}

TEST_CASE("damage to a table's index and its blocks costs only those blocks") {
  DiskRig rig;
  const auto table = one_table(rig);
  const std::string content = content_of(table);
  Random random(GENERATE(1U, 2U, 3U));
  for (const auto* value : {"250vvv", "2500vvv", "2516vvv"}) flip_bit(table, content.find(value));
  for (int flips = 0; flips < 10; ++flips) {
    flip_bit(table, content.size() - 100 - random.below(5000), random.below(8));
  }
  rig.reopen();
  const auto wrong = rig.verify(rig.scan_all());
  CHECK(wrong.contains(data_key(250)));
  CHECK(wrong.size() <= 3 * kKeysPerBlock);
  REQUIRE(rig.losses.size() == 2);
  CHECK(rig.losses.back().span.end < data_key(2500 + 3 * kKeysPerBlock));
}

TEST_CASE("a table that is cut short keeps what comes before the cut") {
  DiskRig rig;
  const auto table = one_table(rig);
  rig.reopen();
  fs::resize_file(table, content_of(table).find("4000vvv"));
  CHECK(rig.verify(rig.scan_all()).size() <= 1000 + kKeysPerBlock);
  REQUIRE(rig.losses.size() == 1);
  CHECK(rig.losses.front().span.begin >= data_key(4000 - kKeysPerBlock));
}

TEST_CASE("without its manifest the disk reports a loss of everything, but keeps the data") {
  DiskRig rig;
  const auto table = one_table(rig);
  rig.reopen();
  rig.append(filled(100, 50, 7));
  rig.absorb();
  rig.close();
  // As a compaction does, this puts older values in the newest file.
  fs::copy(table, rig.directory / "000999.ldb");
  const auto manifest = files_named(rig.directory, "MANIFEST").front();
  fs::resize_file(manifest, GENERATE(true, false) ? 0 : content_of(manifest).rfind("#mark"));
  rig.reopen();
  REQUIRE(rig.losses.size() == 1);
  CHECK(rig.losses.front().span.begin.empty());
  CHECK(rig.verify(rig.read_all()).empty());
}

TEST_CASE("a torn record at the end of the manifest is no loss") {
  DiskRig rig;
  one_table(rig);
  const std::string record("\x11\x22\x33\x44\x03\x00\x01\x00\x00\x00", 10);
  std::ofstream(files_named(rig.directory, "MANIFEST").front(), std::ios::app) << record;
  rig.reopen();
  CHECK(rig.verify(rig.read_all()).empty());
  CHECK(rig.losses.empty());
}

TEST_CASE("hundreds of damaged blocks make a bounded number of losses") {
  DiskRig rig;
  const auto table = one_table(rig, 10'000);
  for (std::size_t at = 6000; at < 1'000'000; at += 5000) flip_bit(table, at);
  rig.reopen();
  CHECK(rig.verify(rig.read_all()).size() < 200 * kKeysPerBlock);
  std::set<std::uint64_t> numbers;
  for (const auto& loss : rig.losses) numbers.insert(loss.number);
  CHECK(numbers.size() == rig.losses.size());
  CHECK(numbers.size() > 60);
  CHECK(numbers.size() <= 128);
}

TEST_CASE("damage to any acknowledged group of the journal is a loss, and spares the rest") {
  DiskRig rig;
  rig.reopen();
  rig.absorb();
  rig.append({{"da", "first value"}, {"n/note", "old"}});
  rig.append({{"db", "second value"}, {"n/note", "new"}});
  rig.append({{"dc", "third value"}});
  kill_process(rig);
  const auto [path, at] = find_in_journal(rig, GENERATE("first", "second", "third"));
  flip_bit(path, at);
  rig.reopen();
  CHECK(rig.verify(rig.read_all()).size() == 1);
  CHECK(rig.losses.front().cause.starts_with(path.filename().string() + " is damaged at byte"));
}

TEST_CASE("a value that is damaged in the journal of a running disk is a loss, and never served") {
  DiskRig rig;
  one_table(rig);
  rig.reopen();
  rig.append(filled(0, 10, 20));
  rig.append({{data_key(5), "newest value"}});
  const auto [path, at] = find_in_journal(rig, "newest");
  flip_bit(path, at);
  const int finder = GENERATE(0, 1, 2);
  if (finder == 2) rig.absorb();
  if (finder == 0) {
    bool done = false;
    rig.disk().read({{{data_key(5)}}}, [&](const DiskError&, const auto&) { done = true; });
    rig.run_until([&] { return done; });
    CHECK(rig.losses.size() == 1);
  }
  const Edits found = rig.scan_all();
  CHECK(rig.verify(found).size() == 1);
  CHECK(found.at(data_key(5)) == filled(5, 1, 100).at(data_key(5)));
  REQUIRE(rig.losses.size() == 1);
  CHECK(rig.losses.front().span == KeySpan{data_key(5), key_after(data_key(5))});

  rig.append(rig.verify(found));
  rig.absorb();
  rig.disk().forget_loss(rig.losses.front().number);
  rig.reopen();
  CHECK(rig.verify(rig.read_all()).empty());
  CHECK(rig.losses.empty());
}

TEST_CASE("a journal that has lost its end is a loss") {
  DiskRig rig;
  rig.reopen();
  rig.absorb();
  rig.append({{"da", "first value"}});
  rig.append({{"db", "second value"}});
  const auto [path, at] = find_in_journal(rig, "second");
  SECTION("cut short after a crash") {
    kill_process(rig);
    fs::resize_file(path, at);
  }
  SECTION("zeroed after a clean stop") {
    rig.close();
    overwrite(path, at, std::string(4096, '\0'));
  }
  rig.reopen();
  CHECK(rig.verify(rig.read_all()).size() == 1);
}

TEST_CASE("one copy of the notes restores the other, and without both nothing is written") {
  DiskRig rig;
  rig.reopen();
  rig.append({{"n/identity", "me"}, {"da", "1"}});
  for (const auto* name : {"notes-0", "notes-1", "notes-0"}) {
    rig.close();
    flip_bit(rig.directory / name, 30);
    rig.reopen();
    CHECK(rig.verify(rig.read_all()).empty());
    CHECK(rig.losses.empty());
  }

  rig.close();
  flip_bit(rig.directory / "notes-0", 30);
  fs::remove(rig.directory / "notes-1");
  const auto everything = [&] {
    std::map<fs::path, std::string> contents;
    for (const auto& path : files_named(rig.directory, "")) contents[path] = content_of(path);
    return contents;
  };
  const auto before = everything();
  REQUIRE_THROWS_WITH(rig.reopen(), Catch::Matchers::EndsWith("on another node shows the ID."));
  CHECK((everything() == before));
}

TEST_CASE("notes of an unknown format are refused, even if the other copy is known") {
  DiskRig rig;
  rig.reopen();
  rig.close();
  using Word = boost::endian::little_uint64_buf_t;
  const std::string body{kDataFormat + 1};
  const std::array header{Word(99), Word(1), Word(XXH3_64bits_withSeed(body.data(), 1, 99))};
  overwrite(rig.directory / "notes-1", 0, std::string(bytes_of(header)) + body);
  CHECK_THROWS_WITH(rig.reopen(), mentions("a format that this version of Gyre does not know"));
}

}  // namespace
}  // namespace gyre
