#include "node/commands/families/scores.hpp"

#include <bit>
#include <boost/endian/buffers.hpp>

#include "ring/support/bytes.hpp"

namespace gyre {
namespace {

constexpr std::uint64_t kSignBit = std::uint64_t{1} << 63U;

}  // namespace

std::uint64_t ordinal_of(double score) {
  const auto bits = std::bit_cast<std::uint64_t>(score);
  return score < 0 ? ~bits : bits | kSignBit;
}

double score_in(std::string_view bytes) {
  const std::uint64_t ordinal = number_of(bytes);
  return std::bit_cast<double>((ordinal & kSignBit) != 0 ? ordinal ^ kSignBit : ~ordinal);
}

std::string_view score_key(Collection& zset, std::uint64_t ordinal, std::string_view member) {
  return zset.store.keep(bytes_of(boost::endian::big_uint64_buf_t(ordinal)), member);
}

std::optional<double> score_of(Collection& zset, std::string_view member) {
  const Item* item = zset.find(member);
  return item != nullptr ? std::optional(score_in(item->value)) : std::nullopt;
}

void set_score(Collection& zset, std::string_view member, std::optional<double> old, double score) {
  if (old == score) return;
  if (old) zset.by_score.take(score_key(zset, ordinal_of(*old), member));
  const auto key = score_key(zset, ordinal_of(score), member);
  zset.by_score.put({key});
  zset.items.put({zset.key_of(member), key.substr(0, sizeof(std::uint64_t))});
}

bool remove_member(Collection& zset, std::string_view member) {
  const auto item = zset.items.take(zset.key_of(member));
  if (item) zset.by_score.take(score_key(zset, number_of(item->value), member));
  return item.has_value();
}

void remove_ranked(Collection& zset, Ranks ranks, std::span<const Item> ranked) {
  if (ranks.size() == zset.size()) return zset.clear();
  for (const Item& item : ranked) zset.items.take(zset.key_of(member_of(item.key)));
  zset.by_score.erase(ranks);
}

void begin_members(Reply& reply, std::size_t count, bool with_values) {
  reply.array(with_values && reply.protocol() == Protocol::resp2 ? 2 * count : count);
}

void begin_member(Reply& reply, bool with_value) {
  if (with_value && reply.protocol() == Protocol::resp3) reply.array(2);
}

void reply_ranked(Reply& reply, std::span<const Item> ranked, bool with_scores) {
  begin_members(reply, ranked.size(), with_scores);
  for (const Item& item : ranked) {
    begin_member(reply, with_scores);
    reply.bulk(member_of(item.key));
    if (with_scores) reply.real(score_in(item.key));
  }
}

}  // namespace gyre
