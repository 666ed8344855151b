#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "node/commands/families/algebra.hpp"
#include "node/commands/families/arguments.hpp"
#include "node/commands/families/members.hpp"
#include "node/commands/families/numbers.hpp"
#include "node/commands/families/pops.hpp"
#include "node/commands/families/scores.hpp"
#include "node/commands/families/sorted_set_ranges.hpp"
#include "node/commands/families/tables.hpp"

namespace gyre::sorted_sets {
namespace {

constexpr KeyType kType = KeyType::zset;

struct AddOptions {
  bool if_absent = false;
  bool if_present = false;
  bool if_greater = false;
  bool if_less = false;
  bool counts_changes = false;
  bool increments = false;

  bool take(std::string_view word) {
    bool* flag = is_keyword(word, "nx")     ? &if_absent
                 : is_keyword(word, "xx")   ? &if_present
                 : is_keyword(word, "gt")   ? &if_greater
                 : is_keyword(word, "lt")   ? &if_less
                 : is_keyword(word, "ch")   ? &counts_changes
                 : is_keyword(word, "incr") ? &increments
                                            : nullptr;
    if (flag != nullptr) *flag = true;
    return flag != nullptr;
  }

  // Empty if they go together, and with so many more arguments.
  std::string_view objection(std::size_t arguments) const {
    if (arguments == 0 || arguments % 2 != 0) return kSyntaxError;
    if (if_absent && if_present) return "ERR XX and NX options at the same time are not compatible";
    if ((if_absent && (if_greater || if_less)) || (if_greater && if_less)) {
      return "ERR GT, LT, and/or NX options at the same time are not compatible";
    }
    if (increments && arguments > 2)
      return "ERR INCR option supports a single increment-element pair";
    return {};
  }
};

void zadd(bool increments, Keys& keys, const Request& args, Reply& reply) {
  AddOptions options{.increments = increments};
  std::size_t first = 2;
  while (first < args.size() && options.take(args[first])) ++first;
  if (const auto error = options.objection(args.size() - first); !error.empty()) {
    return reply.error(error);
  }
  absl::InlinedVector<double, 4> scores;
  for (std::size_t i = first; i < args.size(); i += 2) {
    const auto score = parse_double(args[i]);
    if (!score) return reply.error(kNotAFloat);
    scores.push_back(*score);
  }

  Collection zset(keys, args[1], kType);
  std::uint64_t count = 0;
  std::optional<double> result;
  for (std::size_t i = 0; i < scores.size(); ++i) {
    const auto member = args[first + 2 * i + 1];
    const auto old = score_of(zset, member);
    if (old ? options.if_absent : options.if_present) continue;
    const double score = scores[i] + (options.increments ? old.value_or(0) : 0);
    if (std::isnan(score)) return reply.error("ERR resulting score is not a number (NaN)");
    if (old && ((options.if_greater && score <= *old) || (options.if_less && score >= *old)))
      continue;
    if (!old || (options.counts_changes && score != *old)) ++count;
    set_score(zset, member, old, score);
    result = score;
  }
  zset.save();
  if (!options.increments) return reply_count(reply, count);
  result ? reply.real(*result) : reply.null();
}

void zrem(Keys& keys, const Request& args, Reply& reply) {
  Collection zset(keys, args[1], kType);
  const std::uint64_t before = zset.size();
  for (std::size_t i = 2; i < args.size(); ++i) remove_member(zset, args[i]);
  reply_count(reply, before - zset.size());
  zset.save();
}

void reply_scores(bool as_array, Keys& keys, const Request& args, Reply& reply) {
  Collection zset(keys, args[1], kType);
  if (as_array) reply.array(args.size() - 2);
  for (std::size_t i = 2; i < args.size(); ++i) {
    const auto score = score_of(zset, args[i]);
    score ? reply.real(*score) : reply.null();
  }
}

void zrank(End from, Keys& keys, const Request& args, Reply& reply) {
  Collection zset(keys, args[1], kType);
  const auto score = score_of(zset, args[2]);
  if (!score) return reply.null();
  const auto rank = zset.by_score.rank_of(score_key(zset, ordinal_of(*score), args[2])).value_or(0);
  reply_count(reply, from == End::front ? rank : zset.size() - 1 - rank);
}

// In the order in which they come off. Spends the handle.
std::vector<Item> pop_some(Collection& zset, End end, std::uint64_t count) {
  const Ranks ranks = ranks_at(end, count, {0, zset.size()});
  auto ranked = zset.by_score.read(ranks);
  if (ranks.size() != 0) remove_ranked(zset, ranks, ranked);
  zset.save();
  if (end == End::back) std::reverse(ranked.begin(), ranked.end());
  return ranked;
}

void reply_member_and_score(Reply& reply, const Item& ranked) {
  reply.bulk(member_of(ranked.key));
  reply.real(score_in(ranked.key));
}

void pop(End end, Keys& keys, const Request& args, Reply& reply) {
  if (args.size() > 3) return reply.error(kSyntaxError);
  const auto count = args.size() == 3 ? read_count(args[2], reply) : 1;
  if (!count) return;
  Collection zset(keys, args[1], kType);
  const auto ranked = pop_some(zset, end, *count);
  if (args.size() == 3) return reply_ranked(reply, ranked, true);
  reply.array(2 * ranked.size());
  for (const Item& item : ranked) reply_member_and_score(reply, item);
}

void pop_named(Collection& zset, std::string_view name, const MultiPop& pop, bool as_array,
               Reply& reply) {
  const auto ranked = pop_some(zset, pop.end, pop.count);
  reply.array(as_array ? 2 : 3);
  reply.bulk(name);
  if (as_array) reply.array(ranked.size());
  for (const Item& item : ranked) {
    if (as_array) reply.array(2);
    reply_member_and_score(reply, item);
  }
}

constexpr PopFamily kFamily{kType, {"min", "max"}, pop_named};

// What becomes of a union, an intersection or a difference.
enum class Use : std::uint8_t { reply, store, count };

struct CombineOptions {
  Aggregate aggregate = Aggregate::sum;
  bool with_scores = false;
  std::uint64_t limit = 0;
};

std::optional<Aggregate> parse_aggregate(std::string_view word) {
  if (is_keyword(word, "sum")) return Aggregate::sum;
  if (is_keyword(word, "min")) return Aggregate::min;
  if (is_keyword(word, "max")) return Aggregate::max;
  return std::nullopt;
}

// They follow `count` keys from args[first] on.
std::optional<CombineOptions> read_combine_options(Combination combination, Use use,
                                                   Operands& operands, const Request& args,
                                                   std::size_t first, std::size_t count,
                                                   Reply& reply) {
  const bool weighs = combination != Combination::subtract && use != Use::count;
  CombineOptions options;
  for (std::size_t i = first + count; i < args.size(); ++i) {
    const std::size_t more = args.size() - i - 1;
    if (weighs && more >= count && is_keyword(args[i], "weights")) {
      for (std::size_t index = 0; index < count; ++index) {
        const auto weight = parse_double(args[++i]);
        if (!weight) return refuse(reply, "ERR weight value is not a float");
        operands.weigh(index, *weight);
      }
    } else if (weighs && more >= 1 && is_keyword(args[i], "aggregate")) {
      const auto aggregate = parse_aggregate(args[++i]);
      if (!aggregate) return refuse(reply, kSyntaxError);
      options.aggregate = *aggregate;
    } else if (use == Use::reply && is_keyword(args[i], "withscores")) {
      options.with_scores = true;
    } else if (use == Use::count && more >= 1 && is_keyword(args[i], "limit")) {
      const auto limit = read_at_least(0, args[++i], "ERR LIMIT can't be negative", reply);
      if (!limit) return std::nullopt;
      options.limit = *limit;
    } else {
      return refuse(reply, kSyntaxError);
    }
  }
  return options;
}

void combine(Combination combination, Use use, Keys& keys, const Request& args, Reply& reply) {
  const std::size_t first = use == Use::store ? 3 : 2;
  const auto count = read_integer(args[first - 1], reply);
  if (!count) return;
  if (*count < 1) {
    return reply.error(
        fmt::format("ERR at least 1 input key is needed for '{}' command", lower_case(args[0])));
  }
  if (static_cast<std::size_t>(*count) > args.size() - first) return reply.error(kSyntaxError);
  Operands operands(kType, keys, args, first, *count);
  const auto options = read_combine_options(combination, use, operands, args, first, *count, reply);
  if (!options) return;

  auto result = operands.combine(combination, options->aggregate);
  if (use == Use::count) {
    const std::uint64_t size = result.size();
    return reply_count(reply, options->limit == 0 ? size : std::min(size, options->limit));
  }
  std::sort(result.begin(), result.end(), [](const Scored& a, const Scored& b) {
    return a.score != b.score ? a.score < b.score : member_of(a.key) < member_of(b.key);
  });
  if (use == Use::store) {
    Collection target(keys.open_anew(args[1]), kType);
    for (const auto& [key, score] : result) set_score(target, member_of(key), std::nullopt, score);
    target.save();
    return reply_count(reply, result.size());
  }
  begin_members(reply, result.size(), options->with_scores);
  for (const auto& [key, score] : result) {
    begin_member(reply, options->with_scores);
    reply.bulk(member_of(key));
    if (options->with_scores) reply.real(score);
  }
}

constexpr unsigned kStores = kWrites | kReturnsValues;
constexpr unsigned kDeletes = kWrites | kFrees;
constexpr unsigned kPops = kDeletes | kReturnsValues;

// clang-format off
constexpr Command kCommands[] = {
  {"bzmpop", -5, kPops | kBlocks, kTimeoutThenNumberedKeys, with<multi_pop, &kFamily, true>,
   "ZMPOP that waits for a member."},
  {"bzpopmax", -3, kPops | kBlocks, kKeysThenTimeout, with<blocking_pop, &kFamily, End::back>,
   "Takes the highest member of one of several sorted sets, and waits for one."},
  {"bzpopmin", -3, kPops | kBlocks, kKeysThenTimeout, with<blocking_pop, &kFamily, End::front>,
   "Takes the lowest member of one of several sorted sets, and waits for one."},
  {"zadd", -4, kWrites, kOneKey, with<zadd, false>, "Adds members, or changes their scores."},
  {"zcard", 2, 0, kOneKey, with<members::reply_size, kType>, "Counts the members."},
  {"zcount", 4, 0, kOneKey, with<count_range, By::score>, "Counts the members between two scores."},
  {"zdiff", -3, kReturnsValues, kNumberedKeys, with<combine, Combination::subtract, Use::reply>,
   "Gives the members of the first sorted set that no other has."},
  {"zdiffstore", -4, kStores, kTargetAndNumberedKeys,
   with<combine, Combination::subtract, Use::store>, "Stores the result of ZDIFF."},
  {"zincrby", 4, kWrites, kOneKey, with<zadd, true>, "Adds to a member's score."},
  {"zinter", -3, kReturnsValues, kNumberedKeys, with<combine, Combination::intersect, Use::reply>,
   "Gives the members that all the sorted sets have."},
  {"zintercard", -3, kReturnsValues, kNumberedKeys,
   with<combine, Combination::intersect, Use::count>, "Counts the result of ZINTER."},
  {"zinterstore", -4, kStores, kTargetAndNumberedKeys,
   with<combine, Combination::intersect, Use::store>, "Stores the result of ZINTER."},
  {"zlexcount", 4, 0, kOneKey, with<count_range, By::lex>, "Counts the members between two names."},
  {"zmpop", -4, kPops, kNumberedKeys, with<multi_pop, &kFamily, false>,
   "Takes members from the first sorted set that has any."},
  {"zmscore", -3, 0, kOneKey, with<reply_scores, true>, "Gives the scores of several members."},
  {"zpopmax", -2, kPops, kOneKey, with<pop, End::back>, "Takes the highest members."},
  {"zpopmin", -2, kPops, kOneKey, with<pop, End::front>, "Takes the lowest members."},
  {"zrandmember", -2, kReturnsValues, kOneKey, with<members::reply_random, kType>,
   "Picks members at random."},
  {"zrange", -4, kReturnsValues, kOneKey, zrange, "Reads a range by rank, score or name."},
  {"zrangebylex", -4, kReturnsValues, kOneKey, with<fixed_range, By::lex, false>,
   "ZRANGE with BYLEX."},
  {"zrangebyscore", -4, kReturnsValues, kOneKey, with<fixed_range, By::score, false>,
   "ZRANGE with BYSCORE."},
  {"zrangestore", -5, kStores, kTwoKeys, zrangestore, "Stores the result of ZRANGE."},
  {"zrank", 3, 0, kOneKey, with<zrank, End::front>, "Counts the members below one."},
  {"zrem", -3, kDeletes, kOneKey, zrem, "Deletes members."},
  {"zremrangebylex", 4, kDeletes, kOneKey, with<remove_range, By::lex>,
   "Deletes the members between two names."},
  {"zremrangebyrank", 4, kDeletes, kOneKey, with<remove_range, By::rank>,
   "Deletes the members between two ranks."},
  {"zremrangebyscore", 4, kDeletes, kOneKey, with<remove_range, By::score>,
   "Deletes the members between two scores."},
  {"zrevrange", -4, kReturnsValues, kOneKey, with<fixed_range, By::rank, true>, "ZRANGE with REV."},
  {"zrevrangebylex", -4, kReturnsValues, kOneKey, with<fixed_range, By::lex, true>,
   "ZRANGE with BYLEX and REV."},
  {"zrevrangebyscore", -4, kReturnsValues, kOneKey, with<fixed_range, By::score, true>,
   "ZRANGE with BYSCORE and REV."},
  {"zrevrank", 3, 0, kOneKey, with<zrank, End::back>, "Counts the members above one."},
  {"zscan", -3, kReturnsValues, kOneKey, with<members::scan, kType>,
   "Goes through the members, some at a time."},
  {"zscore", 3, 0, kOneKey, with<reply_scores, false>, "Gives a member's score."},
  {"zunion", -3, kReturnsValues, kNumberedKeys, with<combine, Combination::unite, Use::reply>,
   "Gives the members that any of the sorted sets has."},
  {"zunionstore", -4, kStores, kTargetAndNumberedKeys,
   with<combine, Combination::unite, Use::store>, "Stores the result of ZUNION."},
};
// clang-format on

}  // namespace

std::span<const Command> table() {
  return kCommands;
}

}  // namespace gyre::sorted_sets
