#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tests/history/history.hpp"

namespace gyre {

// Explains why these calls on one queue, which starts empty, cannot be right. They are `RPUSH key
// element` with elements that never repeat, `LPOP key`, and last a pop for each element that is
// left.
//
// No element may come from nowhere, twice, or ahead of one that was pushed before it, and none may
// vanish or be overlooked, unless a pop with an unknown outcome can have taken it.
std::optional<std::string> find_queue_violation(const std::vector<Call>& calls);

}  // namespace gyre
