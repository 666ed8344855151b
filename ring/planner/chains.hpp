#pragma once

#include <functional>
#include <span>

#include "ring/planner/draft.hpp"
#include "ring/planner/quotas.hpp"

namespace gyre {

// Wasteful edits give new data to a node whose share does not rise, or take old data from one whose
// share does. Only they make a plan move more than the change in shares needs.
enum class Waste : std::uint8_t { forbidden, least };

using LoadLevel = std::function<double(const Quota&)>;

// Moves load from vacancies and from nodes above `keep` to nodes below `fill`, until one side runs
// out or nothing connects them. `keep` is never below `fill`.
//
// Load travels along chains: a replaces b in one range, c replaces a in another, and so on. Where
// waste is allowed, a chain exists from any node above its fair share to some node below.
void shift_along_chains(DraftTable& draft, std::span<const Quota> quotas, const LoadLevel& keep,
                        const LoadLevel& fill, Waste waste);

}  // namespace gyre
