#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "node/commands/collection.hpp"
#include "node/resp/reply.hpp"

// A sorted set keeps each member in two trees. These keep them in step.
namespace gyre {

// Unsigned numbers in the order of the scores. Minus zero becomes zero.
std::uint64_t ordinal_of(double score);

// Of a key in Collection::by_score, or a value in Collection::items.
double score_in(std::string_view bytes);

// A key for Collection::by_score.
std::string_view score_key(Collection& zset, std::uint64_t ordinal, std::string_view member);

std::optional<double> score_of(Collection& zset, std::string_view member);
void set_score(Collection& zset, std::string_view member, std::optional<double> old, double score);
bool remove_member(Collection& zset, std::string_view member);

// `ranked` are the items of `ranks`, from Collection::by_score.
void remove_ranked(Collection& zset, Ranks ranks, std::span<const Item> ranked);

// Starts a reply of members that may each come with a value, and then each of those. RESP3 has an
// array for each pair.
void begin_members(Reply& reply, std::size_t count, bool with_values);
void begin_member(Reply& reply, bool with_value);

// Items of Collection::by_score.
void reply_ranked(Reply& reply, std::span<const Item> ranked, bool with_scores);

}  // namespace gyre
