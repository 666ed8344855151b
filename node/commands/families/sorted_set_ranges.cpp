#include "node/commands/families/sorted_set_ranges.hpp"

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "node/commands/families/arguments.hpp"
#include "node/commands/families/numbers.hpp"
#include "node/commands/families/scores.hpp"

namespace gyre::sorted_sets {
namespace {

// A place between two members: just before all that have a score or a name, or just after them.
struct Bound {
  enum class Kind : std::uint8_t { before, after, start, end };

  Kind kind;
  double score = 0;
  std::string_view member;
};

Bound::Kind side_of(bool is_min, bool exclusive) {
  return is_min == exclusive ? Bound::Kind::after : Bound::Kind::before;
}

std::optional<Bound> parse_score_bound(std::string_view text, bool is_min) {
  const bool exclusive = text.starts_with('(');
  const auto score = parse_lax_double(text.substr(exclusive ? 1 : 0));
  if (!score) return std::nullopt;
  const auto side = side_of(is_min, exclusive);
  if (std::isinf(*score) && (*score < 0) == (side == Bound::Kind::before)) {
    return Bound{*score < 0 ? Bound::Kind::start : Bound::Kind::end};
  }
  return Bound{side, *score};
}

std::optional<Bound> parse_lex_bound(std::string_view text, bool is_min) {
  if (text == "-") return Bound{Bound::Kind::start};
  if (text == "+") return Bound{Bound::Kind::end};
  if (!text.starts_with('(') && !text.starts_with('[')) return std::nullopt;
  return Bound{.kind = side_of(is_min, text[0] == '('), .member = text.substr(1)};
}

class Range {
 public:
  // From args[index] and the next. Nothing, having replied with an error, if they are malformed.
  static std::optional<Range> read(By by, bool reversed, const Request& args, std::size_t index,
                                   Reply& reply) {
    Range range;
    range.by_ = by;
    if (by == By::rank) {
      const auto indexes = read_index_range(args, index, reply);
      if (!indexes) return std::nullopt;
      range.indexes_ = reversed ? IndexRange{~indexes->last, ~indexes->first} : *indexes;
      return range;
    }
    const auto parse = by == By::score ? parse_score_bound : parse_lex_bound;
    const auto min = parse(args[reversed ? index + 1 : index], true);
    const auto max = parse(args[reversed ? index : index + 1], false);
    if (!min || !max) {
      return refuse(reply, by == By::score ? "ERR min or max is not a float"
                                           : "ERR min or max not valid string range item");
    }
    range.min_ = *min;
    range.max_ = *max;
    return range;
  }

  // Empty while pages are missing.
  Ranks within(Collection& zset) const {
    if (by_ == By::rank) return indexes_.within(zset.size());
    const auto begin = rank_of(zset, min_);
    const auto end = rank_of(zset, max_);
    return begin && end && *begin < *end && !zset.store.keys.failed() ? Ranks{*begin, *end}
                                                                      : Ranks{};
  }

 private:
  std::optional<std::uint64_t> rank_of(Collection& zset, const Bound& bound) const {
    if (bound.kind == Bound::Kind::start) return 0;
    if (bound.kind == Bound::Kind::end) return zset.size();
    const bool after = bound.kind == Bound::Kind::after;
    if (by_ == By::score) {
      return zset.by_score.rank_of(score_key(zset, ordinal_of(bound.score) + (after ? 1 : 0), {}));
    }
    // All members are meant to have one score. Until it is known, zero is the best guess.
    const Item* first = zset.by_score.at(0);
    const auto key =
        score_key(zset, first != nullptr ? number_of(first->key) : ordinal_of(0), bound.member);
    return zset.by_score.rank_of(after ? zset.store.keep(key, {"\0", 1}) : key);
  }

  By by_ = By::rank;
  IndexRange indexes_{};
  Bound min_{};
  Bound max_{};
};

struct Query {
  std::optional<By> by;
  std::optional<bool> reversed;
  bool stores = false;
  bool with_scores = false;
  std::int64_t offset = 0;
  std::int64_t limit = -1;

