#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "node/commands/command.hpp"
#include "node/commands/keys.hpp"

namespace gyre {

// The four ways in which commands state a time.
struct TimeForm {
  std::int64_t unit_ms;
  bool from_now;

  bool operator==(const TimeForm&) const = default;
};

inline constexpr TimeForm kInSeconds{1000, true};
inline constexpr TimeForm kInMilliseconds{1, true};
inline constexpr TimeForm kAtSecond{1000, false};
inline constexpr TimeForm kAtMillisecond{1, false};

struct TimeArgument {
  std::size_t index;
  TimeForm form;
  bool must_be_positive = true;

  // Milliseconds since 1970; or nothing, having replied with Redis's error.
  std::optional<std::int64_t> read(const Keys& keys, const Request& args, Reply& reply) const {
    const auto number = parse_integer(args[index]);
    if (!number) {
      reply.error(kNotAnInteger);
      return std::nullopt;
    }
    std::int64_t time = 0;
    if ((must_be_positive && *number <= 0) ||
        __builtin_mul_overflow(*number, form.unit_ms, &time) ||
        __builtin_add_overflow(time, form.from_now ? keys.now_ms() : 0, &time)) {
      reply.error("ERR invalid expire time in '" + lower_case(args[0]) + "' command");
      return std::nullopt;
    }
    return time;
  }
};

}  // namespace gyre
