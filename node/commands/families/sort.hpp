#pragma once

#include "node/commands/command.hpp"

namespace gyre::generic {

KeyHandler sort, sort_ro;

}  // namespace gyre::generic
