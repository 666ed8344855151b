#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "node/resp/reply.hpp"

// Numbers as Redis reads, adds and writes them. Its floats are strtod's, hexadecimal and "inf"
// included, but never NaN.
namespace gyre {

inline constexpr std::string_view kNotAFloat = "ERR value is not a valid float";

std::optional<long double> parse_long_double(std::string_view text);
std::optional<double> parse_double(std::string_view text);

// Also takes nothing at all, leading space and numbers out of range, as bounds of scores do.
std::optional<double> parse_lax_double(std::string_view text);

// The sum; or nothing, having replied with an error.
std::optional<std::int64_t> add_integers(std::int64_t a, std::int64_t b, Reply& reply);
std::optional<std::string> add_floats(long double a, long double b, Reply& reply);

}  // namespace gyre
