#pragma once

#include <cstdint>
#include <vector>

#include "node/commands/collection.hpp"
#include "node/commands/command.hpp"

// What hashes, sets and sorted sets do alike with their members.
namespace gyre::members {

// Redis keeps a hash of up to so many fields in the order in which they came.
inline constexpr std::size_t kMostInOrder = 128;

// Puts all the items of a small collection in the order in which Redis shows them.
void arrange(KeyType type, std::vector<Item>& items);

// Different members at random, or all if there are no more.
std::vector<Item> pick_distinct(Collection& collection, std::uint64_t count);

// HSCAN, SSCAN and ZSCAN. The cursor is the hash of the next member.
void scan(KeyType type, Keys& keys, const Request& args, Reply& reply);

// HRANDFIELD, SRANDMEMBER and ZRANDMEMBER.
void reply_random(KeyType type, Keys& keys, const Request& args, Reply& reply);

// HDEL and SREM.
void remove(KeyType type, Keys& keys, const Request& args, Reply& reply);

// HLEN, SCARD, ZCARD, and LLEN too.
void reply_size(KeyType type, Keys& keys, const Request& args, Reply& reply);

}  // namespace gyre::members
