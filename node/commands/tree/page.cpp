#include "node/commands/tree/page.hpp"

#include <algorithm>
#include <utility>

#include "node/commands/page_size.hpp"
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

class PageReader {
 public:
  explicit PageReader(std::string_view bytes) : rest_(bytes) {}

  bool is_whole() const { return !failed_ && rest_.empty(); }

  // Most take one byte.
  std::uint64_t number() {
    if (rest_.empty() || static_cast<unsigned char>(rest_[0]) >= varint::kMore)
      return long_number();
    return static_cast<unsigned char>(bytes(1)[0]);
  }

  std::string_view bytes(std::uint64_t size) {
    failed_ = failed_ || size > rest_.size();
    const auto taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  void read(Item& item) {
    const char* begin = rest_.data();
    item.key = bytes(number());
    const std::uint64_t header = number();
    const std::uint64_t size = header / 4;
    if ((header & kHasSerial) != 0) item.serial = static_cast<std::uint32_t>(number());
    if ((header & kLiesOutside) == 0) {
      item.value = bytes(size);
    } else {
      item.outside_bytes = static_cast<std::uint32_t>(size);
      item.first_row = number();
      failed_ = failed_ || size == 0 || size > kMaxValueBytes || item.first_row == 0;
    }
    item.encoded = {begin, rest_.data()};
  }

  void read(Branch& branch) {
    branch.key = bytes(number());
    branch.row = number();
    branch.totals = {number(), number(), number()};
    const auto& [count, inside, outside] = branch.totals;
    failed_ = failed_ || branch.row == 0 || count == 0 || (count | inside | outside) >= kMaxTotal;
  }

 private:
  std::uint64_t long_number() {
    varint::Reader reader(rest_);
    const std::uint64_t number = reader.number();
    failed_ = failed_ || reader.failed();
    rest_.remove_prefix(rest_.size() - reader.rest().size());
    return number;
  }

  std::string_view rest_;
  bool failed_ = false;
};

void encode_item(const Item& item, std::string& out) {
  const bool outside = item.outside_bytes != 0;
  varint::put(out, item.key.size());
  out.append(item.key);
  varint::put(out, 4 * item.value_size() + (outside ? kLiesOutside : 0) +
                       (item.serial != 0 ? kHasSerial : 0));
  if (item.serial != 0) varint::put(out, item.serial);
  outside ? varint::put(out, item.first_row) : void(out.append(item.value));
}

// Items that still lie side by side where they were read are copied in one piece.
void encode_items(const std::vector<Item>& items, std::string& out) {
  std::string_view unchanged;
  for (const Item& item : items) {
    if (!item.encoded.empty() && item.encoded.data() == unchanged.data() + unchanged.size()) {
      unchanged = {unchanged.data(), unchanged.size() + item.encoded.size()};
      continue;
    }
    out.append(std::exchange(unchanged, item.encoded));
    if (item.encoded.empty()) encode_item(item, out);
  }
  out.append(unchanged);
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
  PageReader reader(bytes);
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
  for (Item& item : page->items) reader.read(item);
  for (Branch& branch : page->branches) reader.read(branch);
  if (!reader.is_whole()) return nullptr;
  return page;
}

std::string encode_page(const TreePage& page) {
  std::string out;
  out.reserve(std::min(32 * page.size(), page_bytes()));
  varint::put(out, page.size());
  encode_items(page.items, out);
  for (const Branch& branch : page.branches) {
    varint::put(out, branch.key.size());
    out.append(branch.key);
    const auto& [count, bytes, outside_bytes] = branch.totals;
    for (const auto number : {branch.row, count, bytes, outside_bytes}) varint::put(out, number);
  }
  return out;
}

}  // namespace gyre
