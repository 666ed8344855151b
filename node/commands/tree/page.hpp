#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

// The pages of a tree, decoded into views of their stored bytes.
namespace gyre {

inline constexpr unsigned kMaxTreeHeight = 64;

// Of all the items under a page.
struct Totals {
  std::uint64_t count = 0;
  std::uint64_t bytes = 0;          // About what they take in their leaves.
  std::uint64_t outside_bytes = 0;  // Of the values that lie in rows of their own.

  Totals& operator+=(const Totals& other);
  Totals& operator-=(const Totals& other);
  bool operator==(const Totals&) const = default;
};

struct Item {
  std::string_view key;
  std::string_view value;       // Of a stored value that lies outside, empty until it is loaded.
  std::uint64_t first_row = 0;  // Of a value that lies outside, once it is stored.
  std::uint32_t outside_bytes = 0;
  std::uint32_t serial = 0;  // Tells the order in which the fields of a small hash came.
  std::string_view encoded;  // As it was stored, unless it has changed since.

  std::size_t value_size() const { return outside_bytes != 0 ? outside_bytes : value.size(); }
  Totals totals() const {
    return {1, 2 + key.size() + (outside_bytes != 0 ? 8 : value.size()), outside_bytes};
  }
};

struct TreePage;

struct Branch {
  std::string_view key;   // No key below it is less. Means nothing in a page's first branch.
  std::uint64_t row = 0;  // Zero for the root, and for a page not yet stored.
  Totals totals;
  std::unique_ptr<TreePage> page;  // Once it is loaded.
  bool missing = false;
};

struct TreePage {
  unsigned height = 0;  // A leaf has 0, and items. Any other has branches.
  std::vector<Item> items;
  std::vector<Branch> branches;
  bool changed = false;
  bool shrunk = false;

  std::size_t size() const { return height == 0 ? items.size() : branches.size(); }
  Totals totals() const;

  // About what one of its items or branches takes when encoded.
  std::size_t bytes_at(std::size_t index) const;
};

// Null if the bytes are not a page.
std::unique_ptr<TreePage> decode_page(std::string_view bytes, unsigned height);

// Every branch, and every value that lies outside, has its row by now.
std::string encode_page(const TreePage& page);

}  // namespace gyre
