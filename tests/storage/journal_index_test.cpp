#include "storage/journal_index.hpp"

#include <algorithm>
#include <map>

#include "ring/support/random.hpp"
#include "tests/catch.hpp"

namespace gyre {
namespace {

using Model = std::map<std::string, Spot>;

// Few letters, the extreme ones among them, so that keys repeat and begin with one another. Some
// share more than the eight bytes that leaves are searched by, and some fill a leaf alone.
std::string any_key(Random& random) {
  std::string key(random.chance(0.5) ? 0 : 12, 'p');
  for (auto letters = random.below(8); letters > 0; --letters) key += "\0ab\xFF"[random.below(4)];
  if (random.chance(0.01)) key.append(random.chance(0.5) ? 9000 : 70'000, 'l');
  return key;
}

Spot any_spot(Random& random) {
  Spot spot{.file = static_cast<unsigned>(random.below(2))};
  if (random.chance(0.2)) return spot;
  return {random.below(std::uint64_t{1} << 39U), static_cast<std::uint32_t>(random.below(1000)),
          static_cast<std::uint32_t>(random.next()), spot.file};
}

bool lists_as(const JournalIndex& index, const Model& model, const std::string& begin) {
  std::vector<JournalIndex::Entry> entries;
  for (std::optional from = begin; from;) {
    from = index.list(
        *from, [](std::string_view, const Spot&) { return true; }, entries);
  }
  return std::equal(entries.begin(), entries.end(), model.lower_bound(begin), model.end(),
                    [](const auto& entry, const auto& expected) {
                      return entry.key == expected.first && entry.spot == expected.second;
                    });
}

void erase_file(JournalIndex& index, Model& model, unsigned file, const std::string& begin) {
  for (std::optional from = begin; from;) {
    from = index.erase(*from, [&](std::string_view, const Spot& at) { return at.file == file; });
  }
  std::erase_if(model,
                [&](auto& entry) { return entry.first >= begin && entry.second.file == file; });
}

TEST_CASE("the journal's index is an ordered map, and gives its memory back") {
  Random random(GENERATE(1U, 2U, 3U));
  JournalIndex index;
  const auto empty_memory = index.memory();
  Model model;
  for (int step = 0; step < 600; ++step) {
    std::vector<std::string> keys(random.below(JournalIndex::kBatch + 1));
    std::ranges::generate(keys, [&] { return any_key(random); });
    const std::vector<std::string_view> views(keys.begin(), keys.end());

    std::vector<std::optional<Spot>> found(keys.size());
    index.find(views, found);
    std::vector<std::optional<Spot>> expected;
    expected.reserve(keys.size());
    for (const auto& key : keys) {
      expected.push_back(model.contains(key) ? std::optional(model[key]) : std::nullopt);
    }
    REQUIRE((found == expected));

    std::vector<Spot> spots;
    spots.reserve(keys.size());
    for (const auto& key : keys) spots.push_back(model[key] = any_spot(random));
    index.put(views, spots);

    if (random.chance(0.01)) erase_file(index, model, step % 2, any_key(random));
    if (random.chance(0.03)) REQUIRE(lists_as(index, model, any_key(random)));
  }
  CHECK(lists_as(index, model, ""));

  for (const unsigned file : {0U, 1U}) {
    CHECK(index.live_bytes(file) > 0);
    erase_file(index, model, file, "");
    CHECK(index.live_bytes(file) == 0);
  }
  CHECK(lists_as(index, {}, ""));
  CHECK(index.memory() == empty_memory);
}

}  // namespace
}  // namespace gyre
