#include "ring/walk.hpp"

#include <algorithm>

#include "ring/planner/compile.hpp"
#include "tests/catch.hpp"
#include "tests/ring/fixtures.hpp"

namespace gyre {
namespace {

std::uint64_t slot_of(std::string_view key) {
  return token_of(partition_of(key)).value >> 50U;
}

ReplicaSet replicas(std::initializer_list<std::uint32_t> numbers) {
  ReplicaSet set;
  for (const std::uint32_t number : numbers) set.push_back(MemberNumber{number});
  return set;
}

// One token for each member, at 160, 320 and so on.
Layout one_token_each(const std::vector<Member>& members) {
  Layout layout{"dc", 3, {}};
  for (const Member& member : members) {
    layout.tokens.push_back({{160 * (layout.tokens.size() + 1)}, member.number});
  }
  return layout;
}

std::vector<Member> random_members(Random& random) {
  const Shape shape{.racks = 1 + static_cast<std::uint32_t>(random.below(5)),
                    .hosts_per_rack = static_cast<std::uint32_t>(random.below(4))};
  std::vector<Profile> profiles(1 + random.below(10));
  for (Profile& profile : profiles) {
    profile = shape.profile(static_cast<std::uint32_t>(random.below(shape.racks)), random);
  }
  return members_of(profiles);
}

// Many tokens are crowded between the same two keys, or at the ring's two ends.
Layout random_layout(const std::vector<Member>& members, Random& random) {
  std::set<std::uint64_t> values;
  for (std::uint64_t left = 1 + random.below(30); left > 0; --left) {
    values.insert(random.chance(0.5) ? random.next() : random.below(128) - 64);
  }
  Layout layout{"dc", 1 + static_cast<std::uint32_t>(random.below(6)), {}};
  for (const auto value : values) layout.tokens.push_back({{value}, random.pick(members).number});
  return layout;
}

Token key_at_or_before(Token token) {
  return {token.value - token.value % kKeyTokenStep};
}

}  // namespace

TEST_CASE("a key's partition is its hash tag, by Redis's rules") {
  CHECK(partition_of("plain") == "plain");
  CHECK(partition_of("{user1000}.following") == "user1000");
  CHECK(partition_of("foo{bar}{zap}") == "bar");
  CHECK(partition_of("foo{{bar}}zap") == "{bar");
  CHECK(partition_of("foo{}{bar}") == "foo{}{bar}");
  CHECK(partition_of("}open{") == "}open{");
  CHECK(partition_of("").empty());
}

TEST_CASE("a token starts with the key's Redis slot") {
  CHECK(slot_of("123456789") == 0x31C3);
  CHECK(slot_of("foo") == 12182);
  CHECK(slot_of("bar") == 5061);
  CHECK(slot_of("hello") == 866);
  CHECK(slot_of("somekey") == 11058);
  CHECK(slot_of("foo{hash_tag}") == 2515);
  CHECK(slot_of("") == 0);
}

TEST_CASE("a token goes on with XXH3 and ends with four zeros") {
  constexpr std::uint64_t kHashOfNothing = 0x2D06800538D394C2;
  CHECK(token_of("").value == (kHashOfNothing >> 18U) << 4U);
  for (int key = 0; key < 100; ++key) {
    REQUIRE(token_of(std::to_string(key)).value % kKeyTokenStep == 0);
  }
}

TEST_CASE("the walk skips racks that it has used") {
  const auto members = members_of({in_rack("a"), in_rack("a"), in_rack("b"), in_rack("c")});
  CHECK(walk(one_token_each(members), members) ==
        std::vector{replicas({1, 3, 4}), replicas({2, 3, 4}), replicas({3, 4, 1}),
                    replicas({4, 1, 3})});
}

TEST_CASE("when racks run out the walk takes other hosts first") {
  const auto members = members_of(
      {in_rack("a", 1, "x"), in_rack("a", 1, "x"), in_rack("a", 1, "y"), in_rack("b", 1, "z")});
  CHECK(walk(one_token_each(members), members).front() == replicas({1, 4, 3}));
}

TEST_CASE("the walk agrees with a naive one on any tokens") {
  for (std::uint64_t seed = 0; seed < 500; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const auto members = random_members(random);
    const Layout layout = random_layout(members, random);
    std::vector<ReplicaSet> expected;
    for (const VirtualNode& token : layout.tokens) {
      expected.push_back(naive_walk(layout, members, token.token));
    }
    REQUIRE(walk(layout, members) == expected);
  }
}

TEST_CASE("routes cover the ring, follow the walk, and move only where the set changes") {
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    Ring ring = ring_of({in_rack("a")});
    ring.joint = true;
    ring.members = random_members(random);
    ring.next_number = MemberNumber{100};
    const Layout from = random_layout(ring.members, random);
    const Layout to = random_layout(ring.members, random);
    ring.placements = {{{from}, {to}}};
    REQUIRE_FALSE(find_flaw(ring));
    const Topology topology(ring);

    std::set<Token> keys;
    std::uint64_t expected_first = 0;
    for (const Route& route : topology.routes(ring.keyspaces[0])) {
      REQUIRE(route.range.first.value == expected_first);
      expected_first = route.range.last.value + 1;
      keys.insert({route.range.first, key_at_or_before(route.range.last)});
    }
    REQUIRE(expected_first == 0);
    for (const Layout* layout : {&from, &to}) {
      for (const VirtualNode& token : layout->tokens) keys.insert(key_at_or_before(token.token));
    }
    for (const Token key : keys) {
      const Route& route = topology.route(ring.keyspaces[0], key);
      const ReplicaSet next = naive_walk(to, ring.members, key);
      REQUIRE(route.current == naive_walk(from, ring.members, key));
      REQUIRE(route.next ==
              (std::ranges::is_permutation(route.current, next) ? ReplicaSet{} : next));
    }
  }
}

