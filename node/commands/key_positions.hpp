#pragma once

#include <cstddef>
#include <cstdint>

#include "node/resp/request.hpp"

namespace gyre {

// How a command works on several partitions.
enum class Merge : std::uint8_t {
  none,  // It does not: it is atomic over its keys.
  all_ok,
  sum,
  in_key_order,
  first_to_pop,
};

// Where a command's keys are among its arguments, whose number fits the command.
struct KeyPositions {
  std::size_t first = 0;  // Zero for no keys.
  int last = 0;           // Zero if `first` is. Negative from the end, where -1 is the very last.
  std::size_t step = 1;
  std::size_t count_at = 0;   // Of a number that says how many keys follow it.
  bool store_option = false;  // SORT's.
  Merge merge = Merge::none;

  bool are_movable() const { return count_at != 0 || store_option; }
  bool is_single() const { return last == 0 && !are_movable(); }

  // Those that COMMAND INFO can state.
  KeyPositions fixed_part() const {
    return count_at != 0 && first > count_at ? KeyPositions{} : KeyPositions{first, last, step};
  }

  // The number at `count_at`, or zero if it is not a possible one.
  std::size_t counted(const Request& args) const;

  // Past the keys that follow `first` without a gap.
  std::size_t end(const Request& args) const;

  // Always visits `first`, so that even a malformed command has a partition to be refused on.
  void for_each(const Request& args, const auto& visit) const {
    if (first == 0) return;
    for (std::size_t i = first, stop = end(args); i < stop; i += step) visit(args[i]);
    if (first < count_at) {
      for (std::size_t i = 1, count = counted(args); i <= count; ++i) visit(args[count_at + i]);
    }
    if (const std::size_t index = store_option ? stored_at(args) : 0) visit(args[index]);
  }

 private:
  static std::size_t stored_at(const Request& args);
};

inline constexpr KeyPositions kNoKey{};
inline constexpr KeyPositions kOneKey{.first = 1};
inline constexpr KeyPositions kTwoKeys{.first = 1, .last = 2};
inline constexpr KeyPositions kAllKeys{.first = 1, .last = -1};
inline constexpr KeyPositions kNumberedKeys{.first = 2, .count_at = 1};
inline constexpr KeyPositions kTargetAndNumberedKeys{.first = 1, .count_at = 2};

inline constexpr KeyPositions kCountedKeys{.first = 1, .last = -1, .merge = Merge::sum};
inline constexpr KeyPositions kListedKeys{.first = 1, .last = -1, .merge = Merge::in_key_order};
inline constexpr KeyPositions kKeyValuePairs{
    .first = 1, .last = -1, .step = 2, .merge = Merge::all_ok};
inline constexpr KeyPositions kKeysThenTimeout{
    .first = 1, .last = -2, .merge = Merge::first_to_pop};
inline constexpr KeyPositions kTimeoutThenNumberedKeys{
    .first = 3, .count_at = 2, .merge = Merge::first_to_pop};

}  // namespace gyre
