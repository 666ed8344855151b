// Runs a range of seeds through the simulator, and prints each violation and the totals.

#include <absl/flags/flag.h>
#include <absl/flags/parse.h>
#include <absl/flags/usage.h>
#include <fmt/format.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <boost/interprocess/anonymous_shared_memory.hpp>
#include <cstdio>
#include <cstring>
#include <system_error>

#include "tests/simulator/chaos.hpp"

ABSL_FLAG(std::uint64_t, seed, 1, "The first seed");
ABSL_FLAG(std::uint64_t, runs, 1, "How many seeds to run");

namespace gyre {
namespace {

constexpr unsigned kMostSecondsARun = 300;
constexpr std::uint64_t kRunsToJudgeCoverage = 200;

struct Row {
  Tally tally;
  const char* name;
  double least_a_run;  // Well under the usual mean.
};

constexpr std::array kRows{
    Row{Tally::events, "events", 0},
    Row{Tally::simulated_ms, "simulated milliseconds", 0},
    Row{Tally::scans, "disk scans", 0},
    Row{Tally::replied, "commands answered", 250},
    Row{Tally::refused, "commands refused", 2},
    Row{Tally::unknown, "commands with an unknown outcome", 1},
    Row{Tally::faults, "faults and requests for ring changes", 8},
    Row{Tally::ring_changed, "runs with a ring change", 0.6},
    Row{Tally::epochs, "epochs", 2},
    Row{Tally::aborted, "runs with an abort", 0.03},
    Row{Tally::removed, "dead nodes removed", 0.005},
    Row{Tally::replaced, "dead nodes replaced", 0.005},
    Row{Tally::disk_failures, "nodes stopped by their disk", 0.05},
    Row{Tally::mended_losses, "losses mended", 0.2},
    Row{Tally::hinted_records, "records hinted", 10},
    Row{Tally::repaired_records, "records repaired", 1},
    Row{Tally::expired_keys, "expired keys removed", 0.5},
    Row{Tally::purged_tombstones, "tombstones purged", 5},
    Row{Tally::purged_under_load, "tombstones purged between storms", 0.5},
};
static_assert(kRows.size() == Tallies().values.size());

// Shared with the worker process, so that it outlives a crash.
struct Progress {
  std::uint64_t seed = 0;  // The one being run.
  std::uint64_t violations = 0;
  Tallies totals;
};

void report(Progress& progress, const char* program, std::string_view violation) {
  ++progress.violations;
  fmt::print("seed {0}: {1}\n  replay: GYRE_SIM_LOG=1 {2} --seed {0}\n", progress.seed,
             violation.substr(0, 8000), program);
}

void work(Progress& progress, std::uint64_t end, const char* program) {
  for (; progress.seed < end; ++progress.seed) {
    alarm(kMostSecondsARun);
    ChaosResult result = run_chaos(progress.seed);
    if (result.violation) report(progress, program, *result.violation);
    for (const Row& row : kRows) progress.totals[row.tally] += result.tallies[row.tally];
  }
}

// A run that aborts or hangs takes only its worker with it, and the next worker goes on from there.
void supervise(Progress& progress, std::uint64_t end, const char* program) {
  while (progress.seed < end) {
    const pid_t worker = fork();
    if (worker == 0) {
      work(progress, end, program);
      std::exit(0);
    }
    int status = 0;
    if (worker < 0 || waitpid(worker, &status, 0) < 0) {
      throw std::system_error(errno, std::generic_category(), "cannot run a worker");
    }
    if (status == 0) return;
    report(progress, program,
           WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "the worker exited with an error");
    ++progress.seed;
  }
}

// Returns whether the runs reached every rare path often enough.
bool print_totals(Progress& progress, std::uint64_t runs) {
  bool covered = true;
  fmt::print("{:<40}{:>14}{:>12}\n", "", "total", "a run");
  for (const Row& row : kRows) {
    const std::uint64_t total = progress.totals[row.tally];
    const double mean = static_cast<double>(total) / static_cast<double>(runs);
    const bool too_few = runs >= kRunsToJudgeCoverage && mean < row.least_a_run;
    fmt::print("{:<40}{:>14}{:>12.2f}{}\n", row.name, total, mean,
               too_few ? fmt::format("  too few: at least {} expected", row.least_a_run) : "");
    covered = covered && !too_few;
  }
  rusage usage{};
  getrusage(RUSAGE_CHILDREN, &usage);
  const auto ms = [](timeval time) { return time.tv_sec * 1000 + time.tv_usec / 1000; };
  fmt::print(
      "{} runs, {} violations, {:.1f} ms of CPU a run\n", runs, progress.violations,
      static_cast<double>(ms(usage.ru_utime) + ms(usage.ru_stime)) / static_cast<double>(runs));
  return covered;
}

int simulate(const char* program) {
  const std::uint64_t first = absl::GetFlag(FLAGS_seed);
  const std::uint64_t runs = absl::GetFlag(FLAGS_runs);
  if (first + runs <= first) {
    throw std::invalid_argument("--runs must be positive, and the last seed must fit 64 bits");
  }
  const auto memory = boost::interprocess::anonymous_shared_memory(sizeof(Progress));
  auto& progress = *new (memory.get_address()) Progress{.seed = first};
  supervise(progress, first + runs, program);
  return print_totals(progress, runs) && progress.violations == 0 ? 0 : 1;
}

}  // namespace
}  // namespace gyre

int main(int argc, char** argv) try {
  absl::SetProgramUsageMessage("runs random simulations: simulate [--seed FIRST] [--runs COUNT]");
  if (absl::ParseCommandLine(argc, argv).size() > 1) {
    throw std::invalid_argument("it takes only --seed and --runs");
  }
  // Nothing may wait in a buffer when a worker is forked or aborts.
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  return gyre::simulate(argv[0]);
} catch (const std::exception& error) {
  std::fprintf(stderr, "simulate: %s\n", error.what());
  return 2;
}
