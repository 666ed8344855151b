#include "ring/planner/planner.hpp"

#include <cmath>

#include "tests/catch.hpp"
#include "tests/ring/fixtures.hpp"
#include "tests/ring/plan_checks.hpp"

namespace gyre {
namespace {

void check_fair_shares(std::uint32_t replicas, const std::vector<Profile>& profiles,
                       const std::vector<double>& expected) {
  const Shares shares = fair_shares({"dc", replicas, {}}, members_of(profiles));
  REQUIRE(shares.size() == expected.size());
  for (const auto& [member, share] : shares) {
    CAPTURE(member, share);
    CHECK(std::abs(share - expected[static_cast<std::size_t>(member) - 1]) < 1e-12);
  }
}

}  // namespace

TEST_CASE("fair shares follow the weights within the bounds of the walk") {
  const auto a = [](double weight = 1, std::string host = "x") {
    return in_rack("a", weight, std::move(host));
  };
  const Profile b = in_rack("b");
  const Profile c = in_rack("c");
  SECTION("by weight alone") {
    check_fair_shares(2, {a(2), a(), a(), a()}, {0.8, 0.4, 0.4, 0.4});
  }
  SECTION("no node holds more than one copy") {
    check_fair_shares(3, {a(), a(9)}, {1, 1});
    check_fair_shares(3, {a(9), a(2), a(), a(), a()}, {1, 0.8, 0.4, 0.4, 0.4});
  }
  SECTION("with enough racks none holds more than one copy") {
    check_fair_shares(3, {a(3), a(), b, c}, {0.75, 0.25, 1, 1});
    check_fair_shares(2, {a(3), a(), b, c}, {0.75, 0.25, 0.5, 0.5});
  }
  SECTION("with too few racks each holds at least one") {
    check_fair_shares(3, {a(), a(), a(), a(), b}, {0.5, 0.5, 0.5, 0.5, 1});
    check_fair_shares(3, {a(), a(), a(), b, b}, {0.6, 0.6, 0.6, 0.6, 0.6});
  }
  SECTION("likewise hosts") {
    check_fair_shares(2, {a(3), a(), a(1, "y"), a(1, "z")}, {0.75, 0.25, 0.5, 0.5});
    check_fair_shares(3, {a(), a(), a(), a(), a(1, "y")}, {0.5, 0.5, 0.5, 0.5, 1});
  }
}

TEST_CASE("the measures see a lopsided layout and needless movement") {
  const auto members = members_of({in_rack("a"), in_rack("a"), in_rack("a")});
  const auto two = std::span(members).first(2);
  const auto ends = [](std::uint64_t eighths, std::uint32_t owner) {
    return VirtualNode{{(eighths << 61U) - 1}, MemberNumber{owner}};
  };
  const Layout from{"dc", 1, {ends(5, 1), ends(8, 2)}};
  CHECK(measure_balance(from, two).fullest == 1.25);
  CHECK(measure_balance(from, two).emptiest == 0.75);
  CHECK(measure_balance(from, members).emptiest == 0);

  const Layout to{"dc", 1, {ends(3, 1), ends(5, 2), ends(8, 3)}};
  const Movement movement = measure_movement(from, two, to, members);
  CHECK(movement.moved == 0.625);
  CHECK(std::abs(movement.ratio() - 1.875) < 1e-9);
}

TEST_CASE("a small cluster is founded with exact shares") {
  for (const Shape& shape : kShapes) {
    for (std::uint32_t nodes = 1; nodes <= 32; ++nodes) {
      CAPTURE(shape.describe(), nodes);
      const Balance balance = PlannedCluster(shape, nodes, nodes).balance();
      REQUIRE(balance.fullest - balance.emptiest < 1e-6);
    }
  }
}

TEST_CASE("planning is deterministic, and no change moves nothing") {
  PlannedCluster cluster({5, 0, kMixed}, 50, 1);
  cluster.join();
  cluster.leave();
  cluster.plan();
  const auto& [layout, members] = cluster.before();
  CHECK(plan_layout(layout, members, cluster.now().members) == cluster.now().layout);
  cluster.plan();
  CHECK(cluster.movement().moved == 0);
}

TEST_CASE("racks can be added past the replica count and taken away again") {
  for (const std::size_t per_rack : {1, 2, 15}) {
    std::vector<Profile> profiles;
    for (const char* rack : {"a", "b", "c", "d", "e"}) {
      profiles.insert(profiles.end(), per_rack, in_rack(rack));
    }
    const auto everyone = members_of(profiles);
    auto members = std::span(everyone).first(per_rack);
    Layout layout = plan_layout({"dc", 3, {}}, {}, members);
    for (const std::size_t racks : {2, 3, 4, 5, 4, 3, 2, 1, 4, 1}) {
      CAPTURE(per_rack, racks);
      const auto changed = std::span(everyone).first(racks * per_rack);
      const Layout next = plan_layout(layout, members, changed);
      CHECK(measure_balance(next, changed).fullest <= 1.01);
      CHECK(measure_balance(next, changed).emptiest >= 0.97);
      CHECK(measure_movement(layout, members, next, changed).ratio() <= 1.05);
      layout = next;
      members = changed;
    }
  }
}

TEST_CASE("extreme weights, replica counts and batches of changes stay balanced") {
  for (std::uint64_t seed = 0; seed < 150; ++seed) {
    Random random(seed);
    const auto up_to = [&](std::uint64_t most) {
      return 1 + static_cast<std::uint32_t>(random.below(most));
    };
    const Shape shape{up_to(7),
                      up_to(4) - 1,
                      {kLeastWeight, 1, 1, 30, kMostWeight},
                      seed % 10 == 0 ? kMostReplicas : up_to(5)};
    PlannedCluster cluster(shape, up_to(40), seed);
    for (int step = 0; step < 6; ++step) {
      CAPTURE(seed, shape.describe(), step);
      require_balanced(cluster);
      for (auto left = random.below(cluster.size()); left > 0; --left) cluster.leave();
      for (auto left = random.below(12); left > 0; --left) cluster.join();
      cluster.reweight();
      cluster.plan();
    }
  }
}

TEST_CASE("the planner balances tokens that it did not choose") {
  Random random(5);
  const Shape shape{5, 0, kMixed};
  std::vector<Profile> profiles(30);
  for (std::uint32_t nth = 0; nth < profiles.size(); ++nth)
    profiles[nth] = shape.profile(nth, random);
  const auto members = members_of(profiles);
  Layout layout{"dc", 3, {}};
  for (std::uint64_t token = 0; token < 40; ++token) {
    layout.tokens.push_back({{token * token * token}, random.pick(members).number});
  }
  const Balance balance = measure_balance(plan_layout(layout, members, members), members);
  CHECK(balance.fullest <= 1.01);
  CHECK(balance.emptiest >= 0.97);
}

TEST_CASE("tokens do not pile up") {
  for (const Shape& shape : {Shape{1, 1}, Shape{4, 0, kMixed}}) {
    Random random(3);
    PlannedCluster cluster(shape, 20, 3);
    double most = 0;
    for (int step = 0; step < 600; ++step) {
      cluster.change_at_random(20, random);
      cluster.plan();
      most = std::max(most, cluster.tokens_per_node());
    }
    CHECK(most < 250);
  }
}

}  // namespace gyre
