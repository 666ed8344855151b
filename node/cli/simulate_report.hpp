#pragma once

#include "node/cli/simulate_scenario.hpp"

namespace gyre {

// One step of a simulation. Both rings are stable, and the first step has none before it.
struct SimulatedStep {
  std::size_t number = 0;
  const Ring* before = nullptr;
  const Ring& after;
  double planning_seconds = 0;
};

// Measures the step by walking the tokens, and lists them if `with_tokens`.
Json step_report(const Scenario& scenario, const SimulatedStep& step, bool with_tokens);

std::string step_text(const Json& report);

}  // namespace gyre
