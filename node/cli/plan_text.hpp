#pragma once

#include <string>

#include "node/cli/layout.hpp"

namespace gyre {

// The plan of a ring change, laid out for people, but for its refusal.
std::string plan_text(const Json& plan);

}  // namespace gyre
