#include "node/commands/glob.hpp"

#include <string>

#include "tests/catch.hpp"

namespace gyre {
namespace {

TEST_CASE("patterns match as in Redis") {
  using namespace std::string_view_literals;
  const std::pair<std::string_view, std::string_view> matching[] = {
      {"", ""},         {"*", ""},     {"h?llo", "hello"}, {"h*o", "hoooo"}, {"*a*b", "aabab"},
      {"[c-a]x", "bx"}, {"[^a]", "b"}, {"[a\\]]", "]"},    {"\\*", "*"},     {"a\\", "a\\"},
      {"[ab", "b"},     {"[!a]", "!"}, {"a?b"sv, "a\0b"sv}};
  const std::pair<std::string_view, std::string_view> others[] = {
      {"", "a"}, {"?", ""}, {"h*o", "hoa"}, {"[^a]", "a"}, {"\\*", "a"}, {"[]", "]"}, {"A", "a"}};
  for (const auto& [pattern, text] : matching) CHECK(matches_glob(pattern, text));
  for (const auto& [pattern, text] : others) CHECK_FALSE(matches_glob(pattern, text));

  std::string stars;
  while (stars.size() < 200) stars += "a*";
  CHECK_FALSE(matches_glob(stars + "b", std::string(10'000, 'a')));
}

}  // namespace
}  // namespace gyre
