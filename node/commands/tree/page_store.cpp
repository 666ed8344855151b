#include "node/commands/tree/page_store.hpp"

#include <algorithm>
#include <boost/endian/buffers.hpp>
#include <utility>

#include "node/commands/page_size.hpp"
#include "node/commands/row_names.hpp"
#include "ring/support/bytes.hpp"

namespace gyre {
namespace {

constexpr std::uint64_t kMostRowsDeletedAtOnce = 16;

}  // namespace

std::string page_row_name(std::uint64_t collection, std::uint64_t row) {
  // Short enough for a string to hold without allocating.
  const struct {
    char kind;
    boost::endian::big_uint64_buf_t collection;
    boost::endian::big_uint48_buf_t row;
  } name{kPageRow, boost::endian::big_uint64_buf_t(collection),
         boost::endian::big_uint48_buf_t(row)};
  static_assert(sizeof name == 15);
  return std::string(bytes_of(name));
}

std::string_view PageStore::keep(std::string_view first, std::string_view second) {
  const std::size_t size = first.size() + second.size();
  char* bytes = static_cast<char*>(bytes_.allocate(size + 1, 1));
  std::copy(second.begin(), second.end(), std::copy(first.begin(), first.end(), bytes));
  return {bytes, size};
}

TreePage* PageStore::load(Branch& branch, unsigned height) {
  if (branch.page || branch.missing) return branch.page.get();
  const std::size_t likely_bytes = height == 0 ? branch.totals.bytes : page_bytes();
  if (const auto bytes = keys.read_row(name_of(branch.row), likely_bytes)) {
    branch.page = decode_page(*bytes, height);
  }
  if (branch.page && branch.page->totals() == branch.totals) return branch.page.get();
  branch.page.reset();
  branch.missing = true;
  keys.fail(Keys::Fault::undecodable);
  return nullptr;
}

void PageStore::load_values(std::span<Item> items) {
  std::size_t bytes = 0;
  for (const Item& item : items) bytes += item.outside_bytes;
  if (bytes == 0 || !keys.reserve(bytes)) return;
  for (Item& item : items) {
    if (item.first_row != 0) item.value = load_value(item);
  }
}

std::string_view PageStore::load_value(const Item& item) {
  const std::size_t size = item.outside_bytes;
  const auto chunk = [&](std::size_t index) {
    return keys.read_chunk(name_of(item.first_row + index), size, index);
  };
  if (size <= kChunkBytes) return chunk(0);
  for (std::size_t index = 0; index < chunks_for(size); ++index) chunk(index);
  if (keys.failed()) return {};
  char* bytes = static_cast<char*>(bytes_.allocate(size, 1));
  for (std::size_t index = 0; index < chunks_for(size); ++index) {
    chunk(index).copy(bytes + index * kChunkBytes, kChunkBytes);
  }
  return {bytes, size};
}

void PageStore::store(Branch& branch) {
  store_values(*branch.page);
  if (branch.row == 0) branch.row = ++last_number;
  keys.write_row(name_of(branch.row), encode_page(*branch.page));
}

void PageStore::store_values(TreePage& page) {
  for (Item& item : page.items) {
    if (item.outside_bytes == 0 || item.first_row != 0) continue;
    item.first_row = last_number + 1;
    for (std::size_t offset = 0; offset < item.value.size(); offset += kChunkBytes) {
      keys.write_row(name_of(++last_number), std::string(item.value.substr(offset, kChunkBytes)));
    }
  }
}

void PageStore::free_row(Branch& branch) {
  if (branch.row != 0) keys.write_row(name_of(std::exchange(branch.row, 0)), std::nullopt);
}

void PageStore::drop(Branch& branch, unsigned height) {
  if (!branch.page) return dropped_.push_back(Remnant::of(branch, height));
  free_row(branch);
  for (Branch& child : branch.page->branches) drop(child, height - 1);
  for (const Item& item : branch.page->items) drop(item);
}

void PageStore::drop(const Item& item) {
  if (item.first_row != 0) dropped_.push_back(Remnant::of(item));
}

void PageStore::dispose() {
  const auto dropped = std::exchange(dropped_, {});
  std::uint64_t rows = 0;
  for (const Remnant& remnant : dropped) {
    rows += remnant.rows != 0 ? remnant.rows : kMostRowsDeletedAtOnce + 1;
  }
  if (rows > kMostRowsDeletedAtOnce) {
    std::string name = name_of(++last_number);
    name[0] = kDebrisRow;
    return keys.write_row(name, encode_debris(id, dropped));
  }
  for (const Remnant& remnant : dropped) {
    for (std::uint64_t i = 0; i < remnant.rows; ++i) {
      keys.write_row(name_of(remnant.row + i), std::nullopt);
    }
  }
}

std::string PageStore::name_of(std::uint64_t row) {
  while (id == 0) id = keys.random_number();
  return page_row_name(id, row);
}

}  // namespace gyre
