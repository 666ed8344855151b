#include "node/commands/families/arguments.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "node/commands/families/numbers.hpp"

namespace gyre {
namespace {

constexpr std::int64_t kLargestInteger = std::numeric_limits<std::int64_t>::max();

}  // namespace

std::optional<std::int64_t> read_integer(std::string_view text, Reply& reply) {
  const auto number = parse_integer(text);
  return number ? number : refuse(reply, kNotAnInteger);
}

std::optional<std::int64_t> read_symmetric_integer(std::string_view text, Reply& reply) {
  const auto number = read_integer(text, reply);
  if (!number || *number >= -kLargestInteger) return number;
  return refuse(reply, fmt::format("ERR value is out of range, value must between {} and {}",
                                   -kLargestInteger, kLargestInteger));
}

std::optional<std::uint64_t> read_at_least(std::int64_t least, std::string_view text,
                                           std::string_view error, Reply& reply) {
  const auto number = parse_integer(text);
  if (!number || *number < least) return refuse(reply, error);
  return *number;
}

std::optional<std::uint64_t> read_count(std::string_view text, Reply& reply) {
  return read_at_least(0, text, "ERR value is out of range, must be positive", reply);
}

std::optional<std::uint64_t> read_key_count(std::string_view text, Reply& reply) {
  return read_at_least(1, text, "ERR numkeys should be greater than 0", reply);
}

std::optional<Duration> read_timeout(std::string_view text, Reply& reply) {
  constexpr long double kCenturyMs = 100 * 365 * 86'400'000.0L;
  const auto seconds = parse_long_double(text);
  if (!seconds) return refuse(reply, "ERR timeout is not a float or out of range");
  const long double ms = std::ceil(*seconds * 1000);
  if (ms > kLargestInteger) return refuse(reply, "ERR timeout is out of range");
  if (ms < 0) return refuse(reply, "ERR timeout is negative");
  return std::chrono::milliseconds(ms > kCenturyMs ? 0 : static_cast<std::int64_t>(ms));
}

Ranks IndexRange::within(std::uint64_t size) const {
  const auto count = static_cast<std::int64_t>(size);
  const std::int64_t from = std::max<std::int64_t>(0, first < 0 ? first + count : first);
  const std::int64_t to = std::min(count - 1, last < 0 ? last + count : last);
  if (from > to) return {};
  return {static_cast<std::uint64_t>(from), static_cast<std::uint64_t>(to) + 1};
}

Ranks IndexRange::within_string(std::uint64_t size) const {
  return IndexRange{first, std::max(last, -static_cast<std::int64_t>(size))}.within(size);
}

std::optional<IndexRange> read_index_range(const Request& args, std::size_t index, Reply& reply) {
  const auto first = parse_integer(args[index]);
  const auto last = parse_integer(args[index + 1]);
  if (!first || !last) return refuse(reply, kNotAnInteger);
  return IndexRange{*first, *last};
}

std::optional<End> EndNames::read(std::string_view text, Reply& reply) const {
  if (is_keyword(text, front)) return End::front;
  if (is_keyword(text, back)) return End::back;
  return refuse(reply, kSyntaxError);
}

Ranks ranks_at(End end, std::uint64_t count, Ranks all) {
  count = std::min(count, all.size());
  return end == End::front ? Ranks{all.begin, all.begin + count} : Ranks{all.end - count, all.end};
}

std::optional<MultiPop> read_multi_pop(const Request& args, bool has_timeout, EndNames names,
                                       Reply& reply) {
  const std::size_t first_key = has_timeout ? 3 : 2;
  const auto keys = read_key_count(args[first_key - 1], reply);
  if (!keys) return std::nullopt;
  if (*keys >= args.size() - first_key) return refuse(reply, kSyntaxError);
  const auto end = names.read(args[first_key + *keys], reply);
  if (!end) return std::nullopt;
  MultiPop pop{first_key, first_key + *keys, *end};
  if (const std::size_t option = pop.end_of_keys + 1; option < args.size()) {
    if (!is_keyword(args[option], "count") || option + 1 == args.size()) {
      return refuse(reply, kSyntaxError);
    }
    const auto count =
        read_at_least(1, args[option + 1], "ERR count should be greater than 0", reply);
    if (!count) return std::nullopt;
    if (option + 2 < args.size()) return refuse(reply, kSyntaxError);
    pop.count = *count;
  }
  if (has_timeout && !read_timeout(args[1], reply)) return std::nullopt;
  return pop;
}

}  // namespace gyre
