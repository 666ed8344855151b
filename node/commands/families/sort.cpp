#include "node/commands/families/sort.hpp"

#include <algorithm>
#include <cerrno>
#include <optional>
#include <vector>

#include "node/commands/collection.hpp"
#include "node/commands/families/arguments.hpp"
#include "node/commands/families/numbers.hpp"

namespace gyre::generic {
namespace {

struct SortOptions {
  bool descending = false;
  bool alphabetic = false;
  bool sorts = true;
  std::int64_t offset = 0;
  std::int64_t count = -1;
  std::optional<std::string_view> target;
};

struct Sorted {
  double number;
  std::string_view text;

  bool operator<(const Sorted& other) const {
    return number != other.number ? number < other.number : text < other.text;
  }
};

std::optional<SortOptions> read_sort_options(const Request& args, bool may_store, Reply& reply) {
  SortOptions options;
  for (std::size_t i = 2; i < args.size(); ++i) {
    const std::size_t more = args.size() - i - 1;
    if (is_keyword(args[i], "asc") || is_keyword(args[i], "desc")) {
      options.descending = is_keyword(args[i], "desc");
    } else if (is_keyword(args[i], "alpha")) {
      options.alphabetic = true;
    } else if (more >= 2 && is_keyword(args[i], "limit")) {
      const auto numbers = read_index_range(args, i + 1, reply);
      if (!numbers) return std::nullopt;
      options.offset = std::max<std::int64_t>(0, numbers->first);
      options.count = numbers->last;
      i += 2;
    } else if (more >= 1 && may_store && is_keyword(args[i], "store")) {
      options.target = args[++i];
    } else if (more >= 1 && is_keyword(args[i], "by") &&
               args[i + 1].find('*') == std::string_view::npos) {
      options.sorts = false;
      ++i;
    } else if (more >= 1 && (is_keyword(args[i], "by") || is_keyword(args[i], "get"))) {
      return refuse(reply, "ERR SORT supports neither GET nor BY with a pattern");
    } else {
      return refuse(reply, kSyntaxError);
    }
  }
  return options;
}

void run_sort(bool may_store, Keys& keys, const Request& args, Reply& reply) {
  auto options = read_sort_options(args, may_store, reply);
  if (!options) return;
  const KeyType found = keys.open(args[1]).type();
  const KeyType type = found == KeyType::set || found == KeyType::zset ? found : KeyType::list;
  Collection source(keys, args[1], type);
  if (type == KeyType::set && !options->sorts && options->target) {
    options->sorts = options->alphabetic = true;
  }
  const auto items =
      type == KeyType::zset ? source.by_score.read_all() : source.read_values({0, source.size()});
  if (keys.failed()) return;

  std::vector<Sorted> elements;
  elements.reserve(items.size());
  for (const Item& item : items) {
    const auto text = type == KeyType::list ? item.value : member_of(item.key);
    const bool by_number = options->sorts && !options->alphabetic;
    const auto number = by_number ? parse_lax_double(text) : 0;
    if (!number || (by_number && errno == ERANGE)) {
      return reply.error("ERR One or more scores can't be converted into double");
    }
    elements.push_back({*number, text});
  }
  if (options->sorts) std::sort(elements.begin(), elements.end());
  if (options->descending) std::reverse(elements.begin(), elements.end());
  auto kept = std::span(elements).subspan(std::min<std::size_t>(options->offset, elements.size()));
  kept = kept.first(std::min<std::size_t>(options->count, kept.size()));

  if (!options->target) {
    reply.array(kept.size());
    for (const Sorted& element : kept) reply.bulk(element.text);
    return;
  }
  Collection target(keys.open_anew(*options->target), KeyType::list);
  for (const Sorted& element : kept) target.items.insert_at(target.size(), {.value = element.text});
  target.save();
  reply_count(reply, kept.size());
}

}  // namespace

void sort(Keys& keys, const Request& args, Reply& reply) {
  run_sort(true, keys, args, reply);
}

void sort_ro(Keys& keys, const Request& args, Reply& reply) {
  run_sort(false, keys, args, reply);
}

}  // namespace gyre::generic
