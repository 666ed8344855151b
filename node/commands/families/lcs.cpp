#include "node/commands/families/lcs.hpp"

#include <algorithm>
#include <string>
#include <vector>

#include "node/commands/families/arguments.hpp"
#include "node/commands/keys.hpp"

namespace gyre::strings {
namespace {

// Bytes that the two strings have in common, without a gap in either.
struct Match {
  std::size_t in_a;
  std::size_t in_b;
  std::size_t size;
};

// From the last to the first. Among equally long subsequences it chooses as Redis does.
std::vector<Match> common_matches(std::string_view a, std::string_view b) {
  std::vector<std::uint32_t> lengths((a.size() + 1) * (b.size() + 1));
  const auto length = [&](std::size_t i, std::size_t j) -> std::uint32_t& {
    return lengths[i * (b.size() + 1) + j];
  };
  for (std::size_t i = 1; i <= a.size(); ++i) {
    for (std::size_t j = 1; j <= b.size(); ++j) {
      length(i, j) = a[i - 1] == b[j - 1] ? length(i - 1, j - 1) + 1
                                          : std::max(length(i - 1, j), length(i, j - 1));
    }
  }
  std::vector<Match> matches;
  for (std::size_t i = a.size(), j = b.size(); i > 0 && j > 0;) {
    if (a[i - 1] != b[j - 1]) {
      --(length(i - 1, j) > length(i, j - 1) ? i : j);
      continue;
    }
    if (matches.empty() || matches.back().in_a != i || matches.back().in_b != j) {
      matches.push_back({i, j, 0});
    }
    matches.back() = {--i, --j, matches.back().size + 1};
  }
  return matches;
}

void reply_matches(Reply& reply, const std::vector<Match>& matches, bool with_sizes) {
  reply.array(matches.size());
  for (const Match& match : matches) {
    reply.array(with_sizes ? 3 : 2);
    for (const std::size_t start : {match.in_a, match.in_b}) {
      reply.array(2);
      reply_count(reply, start);
      reply_count(reply, start + match.size - 1);
    }
    if (with_sizes) reply_count(reply, match.size);
  }
}

}  // namespace

void lcs(Keys& keys, const Request& args, Reply& reply) {
  const Key first = keys.open(args[1]);
  const Key second = keys.open(args[2]);
  if (first.type() != KeyType::string || second.type() != KeyType::string) {
    return reply.error("ERR The specified keys must contain string values");
  }
  bool only_length = false;
  bool indexes = false;
  bool with_sizes = false;
  std::size_t least_size = 0;
  for (std::size_t i = 3; i < args.size(); ++i) {
    if (is_keyword(args[i], "len")) {
      only_length = true;
    } else if (is_keyword(args[i], "idx")) {
      indexes = true;
    } else if (is_keyword(args[i], "withmatchlen")) {
      with_sizes = true;
    } else if (is_keyword(args[i], "minmatchlen") && ++i < args.size()) {
      const auto size = read_integer(args[i], reply);
      if (!size) return;
      least_size = std::max<std::int64_t>(0, *size);
    } else {
      return reply.error(kSyntaxError);
    }
  }
  if (only_length && indexes) {
    return reply.error("ERR If you want both the length and indexes, please just use IDX.");
  }
  if ((first.size() + 1) * (second.size() + 1) * sizeof(std::uint32_t) > kMaxValueBytes) {
    return reply.error(
        "ERR Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len");
  }
  if (!keys.reserve(first.size() + second.size())) return;
  const std::string a = first.read(0, first.size());
  auto matches = common_matches(a, second.read(0, second.size()));

  std::string common;
  std::for_each(matches.rbegin(), matches.rend(),
                [&](const Match& match) { common.append(a, match.in_a, match.size); });
  if (!indexes) return only_length ? reply_count(reply, common.size()) : reply.bulk(common);
  std::erase_if(matches, [&](const Match& match) { return match.size < least_size; });
  reply.map(2);
  reply.bulk("matches");
  reply_matches(reply, matches, with_sizes);
  reply.bulk("len");
  reply_count(reply, common.size());
}

}  // namespace gyre::strings
