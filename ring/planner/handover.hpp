#pragma once

#include <span>

#include "ring/planner/draft.hpp"
#include "ring/planner/quotas.hpp"

namespace gyre {

// Vacates the places of replicas that share a rack or host although another is now free, then
// passes vacancies and the donors' surplus directly to gainers, as far as that goes.
//
// Pieces are scattered, so that each node shares ranges with many others and a later change finds
// the ranges that it needs. If `thrifty`, saving tokens comes before meeting the aims exactly.
void hand_over(DraftTable& draft, std::span<const Quota> quotas, bool thrifty);

}  // namespace gyre