TEST_CASE("each datacenter is walked on its own") {
  const auto members = members_of({in_rack("a"), in_rack("b"), {"far", "a", "host", 1}});
  const std::vector<Layout> layouts{{"dc", 1, {{{0}, MemberNumber{1}}, {{160}, MemberNumber{2}}}},
                                    {"far", 2, {{{80}, MemberNumber{3}}}}};
  const auto routes = routes_of(layouts, members);
  REQUIRE(routes.size() == 3);
  CHECK(routes[0].current == replicas({1, 3}));
  CHECK(routes[1].current == replicas({2, 3}));
  CHECK(routes[1].range == TokenRange{{16}, {175}});
  CHECK(routes[2].current == replicas({1, 3}));
}

TEST_CASE("compiled tokens give every key exactly the replicas in the table") {
  for (std::uint64_t seed = 0; seed < 300; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const auto members = random_members(random);
    const auto nodes = members_in("dc", members);
    Layout layout{"dc", 1 + static_cast<std::uint32_t>(random.below(6)), {}};
    const Spread spread(nodes, layout.replicas);

    // Rows as short as one key, each keeping some replicas of the row before.
    NodeList order;
    for (NodeIndex node = 0; node < nodes.size(); ++node) order.push_back(node);
    std::vector<Assignment> table;
    Token first;
    for (NodeIndex row = 0; row < 2 * nodes.size(); ++row) {
      std::swap(random.pick(order), random.pick(order));
      table.push_back({first, spread.pick({row / 2}, order)});
      first.value += kKeyTokenStep * (1 + random.below(random.chance(0.5) ? 2 : 1ULL << 54U));
    }
    layout.tokens = compile_tokens(table, nodes, spread);

    for (std::size_t row = 0; row < table.size(); ++row) {
      ReplicaSet planned;
      for (const NodeIndex node : table[row].replicas) planned.push_back(nodes[node]->number);
      const Token last{table[(row + 1) % table.size()].first.value - kKeyTokenStep};
      for (const Token key : {table[row].first, last}) {
        REQUIRE(std::ranges::is_permutation(naive_walk(layout, members, key), planned));
      }
    }
  }
}

}  // namespace gyre
