#include "node/commands/tree/page.hpp"

#include "node/resp/request.hpp"
#include "node/wire/varint.hpp"

// A page is its number of elements, and then each of them. All numbers are varints.
//
//   item:    key size, key, 4 * value size + flags, [serial], value or its first row
//   branch:  key size, key, row, count, bytes, outside bytes
namespace gyre {
namespace {

constexpr std::uint64_t kLiesOutside = 1;
constexpr std::uint64_t kHasSerial = 2;

// So that no sum over a damaged page overflows.
constexpr std::uint64_t kMaxTotal = std::uint64_t{1} << 48U;

void decode_item(varint::Reader& reader, Item& item) {
  item.key = reader.text();
  const std::uint64_t header = reader.number();
  const std::uint64_t size = header / 4;
  if ((header & kHasSerial) != 0) item.serial = static_cast<std::uint32_t>(reader.number());
  if ((header & kLiesOutside) == 0) {
    item.value = reader.rest().substr(0, size);
    if (item.value.size() != size) return reader.fail();
    if (!reader.failed()) reader = varint::Reader(reader.rest().substr(size));
    return;
  }
  item.outside_bytes = static_cast<std::uint32_t>(size);
  item.first_row = reader.number();
  if (size == 0 || size > kMaxValueBytes || item.first_row == 0) reader.fail();
}

void decode_branch(varint::Reader& reader, Branch& branch) {
  branch.key = reader.text();
  branch.row = reader.number();
  branch.totals = {reader.number(), reader.number(), reader.number()};
  const auto& [count, bytes, outside_bytes] = branch.totals;
  if (branch.row == 0 || count == 0 || (count | bytes | outside_bytes) >= kMaxTotal) reader.fail();
}

}  // namespace

Totals& Totals::operator+=(const Totals& other) {
  count += other.count;
  bytes += other.bytes;
  outside_bytes += other.outside_bytes;
  return *this;
}

Totals& Totals::operator-=(const Totals& other) {
  count -= other.count;
  bytes -= other.bytes;
  outside_bytes -= other.outside_bytes;
  return *this;
}

Totals TreePage::totals() const {
  Totals sum;
  for (const Item& item : items) sum += item.totals();
  for (const Branch& branch : branches) sum += branch.totals;
  return sum;
}

std::size_t TreePage::bytes_at(std::size_t index) const {
  return height == 0 ? items[index].totals().bytes : 9 + branches[index].key.size();
}

std::unique_ptr<TreePage> decode_page(std::string_view bytes, unsigned height) {
  varint::Reader reader(bytes);
  const std::uint64_t size = reader.number();
  if (size == 0 || size > bytes.size()) return nullptr;
  auto page = std::make_unique<TreePage>();
  page->height = height;
  if (height == 0) {
    page->items.reserve(size + 1);
    page->items.resize(size);
  } else {
    page->branches.resize(size);
  }
  for (Item& item : page->items) decode_item(reader, item);
  for (Branch& branch : page->branches) decode_branch(reader, branch);
  if (reader.failed() || !reader.at_end()) return nullptr;
  return page;
}

std::string encode_page(const TreePage& page) {
  std::size_t likely_bytes = 8;
  for (std::size_t i = 0; i < page.size(); ++i) likely_bytes += page.bytes_at(i) + 2;
  std::string out;
  out.reserve(likely_bytes);
  varint::put(out, page.size());
  for (const Item& item : page.items) {
    const bool outside = item.outside_bytes != 0;
    varint::put(out, item.key.size());
    out.append(item.key);
    varint::put(out, 4 * item.value_size() + (outside ? kLiesOutside : 0) +
                         (item.serial != 0 ? kHasSerial : 0));
    if (item.serial != 0) varint::put(out, item.serial);
    if (outside) {
      varint::put(out, item.first_row);
    } else {
      out.append(item.value);
    }
  }
  for (const Branch& branch : page.branches) {
    varint::put(out, branch.key.size());
    out.append(branch.key);
    const auto& [count, bytes, outside_bytes] = branch.totals;
    for (const auto number : {branch.row, count, bytes, outside_bytes}) varint::put(out, number);
  }
  return out;
}

}  // namespace gyre
