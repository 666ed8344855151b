#include "node/commands/debris.hpp"

#include <algorithm>

#include "node/commands/keys.hpp"
#include "node/commands/page_size.hpp"
#include "node/commands/tree/page.hpp"
#include "node/commands/tree/page_store.hpp"
#include "node/wire/varint.hpp"

namespace gyre {
namespace {

constexpr std::uint64_t kDeletionsPerStep = 512;

// Opening a page adds what it refers to, so this bounds the growth of the debris row.
constexpr std::uint64_t kDeletionsPerInnerPage = 128;
constexpr std::uint64_t kDeletionsPerLeaf = 16;

// A page that is lost or damaged is passed over, so that the rest is still freed.
void add_remnants_under(std::string_view bytes, unsigned height, std::vector<Remnant>& remnants) {
  const auto page = decode_page(bytes, height);
  if (!page) return;
  for (const Branch& branch : page->branches) remnants.push_back(Remnant::of(branch, height - 1));
  for (const Item& item : page->items) {
    if (item.first_row != 0) remnants.push_back(Remnant::of(item));
  }
}

}  // namespace

Remnant Remnant::of(const Branch& branch, unsigned height) {
  return {branch.row, height == 0 && branch.totals.outside_bytes == 0 ? 1U : 0U, height};
}

Remnant Remnant::of(const Item& stored_outside) {
  return {stored_outside.first_row, chunks_for(stored_outside.outside_bytes)};
}

std::string encode_debris(std::uint64_t collection, std::span<const Remnant> remnants) {
  std::string out;
  varint::put(out, collection);
  for (const auto& [row, rows, height] : remnants) {
    varint::put(out, row);
    varint::put(out, rows);
    if (rows == 0) varint::put(out, height);
  }
  return out;
}

bool clear_debris(PartitionView& partition, std::string_view row_name) {
  const auto debris = partition.row(row_name, page_bytes());
  if (!debris) return false;
  varint::Reader reader(*debris);
  const std::uint64_t collection = reader.number();
  std::vector<Remnant> left;
  while (!reader.at_end()) {
    Remnant remnant{reader.number(), reader.number()};
    if (remnant.rows == 0) remnant.height = static_cast<unsigned>(reader.number());
    if (!reader.failed()) left.push_back(remnant);
  }

  // What is found waits for the next step, so that one fetch serves this one.
  std::vector<Remnant> found;
  for (std::uint64_t spent = 0; spent < kDeletionsPerStep && !left.empty(); ++spent) {
    Remnant& remnant = left.back();
    const std::string name = page_row_name(collection, remnant.row++);
    if (remnant.rows == 0) {
      add_remnants_under(partition.row(name, page_bytes()).value_or(""), remnant.height, found);
      spent += remnant.height == 0 ? kDeletionsPerLeaf : kDeletionsPerInnerPage;
    }
    partition.set_row(name, std::nullopt);
    if (remnant.rows-- <= 1) left.pop_back();
  }
  left.insert(left.end(), found.begin(), found.end());
  partition.set_row(row_name,
                    left.empty() ? std::nullopt : std::optional(encode_debris(collection, left)));
  return !left.empty();
}

}  // namespace gyre
