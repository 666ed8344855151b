#include "tests/simulator/chaos.hpp"

#include <algorithm>
#include <set>
#include <stdexcept>

#include "tests/simulator/convergence.hpp"
#include "tests/simulator/log.hpp"
#include "tests/simulator/nemesis.hpp"
#include "tests/simulator/workload.hpp"

namespace gyre {
namespace {

constexpr Duration kShortGrace = 1s;

// A run is a few storms of faults, with calms between them in which tombstones are purged.
struct Plan {
  SimOptions cluster;
  WorkloadOptions workload;
  int storms = 1;
  int strikes = 0;  // In each storm.
  int rush = 0;     // The commands around each strike.
  Duration longest_lull{};
};

// Most runs are short, with their commands crowded around the faults. One in fifty is long, with
// more keys and a steady load.
Plan draw_plan(std::uint64_t seed) {
  Random random(~seed);
  const auto from = [&](int least, int most) {
    return least + static_cast<int>(random.below(most - least + 1));
  };
  const bool is_long = random.chance(0.02);
  Plan plan;
  plan.cluster = {.seed = seed,
                  .nodes = random.chance(0.5) ? 3 : from(1, 5),
                  .racks = from(1, 4),
                  .cache_bytes = random.chance(0.5) ? 1000U : 1U << 20U,
                  .segment_bytes = random.chance(0.5) ? 2000U : 1U << 20U,
                  .most_page_entries = static_cast<std::size_t>(from(1, 12))};
  if (random.chance(0.95)) plan.cluster.keyspaces = random.chance(0.7) ? 1 : 2;
  if (random.chance(0.3)) plan.cluster.most_sync = random.between(3ms, 30ms);
  // A small disk: groups are split, and large values have to book their room.
  if (random.chance(0.2))
    plan.cluster.headroom = {.growth = 400'000, .segment = random.below(1000)};
  if (random.chance(0.85)) plan.cluster.tombstone_grace = kShortGrace;
  if (random.chance(0.5)) plan.cluster.thread_counts = {1, 2, 2, 3};
  plan.workload = {.clients = is_long ? from(3, 10) : from(1, 3),
                   .keys = is_long ? from(1, 40) : from(1, random.chance(0.7) ? 2 : 6),
                   .quiet_keys = from(1, is_long ? 8 : 2),
                   .brief_keys = random.chance(0.5) ? from(1, 3) : 0,
                   .longest_pause = is_long ? random.between(20ms, 200ms) : 500ms,
                   .large_values = random.chance(0.25) ? 0.04 : 0};
  plan.storms = is_long ? from(2, 4) : from(1, 2);
  plan.strikes = is_long ? from(8, 16) : from(10, 16) / plan.storms;
  plan.rush = from(12, 34);
  plan.longest_lull = random.between(20ms, is_long || random.chance(0.2) ? 900ms : 300ms);
  if (random.chance(0.3)) plan.workload.collections = 0.7;
  return plan;
}

class Run {
 public:
  Run(const Plan& plan, Tallies& tallies) : plan_(plan), tallies_(tallies) {
    cluster_.on_edit = [this](const Edit& edit) { notice(edit); };
  }

  std::optional<std::string> find_violation() {
    for (int storm = 0; storm < plan_.storms; ++storm) {
      if (storm > 0) calm();
      for (int strike = 0; strike < plan_.strikes; ++strike) strike_under_load();
    }
    const int members = nemesis_.finish();
    cluster_.settle(members);
    workload_.stop();
    converge();
    read_back();
    count();
    return gyre::find_violation(workload_.history());
  }

 private:
  // An epoch's first moments and a purge are over in milliseconds, so chance alone would seldom put
  // a command or a fault there.
  void notice(const Edit& edit) {
    if (edit.key == kRingNote && rings_.emplace(*edit.value).second) {
      workload_.rush(plan_.rush);
      interrupted_ = interrupted_ || random_.chance(0.4);
    } else if (!edit.value && PartitionKey::of_record(edit.key)) {
      interrupted_ = interrupted_ || random_.chance(0.05);
    }
  }

  void wait(Duration most) {
    interrupted_ = false;
    cluster_.scheduler().run_until([this] { return interrupted_; }, most);
  }

  // The fault lands among commands in flight.
  void strike_under_load() {
    workload_.rush(plan_.rush);
    cluster_.run_for(random_.between(0ms, 4 * plan_.cluster.most_sync));
    nemesis_.strike();
    wait(random_.between(0ms, plan_.longest_lull));
  }

  // It ends before, during or after the purges.
  void calm() {
    nemesis_.heal();
    cluster_.run_for(kShortGrace);
    wait(random_.between(500ms, 5s));
    if (!interrupted_)
      tallies_[Tally::purged_under_load] = sum_of_netstats()[Tally::purged_tombstones];
  }

  // Twice, so that the frames still under way meet a cluster that has purged what they are about.
  void converge() {
    Convergence wanted{.purged = plan_.cluster.tombstone_grace == kShortGrace};
    // A key written while the cluster's time was ahead lives on once that is put right.
    if (wanted.purged && nemesis_.counts().clock_jumps == 0) {
      wanted.expired_text = Workload::kBriefText;
    }
    sim_log(cluster_.scheduler(), "settled");
    await_convergence(cluster_, wanted);
    sim_log(cluster_.scheduler(), "converged");
    if (const Duration left = cluster_.network().time_to_last_late_frame(); left > 0s) {
      cluster_.run_for(left + 20ms);
      await_convergence(cluster_, wanted);
    }
  }

  void read_back() {
    const std::vector<int> nodes = cluster_.running();
    if (!workload_.read_everything(random_.pick(nodes))) {
      throw std::runtime_error("the healed cluster failed a read");
    }
    workload_.finish_collections(nodes.front());
  }

  Tallies sum_of_netstats() {
    Tallies sum;
    for (const int node : cluster_.running()) {
      const auto stats = cluster_.admin(node, "netstats");
      if (stats.is_null()) continue;
      sum[Tally::hinted_records] += stats.at("hinted_records").get<std::uint64_t>();
      sum[Tally::repaired_records] += stats.at("repaired_records").get<std::uint64_t>();
      sum[Tally::expired_keys] += stats.at("expired_keys").get<std::uint64_t>();
      sum[Tally::purged_tombstones] += stats.at("purged_tombstones").get<std::uint64_t>();
    }
    return sum;
  }

  void count() {
    Tallies all = sum_of_netstats();
    all[Tally::purged_under_load] = tallies_[Tally::purged_under_load];
    all[Tally::events] = cluster_.scheduler().events();
    all[Tally::simulated_ms] = cluster_.scheduler().now() / 1ms;
    for (int node = 0; node < cluster_.size(); ++node) all[Tally::scans] += cluster_[node].scans();
    all[Tally::replied] = workload_.count(Call::Status::replied);
    all[Tally::refused] = workload_.count(Call::Status::not_applied);
    all[Tally::unknown] = workload_.count(Call::Status::unknown);
    all[Tally::faults] = nemesis_.counts().faults;
    all[Tally::disk_failures] = nemesis_.counts().disk_failures;
    all[Tally::mended_losses] = nemesis_.counts().damages;
    const Ring ring = cluster_[cluster_.running().front()].stored_ring().value();
    all[Tally::epochs] = ring.epoch;
    all[Tally::aborted] = ring.aborted > 0 ? 1 : 0;
    all[Tally::removed] = std::ranges::count(ring.removed, Parting::removed, &Removal::parting);
    all[Tally::replaced] = std::ranges::count(ring.removed, Parting::replaced, &Removal::parting);
    all[Tally::ring_changed] = all[Tally::epochs] > 1 ? 1 : 0;
    tallies_ = all;
  }

  Plan plan_;
  Tallies& tallies_;
  std::set<std::string> rings_;
  bool interrupted_ = false;
  SimCluster cluster_{plan_.cluster};
  Random& random_ = cluster_.scheduler().random();
  Workload workload_{cluster_, plan_.workload};
  Nemesis nemesis_{cluster_};
};

}  // namespace

ChaosResult run_chaos(std::uint64_t seed) {
  ChaosResult result;
  try {
    result.violation = Run(draw_plan(seed), result.tallies).find_violation();
  } catch (const std::runtime_error& error) {
    result.violation = error.what();
  }
  return result;
}

}  // namespace gyre
