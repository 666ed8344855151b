// How pages carry records.

#include "node/sync/packing.hpp"

#include <map>

#include "node/replication/head.hpp"
#include "node/sync/records.hpp"
#include "ring/support/random.hpp"
#include "tests/catch.hpp"
#include "tests/noise.hpp"

namespace gyre {
namespace {

using Records = std::map<std::string, Record>;

Page page_of(const Records& records) {
  std::vector<KeyedView> views;
  views.reserve(records.size());
  for (const auto& [key, record] : records) views.push_back({key, {record.version, record.body}});
  Page page{.end = span_of_all_data().end, .purge_floor = {1, 2}};
  pack(views, page);
  return page;
}

Records small_heads(Random& random, int count) {
  Records records;
  for (int i = 0; i < count; ++i) {
    const Ballot version{1, random.below(1U << 30U), MemberNumber(1 + random.below(3)), 1};
    Head head{.value = noise(random, 100)};
    head.note_change(version);
    records[std::string(PartitionKey(Generation{1}, noise(random, 14)).head_key())] = {
        version, encode_head(head, version)};
  }
  return records;
}

Records of_every_kind() {
  Random random(1);
  Records records = small_heads(random, 3);
  const PartitionKey tag(Generation{2}, std::string(300, 't'));
  records[tag.row_key("deleted")] = {{7, kMostCounter - 1, MemberNumber{900}, 3}};
  records[tag.row_key("empty")] = {{1, 0, MemberNumber{1}, 1}, ""};
  records[tag.row_key("full")] = {{1, 5, MemberNumber{1}, 2}, "content"};
  records[std::string(tag.head_key())] = {{2, 9},
                                          encode_head({.changes = {{"full", {}, true}}}, {2, 9})};
  std::string misplaced(PartitionKey(Generation{3}, "key").head_key());
  ++misplaced[6];
  records[misplaced] = {{1, 1}, "a key whose token is not that of its name"};
  return records;
}

bool holds(const Page& page, const Records& records) {
  const auto unpacked = unpack(page);
  return unpacked && std::ranges::equal(*unpacked, records, [](const auto& got, const auto& sent) {
           return got.key == sent.first && got.record == sent.second;
         });
}

TEST_CASE("a page gives back records of every kind") {
  CHECK(holds(page_of(of_every_kind()), of_every_kind()));
  CHECK(holds(page_of({}), {}));
}

TEST_CASE("a small key costs a page about a tenth more than its name and value") {
  Random random(2);
  const Records records = small_heads(random, 1000);
  const Page page = page_of(records);
  CHECK(holds(page, records));
  CHECK(page.bytes() < 1000 * (14 + 100) * 112 / 100);
}

TEST_CASE("no bit of a page can change what is taken from it") {
  const Records records = of_every_kind();
  const Page page = page_of(records);
  for (std::size_t bit = 0; bit < 8 * page.records.size(); ++bit) {
    Page altered = page;
    altered.records[bit / 8] = static_cast<char>(altered.records[bit / 8] ^ (1U << (bit % 8)));
    if (unpack(altered) && !holds(altered, records)) FAIL("bit " << bit);
  }
  for (std::size_t size = 0; size < page.records.size(); ++size) {
    Page cut = page;
    cut.records.resize(size);
    if (unpack(cut)) FAIL("cut to " << size);
  }
  Page altered = page;
  SECTION("its end") {
    altered.end = "f";
  }
  SECTION("its purge floor") {
    altered.purge_floor = {};
  }
  SECTION("its count") {
    --altered.summary.records;
  }
  SECTION("its kind") {
    altered.kind = Page::Kind::same;
  }
  CHECK_FALSE(unpack(altered));
}

TEST_CASE("lists line up by key, as far as the shortest reaches") {
  const auto key = [](const char* row) { return PartitionKey(Generation{1}, "p").row_key(row); };
  const Ballot old{1, 1};
  const Ballot fresh{1, 2};
  const Page source = page_of({{key("a"), {old, "a"}}, {key("b"), {old, "b"}}, {key("z"), {old}}});
  Page witness{.end = key("x")};
  const std::string second = key("b");
  const std::string third = key("c");
  pack({{second, {fresh, "B"}}, {third, {fresh, "C"}}}, witness);

  Listings listings(span_of_all_data());
  REQUIRE(listings.add(std::vector{source, witness}));
  CHECK(listings.span().end == key("x"));
  const auto found = std::move(listings).line_up();

  REQUIRE(found.size() == 3);
  CHECK(found[0].versions == decltype(Finding::versions){old, {}});
  CHECK(found[1].versions == decltype(Finding::versions){old, fresh});
  CHECK(found[1].record.body == "B");
  CHECK(found[2].versions == decltype(Finding::versions){{}, fresh});
}

TEST_CASE("a page does not unpack to many times what was asked for") {
  const PartitionKey partition(Generation{1}, std::string(100, 'p'));
  const std::string body(127, 'b');
  constexpr int kRecords = 100'000;
  std::vector<std::string> keys;
  keys.reserve(kRecords);
  for (int i = 0; i < kRecords; ++i)
    keys.push_back(partition.row_key(std::to_string(1'000'000 + i)));
  std::vector<KeyedView> views;
  views.reserve(kRecords);
  for (const auto& key : keys) views.push_back({key, {Ballot{1, 1, MemberNumber{1}, 1}, body}});
  Page page;
  pack(views, page);

  CHECK_FALSE(unpack(page).has_value());
}

}  // namespace
}  // namespace gyre
