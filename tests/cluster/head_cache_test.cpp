#include "node/replication/head_cache.hpp"

#include <array>
#include <map>

#include "node/replication/head.hpp"
#include "ring/support/random.hpp"
#include "tests/catch.hpp"

namespace gyre {
namespace {

struct CachedHead {
  Ballot promise;
  std::optional<Record> head;
  bool pinned = false;

  bool matches(const HeadCache::Entry& entry) const {
    return entry.promise() == promise && entry.has_head() == head.has_value() &&
           (!head || copy_of(entry.head()) == *head);
  }
};

std::optional<Record> random_head(Random& random, const Ballot& version) {
  if (random.chance(0.1)) return std::nullopt;
  if (random.chance(0.1)) return Record{};
  const auto size = random.below(random.chance(0.05) ? 20'000 : 300);
  return Record{version, std::string(size, static_cast<char>(random.below(256)))};
}

TEST_CASE("the cache keeps every entry whole until it releases it, and stays within its size") {
  const auto seed = GENERATE(range(1U, 9U));
  CAPTURE(seed);
  Random random(seed);
  const std::size_t capacity = std::array{2'000, 60'000, 400'000}[seed % 3];
  HeadCache cache(capacity);
  std::map<std::string, CachedHead, std::less<>> model;
  std::size_t released = 0;
  bool agrees = true;
  const auto release_unless_pinned = [&](const HeadCache::Entry& entry) {
    const auto found = model.find(entry.key());
    agrees = agrees && found != model.end() && found->second.matches(entry);
    if (!agrees || found->second.pinned) return false;
    model.erase(found);
    ++released;
    return true;
  };

  for (std::uint64_t step = 1; step <= 6000 && agrees; ++step) {
    const std::string key = std::to_string(random.below(2000));
    HeadCache::Entry* entry = cache.use(key);
    agrees =
        entry != nullptr ? model.contains(key) && model[key].matches(*entry) : !model.contains(key);
    if (entry == nullptr) entry = &cache.add(key);
    CachedHead& expected = model[key];
    expected = {{1, step + 1}, random_head(random, {1, step}), random.chance(0.01)};
    cache.set_head(*entry, expected.head ? std::optional(view_of(*expected.head)) : std::nullopt);
    entry->latest().set_promise(expected.promise);
    if (random.chance(0.1)) cache.trim(release_unless_pinned);
  }
  REQUIRE(agrees);

  for (auto& [key, expected] : model) expected.pinned = false;
  for (int pass = 0; pass < 5; ++pass) cache.trim(release_unless_pinned);
  std::size_t kept = 0;
  cache.for_each([&](const HeadCache::Entry&) { ++kept; });
  CHECK(agrees);
  CHECK(kept == model.size());
  CHECK(released > 0);
  CHECK(cache.bytes() <= capacity);
}

TEST_CASE("an entry in steady use outlasts a flood of others") {
  HeadCache cache(100'000);
  cache.add("hot");
  for (int i = 0; i < 20'000; ++i) {
    cache.add(std::to_string(i));
    if (i % 50 == 0) REQUIRE(cache.use("hot") != nullptr);
    cache.trim([](const HeadCache::Entry&) { return true; });
  }
  CHECK(cache.find("0") == nullptr);
}

}  // namespace
}  // namespace gyre
