#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "node/commands/command.hpp"
#include "node/commands/tree/tree.hpp"
#include "ring/support/time.hpp"

// Arguments that several families share. A `read_` function that gives nothing has replied with
// Redis's error.
namespace gyre {

inline constexpr std::string_view kNoSuchKey = "ERR no such key";

inline void reply_count(Reply& reply, std::uint64_t count) {
  reply.integer(static_cast<std::int64_t>(count));
}

inline void reply_flag(Reply& reply, bool flag) {
  reply.integer(flag ? 1 : 0);
}

// Replies with the error, for a `read_` function to return.
inline std::nullopt_t refuse(Reply& reply, std::string_view error) {
  reply.error(error);
  return std::nullopt;
}

std::optional<std::int64_t> read_integer(std::string_view text, Reply& reply);

// An integer whose negation is one too.
std::optional<std::int64_t> read_symmetric_integer(std::string_view text, Reply& reply);

std::optional<std::uint64_t> read_at_least(std::int64_t least, std::string_view text,
                                           std::string_view error, Reply& reply);
std::optional<std::uint64_t> read_count(std::string_view text, Reply& reply);
std::optional<std::uint64_t> read_key_count(std::string_view text, Reply& reply);

// In seconds. Zero is for ever, and so is more than a century.
std::optional<Duration> read_timeout(std::string_view text, Reply& reply);

// Two positions, both included, which count from the end if negative.
struct IndexRange {
  std::int64_t first;
  std::int64_t last;

  Ranks within(std::uint64_t size) const;

  // Here a `last` before the start means the first byte.
  Ranks within_string(std::uint64_t size) const;
  bool is_backwards_from_end() const { return first < 0 && last < first; }
};

std::optional<IndexRange> read_index_range(const Request& args, std::size_t index, Reply& reply);

enum class End : std::uint8_t { front, back };

// How a family calls the two ends.
struct EndNames {
  std::string_view front;
  std::string_view back;

  std::optional<End> read(std::string_view text, Reply& reply) const;
};

// Up to `count` ranks at one end of `all`.
Ranks ranks_at(End end, std::uint64_t count, Ranks all);

// The arguments of LMPOP and ZMPOP, or with a timeout before them those of BLMPOP and BZMPOP.
struct MultiPop {
  std::size_t first_key;
  std::size_t end_of_keys;
  End end;
  std::uint64_t count = 1;
};

std::optional<MultiPop> read_multi_pop(const Request& args, bool has_timeout, EndNames names,
                                       Reply& reply);

}  // namespace gyre
