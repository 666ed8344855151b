#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "node/commands/tree/page.hpp"
#include "node/commands/tree/page_store.hpp"

// Keeps the pages of a tree near their size. All leaves stay at one depth.
namespace gyre::balance {

// A tree that grows at an end is cut there, which leaves full pages behind.
enum class Cut : std::uint8_t { middle, after_first, before_last };

// Splits a loaded child in two if it is too large, and says whether it did.
bool split_if_full(TreePage& parent, std::size_t index, Cut cut);

// Moves a root that is too large for a key's entry one level down.
void deepen_if_full(Branch& root, Cut cut);

// The neighbour that a leaf would be merged with if it held `bytes`.
std::optional<std::size_t> partner_of_leaf(const TreePage& parent, std::size_t index,
                                           std::uint64_t bytes);

// Removes or merges the pages that have shrunk too far, and lowers the root, which is not empty.
void mend(PageStore& store, Branch& root);

}  // namespace gyre::balance
