#pragma once

#include <cstdint>
#include <deque>
#include <string_view>
#include <vector>

#include "node/commands/collection.hpp"

// Unions, intersections and differences. Sets and sorted sets key their members alike, so they mix.
namespace gyre {

enum class Combination : std::uint8_t { unite, intersect, subtract };
enum class Aggregate : std::uint8_t { sum, min, max };

struct Scored {
  std::string_view key;  // As in Collection::items.
  double score;
};

class Operands {
 public:
  // Opens `count` keys from args[first] on: sets, or if `type` is that of sorted sets, either.
  Operands(KeyType type, Keys& keys, const Request& args, std::size_t first, std::size_t count);

  void weigh(std::size_t index, double weight);

  // In the order of the keys, which last as long as this. A set's members have the score 1.
  std::vector<Scored> combine(Combination combination, Aggregate aggregate = Aggregate::sum);

 private:
  struct Operand {
    Collection* collection;
    double weight = 1;

    double score(const Item& item) const;
    std::vector<Scored> read() const;
  };

  std::vector<Scored> unite(Aggregate aggregate);
  std::vector<Scored> filter(bool keeps_common, Aggregate aggregate);

  Keys& keys_;
  std::deque<Collection> collections_;
  std::vector<Operand> operands_;
};

}  // namespace gyre
