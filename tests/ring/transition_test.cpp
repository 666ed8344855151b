#include "ring/transition.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>

#include "tests/catch.hpp"
#include "tests/ring/fixtures.hpp"

namespace gyre {
namespace {

void check_cause(const std::optional<std::string>& problem, std::string_view cause) {
  const std::string text = problem.value_or("no problem was found");
  CAPTURE(text, cause);
  CHECK(text.find(cause) != std::string::npos);
}

Ring three_racks() {
  return ring_of({in_rack("a"), in_rack("b"), in_rack("c")});
}

// Node 4 takes over from node 1.
Ring joint_ring() {
  return begin_transition(three_racks(),
                          {.join = {{node_id(4), in_rack("a")}}, .leave = {node_id(1)}});
}

Ring after(const Ring& ring, const Change& change) {
  const Ring joint = begin_transition(ring, change);
  REQUIRE_FALSE(find_flaw(joint));
  Ring stable = commit_transition(joint);
  REQUIRE_FALSE(find_flaw(stable));
  return stable;
}

double owned(const Ring& ring, std::uint32_t number) {
  return Topology(ring).ownership(ring.keyspaces[0]).at(MemberNumber{number});
}

bool near(double value, double expected) {
  return std::abs(value - expected) < 1e-9;
}

}  // namespace

TEST_CASE("a flawed profile is refused with the cause") {
  CHECK_FALSE(find_flaw(Profile{"Zürich", std::string(255, 'r'), "a host", kLeastWeight}));
  check_cause(find_flaw(Profile{"", "r", "h", 1}), "datacenter name is empty");
  check_cause(find_flaw(in_rack(std::string(256, 'r'))), "rack name has 256 bytes");
  check_cause(find_flaw(in_rack("r", 1, "a\nb")), "host name contains the control character 0x0a");
  check_cause(find_flaw(in_rack("\x7f")), "control character 0x7f");
  check_cause(find_flaw(in_rack("\xc2\x9b")), "control character 0x9b");
  for (const double weight : {0.0, -1.0, 0.009, 1000.5, std::nan(""), HUGE_VAL}) {
    check_cause(find_flaw(in_rack("r", weight)), "is not between 0.01 and 1000");
  }
}

TEST_CASE("a flawed ring is refused with the cause") {
  const auto check = [](std::string_view cause, const std::function<void(Ring&, Layout&)>& damage) {
    Ring ring = joint_ring();
    REQUIRE_FALSE(find_flaw(ring));
    damage(ring, ring.placements[0].current[0]);
    check_cause(find_flaw(ring), cause);
  };
  check("no cluster id", [](Ring& r, Layout&) { r.cluster = {}; });
  check("has no epoch", [](Ring& r, Layout&) { r.epoch = 0; });
  check("no epoch is left", [](Ring& r, Layout&) { r.epoch = std::numeric_limits<Epoch>::max(); });
  check("no members", [](Ring& r, Layout&) { r.members.clear(); });
  check("has no id", [](Ring& r, Layout&) { r.members[1].id = {}; });
  check("listed twice", [](Ring& r, Layout&) { r.members[1].id = r.members[0].id; });
  check("do not ascend from 1", [](Ring& r, Layout&) { std::swap(r.members[0], r.members[1]); });
  check("not been given out", [](Ring& r, Layout&) { r.next_number = MemberNumber{4}; });
  check("state is unknown", [](Ring& r, Layout&) { r.members[1].state = MemberState{9}; });
  check("outside a transition", [](Ring& r, Layout&) { r.joint = false; });
  check("weight", [](Ring& r, Layout&) { r.members[1].profile.weight = 0; });
  check("is a member", [](Ring& r, Layout&) { r.removed = {{node_id(2)}}; });
  check("0 datacenters", [](Ring& r, Layout&) { r.placements[0].current.clear(); });
  check("dc twice", [](Ring& r, Layout& l) { r.placements[0].current = {l, l}; });
  check("0 replicas", [](Ring&, Layout& l) { l.replicas = 0; });
  check("17 replicas", [](Ring&, Layout& l) { l.replicas = 17; });
  check("no tokens", [](Ring&, Layout& l) { l.tokens.clear(); });
  check("tokens do not ascend", [](Ring&, Layout& l) { l.tokens[1].token = l.tokens[0].token; });
  check("to no member", [](Ring&, Layout& l) { l.tokens[0].owner = MemberNumber{9}; });
  check("another datacenter", [](Ring&, Layout& l) { l.dc = "far"; });
  check("not joined yet", [](Ring&, Layout& l) { l.tokens[0].owner = MemberNumber{4}; });
  check("is leaving", [](Ring& r, Layout&) { r.placements[0].next.clear(); });
  check("keyspace name is empty", [](Ring& r, Layout&) { r.keyspaces[1].name.clear(); });
  check("shares its name", [](Ring& r, Layout&) { r.keyspaces[1].db = 2; });
  check("no generation", [](Ring& r, Layout&) { r.keyspaces[1].generation = {}; });
  check("no placement", [](Ring& r, Layout&) { r.keyspaces[1].placement = 1; });
  check("no keyspace 0", [](Ring& r, Layout&) { r.keyspaces.clear(); });

  Ring stable = three_racks();
  stable.placements[0].next = stable.placements[0].current;
  check_cause(find_flaw(stable), "moving outside a transition");
}

TEST_CASE("a founded ring has sixteen keyspaces and can be searched") {
  const Topology topology(three_racks());
  CHECK_FALSE(find_flaw(topology.ring()));
  CHECK(topology.epoch() == 1);
  CHECK(topology.keyspace(0)->name == "default");
  CHECK(topology.keyspace(topology.keyspace(15)->generation)->name == "db15");
  CHECK(topology.keyspace(16) == nullptr);
  CHECK(topology.keyspace(Generation{}) == nullptr);
  CHECK(topology.member(node_id(2))->profile.rack == "b");
  CHECK(topology.member(MemberNumber{3})->id == node_id(3));
  CHECK(topology.member(node_id(4)) == nullptr);
  CHECK(topology.member(MemberNumber{4}) == nullptr);
}

TEST_CASE("a transition goes from stable to joint to stable") {
  const Topology joint(joint_ring());
  CHECK(joint.epoch() == 2);
  CHECK(joint.member(node_id(1))->state == MemberState::leaving);
  CHECK(joint.member(node_id(4))->state == MemberState::joining);
  CHECK(owned(joint.ring(), 4) == 0);
  for (const Route& route : joint.routes(*joint.keyspace(0))) {
    CHECK(route.gained_by(MemberNumber{4}));
    CHECK_FALSE(route.gained_by(MemberNumber{2}));
    CHECK_FALSE(contains(route.next, MemberNumber{1}));
  }

  const Ring stable = commit_transition(joint.ring());
  CHECK_FALSE(find_flaw(stable));
  CHECK(stable.epoch == 3);
  CHECK_FALSE(stable.joint);
  CHECK(stable.removed == std::vector{Removal{node_id(1), Parting::decommissioned}});
  CHECK(stable.members.size() == 3);
  CHECK(near(owned(stable, 4), 1));
}

TEST_CASE("a change that cannot be made says why") {
  const Ring ring = commit_transition(joint_ring());
  const Candidate fresh{node_id(9), in_rack("a")};
  const std::vector everyone{node_id(2), node_id(3), node_id(4)};
  CHECK_FALSE(find_obstacle(ring, {.join = {fresh}, .leave = everyone}));
  check_cause(find_obstacle(ring, {.leave = everyone}), "no node would be left");
  check_cause(
      find_obstacle(ring, {.join = {{node_id(9), {"far", "a", "h", 1}}}, .leave = everyone}),
      "no node would be left");
  check_cause(find_obstacle(ring, {.leave = {node_id(9)}}), "not a member");
  check_cause(find_obstacle(ring, {.join = {{node_id(2), in_rack("a")}}}), "a member already");
  check_cause(find_obstacle(ring, {.join = {{node_id(1), in_rack("a")}}}), "was removed");
  check_cause(find_obstacle(ring, {.join = {{node_id(9), in_rack("")}}}), "rack name is empty");
  check_cause(find_obstacle(ring, {.join = {fresh, fresh}}), "twice");
  check_cause(find_obstacle(ring, {.reweight = {{node_id(2), 0}}}), "weight");
  check_cause(find_obstacle(joint_ring(), {.join = {fresh}}), "under way");
}

TEST_CASE("undoing a transition restores members, weights and tokens") {
  const Ring ring = ring_of({in_rack("a"), in_rack("a"), in_rack("b"), in_rack("c")});
  const Ring joint = begin_transition(
      ring,
      {.join = {{node_id(5), in_rack("b")}}, .leave = {node_id(1)}, .reweight = {{node_id(3), 2}}});
  CHECK(Topology(commit_transition(joint)).member(node_id(3))->profile.weight == 2);

  const Ring undone = undo_transition(joint);
  CHECK_FALSE(find_flaw(undone));
  CHECK(undone.members == ring.members);
  CHECK(undone.placements == ring.placements);
  CHECK(undone.removed.empty());
  CHECK(undone.next_number == joint.next_number);

  const std::vector<Candidate> waiting{{node_id(6), in_rack("c")}};
  const Ring aborted = abort_changes(joint, waiting);
  CHECK(aborted.members == ring.members);
  CHECK(aborted.aborted == aborted.epoch);
  CHECK(find_parting(aborted, node_id(5)) == Parting::aborted);
  CHECK(find_parting(aborted, node_id(6)) == Parting::aborted);
}

TEST_CASE("a replacement takes exactly the dead node's ranges, and nothing else moves") {
  Random random(GENERATE(range(1U, 31U)));
  const Shape shape{.racks = 1 + static_cast<std::uint32_t>(random.below(5)), .weights = {1, 2, 4}};
  std::vector<Profile> profiles;
  for (auto left = 1 + random.below(12); left > 0; --left) {
    profiles.push_back(shape.profile(profiles.size(), random));
  }
  const Ring ring = ring_of(profiles);
  const Member dead = random.pick(ring.members);
  Profile profile = dead.profile;
  profile.host = "another";
  const Topology joint(begin_transition(ring, {.join = {{node_id(99), profile, dead.id}}}));

  for (const Route& route : joint.routes(*joint.keyspace(0))) {
    REQUIRE(route.moving() == contains(route.current, dead.number));
    ReplicaSet expected = route.current;
    std::ranges::replace(expected, dead.number, joint.member(node_id(99))->number);
    if (route.moving()) REQUIRE(std::ranges::is_permutation(route.next, expected));
  }
  CHECK(find_parting(commit_transition(joint.ring()), dead.id) == Parting::replaced);
}

TEST_CASE("a replacement on a host that holds other copies is planned for, and stays balanced") {
  const Ring ring = ring_of(
      {in_rack("a", 1, "h1"), in_rack("a", 1, "h2"), in_rack("a", 1, "h3"), in_rack("a", 1, "h4")});
  const Ring next = after(ring, {.join = {{node_id(5), in_rack("a", 1, "h2"), node_id(1)}}});
  CHECK(std::abs(owned(next, 5) - 0.5) < 0.015);
  CHECK(near(owned(next, 3), 1));
  check_cause(find_obstacle(ring, {.join = {{node_id(5), in_rack("b"), node_id(1)}}}), "rack");
}

TEST_CASE("lost members leave only the replica sets whose majority needs them") {
  const Ring ring = ring_of(std::vector(7, in_rack("a")));
  const std::vector lost{node_id(1), node_id(2), node_id(3), node_id(4)};
  const Topology whole(ring);
  const Topology bereft(declare_lost(ring, lost));
  REQUIRE_FALSE(find_flaw(bereft.ring()));
  const auto survives = [&](MemberNumber member) { return !bereft.member(member)->lost; };

  std::set<long> cases;
  for (const Route& route : whole.routes(*whole.keyspace(0))) {
    const ReplicaSet& now = bereft.route(*bereft.keyspace(0), route.range.first).current;
    const auto survivors = std::ranges::count_if(route.current, survives);
    cases.insert(survivors);
    CHECK(std::ssize(now) == (survivors <= 1 ? 1 : 3));
    CHECK((survivors >= 2 ? now == route.current : std::ranges::all_of(now, survives)));
    if (survivors == 1) CHECK(contains(route.current, now.front()));
  }
  CHECK(cases.size() >= 3);
  check_cause(find_obstacle(bereft.ring(), {.remove = {node_id(1)}}), "it is lost");
  CHECK(after(bereft.ring(), {.remove = lost}).members.size() == 3);
  check_cause(find_flaw(declare_lost(ring_of({in_rack("a")}), lost)), "all its members are lost");
}

TEST_CASE("a cluster grows from one node to four and back") {
  Ring ring = ring_of({in_rack("a")});
  const auto check_shares = [&] {
    const auto nodes = static_cast<double>(ring.members.size());
    for (const auto& [member, share] : Topology(ring).ownership(ring.keyspaces[0])) {
      CHECK(near(share, std::min(1.0, 3 / nodes)));
    }
  };
  for (const std::uint64_t number : {2, 3, 4}) {
    ring = after(ring, {.join = {{node_id(number), in_rack("a")}}});
    check_shares();
  }
  for (const std::uint64_t number : {1, 3, 4}) {
    ring = after(ring, {.leave = {node_id(number)}});
    check_shares();
  }
}

TEST_CASE("in three racks each range has one replica per rack, shared out by weight") {
  Ring ring = ring_of(
      {in_rack("a", 2), in_rack("a"), in_rack("b"), in_rack("b"), in_rack("c"), in_rack("c", 2)});
  const Topology topology(ring);
  for (const Route& route : topology.routes(ring.keyspaces[0])) {
    std::multiset<std::string> racks;
    for (const MemberNumber member : route.current) {
      racks.insert(topology.member(member)->profile.rack);
    }
    REQUIRE(racks == std::multiset<std::string>{"a", "b", "c"});
  }
  CHECK(near(owned(ring, 1), 2 * owned(ring, 2)));
  CHECK(near(owned(ring, 3), owned(ring, 4)));
  CHECK(near(owned(ring, 6), 2 * owned(ring, 5)));

  ring = after(ring, {.reweight = {{node_id(3), 3}}});
  CHECK(near(owned(ring, 3), 3 * owned(ring, 4)));
}

TEST_CASE("a node of another datacenter is a member that holds nothing") {
  const Profile far{"far", "a", "host", 1};
  const Ring ring = ring_of({in_rack("a"), far, in_rack("a"), in_rack("a"), in_rack("a")});
  CHECK(owned(ring, 2) == 0);
  CHECK(near(owned(ring, 1), 0.75));

  const Topology joint(
      begin_transition(ring, {.join = {{node_id(6), far}}, .leave = {node_id(2)}}));
  CHECK(std::ranges::none_of(joint.routes(ring.keyspaces[0]), &Route::moving));
}

TEST_CASE("the example of the manual moves what the manual says") {
  // Who gives how much to whom, in hundredths of the keys.
  using Moves = std::map<std::pair<int, int>, long>;
  const auto moves_of = [](const Ring& joint) {
    std::map<std::pair<int, int>, double> moved;
    const Topology topology(joint);
    for (const Route& route : topology.routes(joint.keyspaces[0])) {
      for (const MemberNumber from : route.current) {
        for (const MemberNumber to : route.next) {
          if (contains(route.next, from) || !route.gained_by(to)) continue;
          moved[{static_cast<int>(from), static_cast<int>(to)}] += route.range.fraction();
        }
      }
    }
    Moves moves;
    for (const auto& [pair, fraction] : moved) moves[pair] = std::lround(100 * fraction);
    return moves;
  };
  const Ring three = ring_of({in_rack("a"), in_rack("a"), in_rack("a")});
  const Ring to_four = begin_transition(three, {.join = {{node_id(4), in_rack("a")}}});
  CHECK(moves_of(to_four) == Moves{{{1, 4}, 25}, {{2, 4}, 25}, {{3, 4}, 25}});

  const Ring to_five =
      begin_transition(commit_transition(to_four), {.join = {{node_id(5), in_rack("a")}}});
  CHECK(moves_of(to_five) == Moves{{{1, 5}, 15}, {{2, 5}, 15}, {{3, 5}, 15}, {{4, 5}, 15}});

  const Ring without_first = begin_transition(commit_transition(to_five), {.leave = {node_id(1)}});
  CHECK(moves_of(without_first) == Moves{{{1, 2}, 15}, {{1, 3}, 15}, {{1, 4}, 15}, {{1, 5}, 15}});
}

}  // namespace gyre
