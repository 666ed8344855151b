#pragma once

#include <absl/container/inlined_vector.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "node/commands/tree/page.hpp"
#include "node/commands/tree/page_store.hpp"

namespace gyre {

// What an element costs in a reply beside its bytes.
inline constexpr std::size_t kElementBytes = 16;

// The ranks from `begin` up to, but not including, `end`.
struct Ranks {
  std::uint64_t begin = 0;
  std::uint64_t end = 0;

  std::uint64_t size() const { return end - begin; }
};

// A counted B+tree, for one run of a command: items in the order of their keys, or without keys in
// the order that they were given. The bytes of keys and values must outlive it.
//
// A page that is not at hand gives the run a fault. What needs it then finds nothing and changes
// nothing, so a command just carries on, and thereby asks for all its pages at once.
class Tree {
 public:
  explicit Tree(PageStore& store) : store_(store) {}

  // False if the bytes are not a root.
  bool decode_root(std::string_view bytes, unsigned height);

  std::uint64_t size() const { return root_.totals.count; }
  const Totals& totals() const { return root_.totals; }
  unsigned height() const { return root_.page ? root_.page->height : 0; }
  bool changed() const { return changed_; }

  // Valid until the next change.
  const Item* find(std::string_view key);
  const Item* at(std::uint64_t rank);

  // How many keys are less. Nothing if a page is missing.
  std::optional<std::uint64_t> rank_of(std::string_view key);

  // Reserves memory for the items before it fetches them. Leaves out values that lie outside.
  std::vector<Item> read(Ranks ranks);
  std::vector<Item> read_all() { return read({0, size()}); }

  // Adds the item, or gives its value to the one with its key. True if it was added.
  bool put(const Item& item);
  std::optional<Item> take(std::string_view key);

  void insert_at(std::uint64_t rank, const Item& item);
  void replace_at(std::uint64_t rank, std::string_view value);

  // Reads only the pages at the two ends.
  void erase(Ranks ranks);
  void clear();

  // Merges the pages that have emptied, which may need their neighbours.
  void rebalance();

  // Stores the changed pages, and gives the root's bytes. It is not empty, and is rebalanced.
  std::string store();

 private:
  // A page, by the branch that holds it, and a position in it.
  struct Step {
    Branch* branch;
    std::size_t index;
  };
  using Path = absl::InlinedVector<Step, 6>;

  // False if they did not reach a leaf.
  bool seek(std::string_view key, Path& path);
  bool seek(std::uint64_t rank, Path& path);
  static Item* item_at(const Path& path);

  void insert(const Path& path, Item item);
  void replace(const Path& path, std::string_view value);
  void account(const Path& path, const Totals& removed, const Totals& added);
  void split_upwards(const Path& path);
  void prefetch_for_merge(const Path& path);

  std::uint64_t measure(Branch& branch, unsigned height, Ranks ranks);
  void collect(Branch& branch, unsigned height, Ranks ranks, std::vector<Item>& items);
  void erase_under(Branch& branch, unsigned height, Ranks ranks);
  void store_under(TreePage& page);

  PageStore& store_;
  Branch root_;  // Has no page while the tree is empty and untouched.
  bool changed_ = false;
};

}  // namespace gyre
