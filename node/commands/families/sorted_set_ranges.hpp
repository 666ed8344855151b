#pragma once

#include <cstdint>

#include "node/commands/command.hpp"

// The commands on a range of a sorted set.
namespace gyre::sorted_sets {

enum class By : std::uint8_t { rank, score, lex };

KeyHandler zrange, zrangestore;

// The forms before ZRANGE had options.
void fixed_range(By by, bool reversed, Keys& keys, const Request& args, Reply& reply);

void count_range(By by, Keys& keys, const Request& args, Reply& reply);
void remove_range(By by, Keys& keys, const Request& args, Reply& reply);

}  // namespace gyre::sorted_sets
