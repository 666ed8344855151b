#include "node/commands/families/numbers.hpp"

#include <absl/strings/ascii.h>

#include <array>
#include <cerrno>
#include <cmath>
#include <cstdio>
#include <cstdlib>

#include "node/resp/request.hpp"

namespace gyre {
namespace {

// Redis's bound, with the terminator. The largest long double fits, written in full.
constexpr std::size_t kMaxFloatBytes = 5 * kKiB;

template <typename Float>
std::optional<Float> parse_whole(std::string_view text, Float convert(const char*, char**)) {
  if (text.size() >= kMaxFloatBytes) return std::nullopt;
  const std::string terminated(text);
  char* end = nullptr;
  errno = 0;
  const Float number = convert(terminated.c_str(), &end);
  if (end != terminated.c_str() + terminated.size() || std::isnan(number)) return std::nullopt;
  return number;
}

template <typename Float>
std::optional<Float> parse_strictly(std::string_view text, Float convert(const char*, char**)) {
  if (text.empty() || absl::ascii_isspace(static_cast<unsigned char>(text[0]))) return std::nullopt;
  const auto number = parse_whole(text, convert);
  if (number && errno == ERANGE && (std::isinf(*number) || *number == 0)) return std::nullopt;
  return number;
}

}  // namespace

std::optional<long double> parse_long_double(std::string_view text) {
  return parse_strictly<long double>(text, std::strtold);
}

std::optional<double> parse_double(std::string_view text) {
  if (const auto integer = parse_integer(text)) return static_cast<double>(*integer);
  return parse_strictly<double>(text, std::strtod);
}

std::optional<double> parse_lax_double(std::string_view text) {
  return parse_whole<double>(text.substr(0, text.find('\0')), std::strtod);
}

std::optional<std::int64_t> add_integers(std::int64_t a, std::int64_t b, Reply& reply) {
  std::int64_t sum = 0;
  if (!__builtin_add_overflow(a, b, &sum)) return sum;
  reply.error("ERR increment or decrement would overflow");
  return std::nullopt;
}

std::optional<std::string> add_floats(long double a, long double b, Reply& reply) {
  if (!std::isfinite(a + b)) {
    reply.error("ERR increment would produce NaN or Infinity");
    return std::nullopt;
  }
  // Not through fmt, whose version 9 gives too many digits for a tiny long double.
  std::array<char, kMaxFloatBytes> digits{};
  std::snprintf(digits.data(), digits.size(), "%.17Lf", a + b);
  std::string text = digits.data();
  text.erase(text.find_last_not_of('0') + 1);
  if (text.ends_with('.')) text.pop_back();
  return text == "-0" ? "0" : text;
}

}  // namespace gyre
