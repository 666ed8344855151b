#pragma once

#include "node/commands/command.hpp"

namespace gyre::strings {

KeyHandler lcs;

}  // namespace gyre::strings
