#include "node/commands/families/algebra.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "node/commands/families/scores.hpp"
#include "node/commands/page_size.hpp"

namespace gyre {
namespace {

double zero_if_nan(double score) {
  return std::isnan(score) ? 0 : score;
}

double aggregated(Aggregate aggregate, double total, double score) {
  if (aggregate == Aggregate::sum) return zero_if_nan(total + score);
  return aggregate == Aggregate::min ? std::min(total, score) : std::max(total, score);
}

}  // namespace

Operands::Operands(KeyType type, Keys& keys, const Request& args, std::size_t first,
                   std::size_t count)
    : keys_(keys) {
  for (std::size_t i = first; i < first + count; ++i) {
    const KeyType own = keys.open(args[i]).type() == KeyType::set ? KeyType::set : type;
    Key key = keys.open(args[i], own);
    // A decoded root takes several times its bytes.
    if (!keys.reserve(sizeof(Collection) + 4 * key.body().size())) continue;
    operands_.push_back({&collections_.emplace_back(std::move(key), own)});
  }
}

void Operands::weigh(std::size_t index, double weight) {
  if (index < operands_.size()) operands_[index].weight = weight;
}

double Operands::Operand::score(const Item& item) const {
  return weight * (collection->type() == KeyType::set ? 1 : score_in(item.value));
}

std::vector<Scored> Operands::Operand::read() const {
  const auto items = collection->items.read_all();
  std::vector<Scored> all;
  all.reserve(items.size());
  for (const Item& item : items) all.push_back({item.key, zero_if_nan(score(item))});
  return all;
}

std::vector<Scored> Operands::combine(Combination combination, Aggregate aggregate) {
  if (keys_.failed()) return {};
  if (combination == Combination::subtract) return filter(false, aggregate);
  // Redis adds scores in this order too, which shows in their rounding.
  std::stable_sort(operands_.begin(), operands_.end(), [](const Operand& a, const Operand& b) {
    return a.collection->size() < b.collection->size();
  });
  return combination == Combination::unite ? unite(aggregate) : filter(true, aggregate);
}

std::vector<Scored> Operands::unite(Aggregate aggregate) {
  std::vector<Scored> all;
  for (const Operand& operand : operands_) {
    const auto more = operand.read();
    all.insert(all.end(), more.begin(), more.end());
  }
  if (keys_.failed()) return {};
  std::stable_sort(all.begin(), all.end(),
                   [](const Scored& a, const Scored& b) { return a.key < b.key; });
  std::vector<Scored> united;
  for (const Scored& next : all) {
    if (united.empty() || united.back().key != next.key) {
      united.push_back(next);
    } else {
      united.back().score = aggregated(aggregate, united.back().score, next.score);
    }
  }
  return united;
}

// Reads the first operand, and looks its members up in the others.
std::vector<Scored> Operands::filter(bool keeps_common, Aggregate aggregate) {
  auto kept = operands_.front().read();
  for (const Operand& other : std::span(operands_).subspan(1)) {
    Tree& tree = other.collection->items;
    if (tree.size() == 0 && !keeps_common) continue;
    const std::size_t fetched = std::min(tree.totals().bytes, kept.size() * page_bytes());
    if (!keys_.reserve(fetched + kept.size())) return {};
    std::size_t count = 0;
    for (Scored candidate : kept) {
      const Item* item = tree.find(candidate.key);
      if (item != nullptr) {
        candidate.score = aggregated(aggregate, candidate.score, other.score(*item));
      }
      // While pages are missing it stays, to ask for those of the later operands too.
      if ((item != nullptr) == keeps_common || keys_.failed()) kept[count++] = candidate;
    }
    kept.resize(count);
  }
  if (keys_.failed()) kept.clear();
  return kept;
}

}  // namespace gyre
