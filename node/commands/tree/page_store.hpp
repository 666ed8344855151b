#pragma once

#include <array>
#include <cstdint>
#include <memory_resource>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "node/commands/debris.hpp"
#include "node/commands/keys.hpp"
#include "node/commands/tree/page.hpp"

namespace gyre {

std::string page_row_name(std::uint64_t collection, std::uint64_t row);

// The rows of one collection, for one run: pages, and chunks of large values. They are named by
// the collection's random id and a number, and no number is used twice.
class PageStore {
 public:
  explicit PageStore(Keys& keys) : keys(keys) {}

  // Joins two pieces into bytes that last as long as this.
  std::string_view keep(std::string_view first, std::string_view second);

  // Null, with a fault, if the page is not at hand or is not what its branch says.
  TreePage* load(Branch& branch, unsigned height);

  // Reserves memory for those values that lie outside, and then fills them in.
  void load_values(std::span<Item> items);

  // Stores the page, or only the new outside values of one that has no row: the root.
  void store(Branch& branch);
  void store_values(TreePage& page);

  // Gives up a page's own row, or that with all below it, or a value's rows.
  void free_row(Branch& branch);
  void drop(Branch& branch, unsigned height);
  void drop(const Item& item);

  // Deletes what was dropped if that is little, and else leaves it as debris.
  void dispose();

  Keys& keys;
  std::uint64_t id = 0;  // Zero until it needs a row.
  std::uint64_t last_number = 0;

 private:
  std::string name_of(std::uint64_t row);
  std::string_view load_value(const Item& item);

  std::vector<Remnant> dropped_;
  std::array<char, 128> first_bytes_;
  std::pmr::monotonic_buffer_resource bytes_{first_bytes_.data(), first_bytes_.size()};
};

}  // namespace gyre
