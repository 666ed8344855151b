#include "tests/fuzz/values.hpp"

#include <algorithm>
#include <set>

#include "ring/topology.hpp"
#include "ring/transition.hpp"

namespace gyre::fuzz {
namespace {

std::string short_text(Random& random) {
  std::string text(1 + random.below(6), '\0');
  for (char& letter : text) letter = static_cast<char>('a' + random.below(26));
  return text;
}

Candidate candidate(std::uint64_t number, Random& random) {
  return {{number, number}, {"dc", "r" + std::to_string(random.below(3)), short_text(random)}};
}

void check_replicas(const ReplicaSet& replicas, const Topology& topology) {
  INVARIANT(std::set(replicas.begin(), replicas.end()).size() == replicas.size());
  for (const MemberNumber replica : replicas) INVARIANT(topology.member(replica) != nullptr);
}

}  // namespace

void fill(Ring& ring, Random& random) {
  std::vector<Candidate> founders(1 + random.below(4));
  for (std::size_t i = 0; i < founders.size(); ++i) founders[i] = candidate(i + 1, random);
  ring = found_ring({1, 2}, founders);
  // The others are all alike, and would only dilute the mutations.
  ring.keyspaces.resize(2);
  if (random.chance(0.3)) return;
  Change change{.join = {candidate(9, random)}};
  if (random.chance(0.5)) change.leave = {founders[0].id};
  ring = begin_transition(ring, change);
  if (random.chance(0.3)) ring = commit_transition(ring);
}

void fill(PartitionKey& key, Random& random) {
  key = {make<Generation>(random),
         random.chance(0.05) ? std::string(300, 'p') : short_text(random)};
}

void fill(std::string& text, Random& random) {
  text = short_text(random);
  if (random.chance(0.7)) return;
  const auto partition = make<PartitionKey>(random);
  text = random.chance(0.5) ? std::string(partition.head_key()) : partition.row_key(text);
}

void check_ring(const Ring& ring) {
  if (find_flaw(ring)) return;
  const Topology topology(ring);
  for (const Keyspace& keyspace : ring.keyspaces) {
    Token next{0};
    for (const Route& route : topology.routes(keyspace)) {
      INVARIANT(route.range.first == next && route.range.first <= route.range.last);
      INVARIANT(&topology.route(keyspace, route.range.first) == &route);
      INVARIANT(!route.current.empty());
      check_replicas(route.current, topology);
      check_replicas(route.next, topology);
      next = {route.range.last.value + 1};
    }
    INVARIANT(topology.routes(keyspace).back().range.last == kLastToken);
  }
  if (ring.joint) INVARIANT(!find_flaw(commit_transition(ring)));
}

}  // namespace gyre::fuzz
