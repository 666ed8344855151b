#include "node/cli/simulate.hpp"

#include <absl/strings/strip.h>
#include <CLI/CLI.hpp>
#include <nlohmann/json.hpp>

#include <chrono>

#include "node/cli/reports.hpp"
#include "node/cli/simulate_report.hpp"
#include "ring/planner/planner.hpp"

namespace gyre {
namespace {

struct SimulateOptions {
  std::string file;
  bool json = false;
  bool tokens = false;
};

// Returns the seconds that `work` took.
double timed(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double found(const Scenario& scenario, Ring& ring) {
  const double seconds = timed([&] { ring = found_ring({1, 1}, scenario.founders); });
  Layout& layout = ring.placements.front().current.front();
  if (layout.replicas == scenario.replicas) return seconds;
  // Clusters are always founded with the default count.
  return timed([&] { layout = plan_layout({layout.dc, scenario.replicas, {}}, {}, ring.members); });
}

// Prints each step when it is done, as all of them together could outgrow the memory.
void simulate(const Scenario& scenario, const SimulateOptions& options, std::ostream& out) {
  const auto print = [&](const SimulatedStep& step) {
    const Json report = step_report(scenario, step, options.tokens);
    if (options.json) {
      out << (step.number == 0 ? "{\"steps\": [" : ", ")
          << absl::StripSuffix(json_text(report), "\n");
    } else {
      out << (step.number == 0 ? "" : "\n") << step_text(report);
    }
    out.flush();
  };
  Ring ring = scenario.live.value_or(Ring{});
  const double founding = scenario.live ? 0 : found(scenario, ring);
  print({0, nullptr, ring, founding});
  for (std::size_t done = 0; out && done < scenario.steps.size(); ++done) {
    const Ring before = ring;
    const double seconds = timed([&] { ring = begin_transition(before, scenario.steps[done]); });
    ring = commit_transition(ring);
    print({done + 1, &before, ring, seconds});
  }
  if (options.json) out << "]}\n";
}

}  // namespace

void add_simulate(CommandLine& line) {
  const auto options = std::make_shared<SimulateOptions>();
  auto* command = line.add_command(
      "Rehearse", "simulate", "Try out nodes and ring changes, with or without a cluster",
      "Reports balance, movement and the worst failures after each step. The file is TOML:\n\n"
      "  replicas = 3\n"
      "  node = [{name = \"a1\", rack = \"a\"}, {name = \"b1\", rack = \"b\", weight = 2}]\n"
      "  [[step]]\n"
      "  join = [{name = \"c1\", rack = \"c\"}]\n"
      "  leave = [\"a1\"]\n"
      "  weight = {b1 = 1}\n\n"
      "A node may also have a host and a dc. With --node, that cluster's ring is the start, and\n"
      "the file holds only steps, naming nodes by address or id. Nothing is changed.",
      "gyre simulate plan.toml\n  gyre simulate steps.toml --node 127.0.0.1:7380");
  command->add_option("FILE", options->file, "The nodes and the steps")
      ->type_name("")
      ->check(validator(require_text));
  command->add_option("--strategy", "How keys are placed; only ring exists")
      ->type_name("NAME")
      ->check(validator([](const std::string& name) {
        if (name == "ring") return;
        throw std::invalid_argument("there is no strategy '" + name + "'; the only one is ring");
      }));
  command->add_flag("--tokens", options->tokens, "List every node's tokens");
  command->add_flag("--json", options->json, "Print JSON");
  auto* node = line.add_target_options(command)->get_option("--node");
  node->description("Start from this node's ring (GYRE_NODE is not used)");
  command->callback([&line, options, node] {
    if (node->empty() && options->file.empty()) {
      throw UsageError("give a FILE, --node HOST:PORT or both. See `gyre simulate --help`.");
    }
    Scenario scenario;
    if (!node->empty()) scenario = fetch_scenario(line.target(), line.console().err);
    if (!options->file.empty()) read_scenario(options->file, scenario);
    simulate(scenario, *options, line.console().out);
  });
}

}  // namespace gyre
