#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "node/runtime/operation.hpp"

// A command that drops many rows of a collection only lists them, in a debris row. Background
// repair then deletes them.
namespace gyre {

struct Branch;
struct Item;

// Rows of one collection that nothing refers to any more.
struct Remnant {
  std::uint64_t row = 0;
  std::uint64_t rows = 0;  // So many in sequence. Zero for a page that refers to further rows.
  unsigned height = 0;     // Of such a page.

  static Remnant of(const Branch& branch, unsigned height);
  static Remnant of(const Item& stored_outside);
};

std::string encode_debris(std::uint64_t collection, std::span<const Remnant> remnants);

// Deletes some hundreds of the rows that a debris row lists, and rewrites or at last deletes that
// row. Returns whether more is left. It cannot tell a lost page from one not yet fetched, so unlike
// a command it also writes in a run that is thrown away.
bool clear_debris(PartitionView& partition, std::string_view row_name);

}  // namespace gyre