  // False, having replied with an error, if they are malformed.
  bool read_options(const Request& args, std::size_t first, Reply& reply);
  Ranks limited(Ranks ranks) const;
};

bool Query::read_options(const Request& args, std::size_t first, Reply& reply) {
  std::string_view error;
  for (std::size_t i = first; i < args.size() && error.empty(); ++i) {
    if (!stores && is_keyword(args[i], "withscores")) {
      with_scores = true;
    } else if (is_keyword(args[i], "limit") && i + 2 < args.size()) {
      const auto numbers = read_index_range(args, i + 1, reply);
      if (!numbers) return false;
      offset = numbers->first;
      limit = numbers->last;
      i += 2;
    } else if (!reversed && is_keyword(args[i], "rev")) {
      reversed = true;
    } else if (!by && is_keyword(args[i], "bylex")) {
      by = By::lex;
    } else if (!by && is_keyword(args[i], "byscore")) {
      by = By::score;
    } else {
      error = kSyntaxError;
    }
  }
  if (error.empty() && limit != -1 && by.value_or(By::rank) == By::rank) {
    error = "ERR syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX";
  } else if (error.empty() && with_scores && by == By::lex) {
    error = "ERR syntax error, WITHSCORES not supported in combination with BYLEX";
  }
  if (!error.empty()) reply.error(error);
  return error.empty();
}

Ranks Query::limited(Ranks ranks) const {
  if (by.value_or(By::rank) == By::rank) return ranks;
  // Negative numbers become huge ones, which is what they mean.
  const auto skipped = std::min(static_cast<std::uint64_t>(offset), ranks.size());
  const bool backwards = reversed.value_or(false);
  ranks = ranks_at(backwards ? End::front : End::back, ranks.size() - skipped, ranks);
  return ranks_at(backwards ? End::back : End::front, static_cast<std::uint64_t>(limit), ranks);
}

void add_ranked(Collection& zset, const std::vector<Item>& ranked) {
  for (const Item& item : ranked) {
    set_score(zset, member_of(item.key), std::nullopt, score_in(item.key));
  }
}

void run_query(Query query, Keys& keys, const Request& args, Reply& reply) {
  const std::size_t source = query.stores ? 2 : 1;
  if (!query.read_options(args, source + 3, reply)) return;
  const bool reversed = query.reversed.value_or(false);
  const auto range = Range::read(query.by.value_or(By::rank), reversed, args, source + 1, reply);
  if (!range) return;
  Collection zset(keys, args[source], KeyType::zset);
  auto ranked = zset.by_score.read(query.limited(range->within(zset)));
  if (keys.failed()) return;
  if (!query.stores) {
    if (reversed) std::reverse(ranked.begin(), ranked.end());
    return reply_ranked(reply, ranked, query.with_scores);
  }
  Collection target(keys.open_anew(args[1]), KeyType::zset);
  add_ranked(target, ranked);
  reply_count(reply, target.size());
  target.save();
}

}  // namespace

void zrange(Keys& keys, const Request& args, Reply& reply) {
  run_query({}, keys, args, reply);
}

void zrangestore(Keys& keys, const Request& args, Reply& reply) {
  run_query({.stores = true}, keys, args, reply);
}

void fixed_range(By by, bool reversed, Keys& keys, const Request& args, Reply& reply) {
  run_query({by, reversed}, keys, args, reply);
}

void count_range(By by, Keys& keys, const Request& args, Reply& reply) {
  const auto range = Range::read(by, false, args, 2, reply);
  if (!range) return;
  Collection zset(keys, args[1], KeyType::zset);
  reply_count(reply, range->within(zset).size());
}

// The members of a range are scattered over the other tree. If few others are left, it is cheaper
// to drop both trees whole and add those again.
void remove_range(By by, Keys& keys, const Request& args, Reply& reply) {
  constexpr std::uint64_t kLeastRemovedForEachKept = 4;
  const auto range = Range::read(by, false, args, 2, reply);
  if (!range) return;
  Collection zset(keys, args[1], KeyType::zset);
  const Ranks ranks = range->within(zset);
  reply_count(reply, ranks.size());
  if (ranks.size() == 0) return;
  if (ranks.size() < kLeastRemovedForEachKept * (zset.size() - ranks.size())) {
    remove_ranked(zset, ranks, zset.by_score.read(ranks));
  } else {
    const auto before = zset.by_score.read({0, ranks.begin});
    const auto after = zset.by_score.read({ranks.end, zset.size()});
    zset.clear();
    add_ranked(zset, before);
    add_ranked(zset, after);
  }
  zset.save();
}

}  // namespace gyre::sorted_sets
