#include "node/wire/frame.hpp"
#include "storage/codec.hpp"
#include "tests/catch.hpp"
#include "tests/simulator/workload.hpp"

namespace gyre {
namespace {

// Frames as a cluster under load really sends them, with a join among them.
std::vector<std::string> sample_frames(SimCluster& cluster, ClusterId label) {
  std::vector<std::string> frames;
  cluster.network().drop_if = [&](int, int, const Message& message) {
    if (cluster.scheduler().random().chance(0.2) || std::holds_alternative<VoteMessage>(message)) {
      begin_frame(frames.emplace_back(),
                  {.cluster = label, .from = {1, 2}, .from_address = "n9:1"});
      append_message(frames.back(), message);
    }
    return false;
  };
  Workload workload(cluster, {.large_values = 0});
  cluster[cluster.add_machine()].start();
  cluster.run_for(2s);
  workload.stop();
  cluster.heal();
  return frames;
}

TEST_CASE("every message decodes to what was encoded, and no part of one decodes") {
  SimCluster cluster({});
  const auto frames = sample_frames(cluster, {});
  REQUIRE(frames.size() > 500);
  for (const auto& frame : frames) {
    std::string_view rest = frame;
    std::string again;
    begin_frame(again, take_envelope(rest).value());
    std::string_view part = rest.substr(0, cluster.scheduler().random().below(rest.size()));
    append_message(again, take_message(rest).value());
    REQUIRE(again == frame);
    REQUIRE_FALSE(take_message(part));
  }
}

void deliver_damaged(Machine& machine, const std::vector<std::string>& frames, Random random) {
  for (int i = 0; i < 20'000; ++i) {
    std::string frame = random.pick(frames);
    for (auto flips = random.below(4); flips > 0; --flips) {
      random.pick(frame) = static_cast<char>(random.next());
    }
    machine.deliver(frame);
  }
}

// Such frames can hold any value, so what the node stores is not checked.
TEST_CASE("damaged frames that name the right cluster do not stop a node") {
  const auto seed = GENERATE(range(2U, 6U));
  SimCluster cluster({.seed = seed});
  const auto ring = codec::decode<Ring>(cluster[0].platter.at("n/ring").substr(1)).value();
  deliver_damaged(cluster[0], sample_frames(cluster, ring.cluster), Random(seed));
  cluster.run_for(1s);

  CHECK(cluster[0].failure().empty());
  CHECK(cluster.admin(0, "status").is_object());
}

TEST_CASE("a frame for the node that had this address before is ignored") {
  SimCluster cluster({.nodes = 1});
  const Ring ring = cluster[0].stored_ring().value();
  const bool for_it = GENERATE(false, true);
  std::string frame;
  begin_frame(frame,
              {ring.cluster, {1, 2}, "n9:1", for_it ? ring.members.front().id : NodeId{3, 4}});
  const PartitionKey key(ring.keyspaces.front().generation, "k");
  append_message(frame, ReplicaRequest(Accept{{}, key, {ring.epoch, 1'000'000'000}, "head"}));

  cluster[0].deliver(frame);
  cluster.run_for(50ms);

  CHECK(cluster[0].platter.contains(std::string(key.head_key())) == for_it);
}

TEST_CASE("damaged frames and another cluster's frames change nothing") {
  const auto seed = GENERATE(range(2U, 10U));
  SimCluster other({.seed = seed});
  const auto frames = sample_frames(other, {3, 4});
  SimCluster cluster({});
  deliver_damaged(cluster[0], frames, Random(seed));
  cluster.run_for(1s);

  CHECK(cluster.admin(0, "tablestats")["keys"] == 0);
  CHECK(cluster.admin(0, "status")["nodes"].size() == 3);
  CHECK(cluster.run(0, "SET k v") == "OK");
  CHECK(cluster[0].warnings().size() == 1);
}

}  // namespace
}  // namespace gyre
