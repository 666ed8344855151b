#include "node/commands/keys.hpp"

#include <xxhash.h>

#include <algorithm>
#include <boost/endian/buffers.hpp>
#include <cstring>
#include <utility>

#include "node/commands/row_names.hpp"
#include "ring/support/bytes.hpp"
#include "ring/token.hpp"

namespace gyre {
namespace {

using boost::endian::big_int64_buf_t;
using boost::endian::big_uint32_buf_t;
using boost::endian::big_uint64_buf_t;
using boost::endian::big_uint8_buf_t;

// The format version is in the high three bits, then come two flags and the type.
constexpr std::uint8_t kStringFormat = 0x20;
constexpr std::uint8_t kHasExpiry = 0x10;
constexpr std::uint8_t kInChunks = 0x08;

struct Entry {
  Expiry expiry;
  std::size_t size = 0;
  std::string_view inline_value;
};

std::string join(std::string_view first, std::string_view second) {
  std::string joined;
  joined.reserve(first.size() + second.size());
  joined.append(first).append(second);
  return joined;
}

std::size_t chunk_count(std::size_t size) {
  return size <= kMaxInlineValueBytes ? 0 : (size + kChunkBytes - 1) / kChunkBytes;
}

// Zero if `bytes` are too few.
template <typename Number>
auto take(std::string_view& bytes) {
  Number number(0);
  if (bytes.size() >= sizeof number) {
    std::memcpy(&number, bytes.data(), sizeof number);
    bytes.remove_prefix(sizeof number);
  }
  return number.value();
}

// Empty if the bytes are not an entry.
std::optional<Entry> parse_entry(std::string_view bytes) {
  const std::uint8_t format = take<big_uint8_buf_t>(bytes);
  if ((format & ~(kHasExpiry | kInChunks)) != kStringFormat) return std::nullopt;
  Entry entry;
  if ((format & kHasExpiry) != 0) entry.expiry = take<big_int64_buf_t>(bytes);
  const bool in_chunks = (format & kInChunks) != 0;
  entry.size = in_chunks ? take<big_uint32_buf_t>(bytes) : bytes.size();
  entry.inline_value = bytes;
  if (entry.expiry.value_or(1) <= 0 || entry.size > kMaxValueBytes ||
      in_chunks != (chunk_count(entry.size) != 0) || (in_chunks && !bytes.empty())) {
    return std::nullopt;
  }
  return entry;
}

std::string chunk_row_name(std::string_view key, std::size_t index) {
  struct {
    char kind;
    XXH128_canonical_t hash;
    big_uint32_buf_t index;
  } name{kChunkRow, {}, big_uint32_buf_t(static_cast<std::uint32_t>(index))};
  static_assert(sizeof name == 21);
  XXH128_canonicalFromHash(&name.hash, XXH3_128bits(key.data(), key.size()));
  return std::string(bytes_of(name));
}

}  // namespace

std::string key_row_name(std::string_view key) {
  if (partition_of(key).size() == key.size()) return {};
  const struct {
    char kind;
    big_uint64_buf_t hash;
  } prefix{kKeyRow, big_uint64_buf_t(XXH3_64bits(key.data(), key.size()))};
  static_assert(sizeof prefix == 9);
  return join(bytes_of(prefix), key);
}

std::optional<WallTime> expiry_of_entry(std::string_view entry) {
  constexpr auto kLatest = std::chrono::floor<std::chrono::milliseconds>(Duration::max()).count();
  const auto parsed = parse_entry(entry);
  const std::int64_t expiry = parsed ? parsed->expiry.value_or(kLatest) : kLatest;
  if (expiry >= kLatest) return std::nullopt;
  return WallTime(std::chrono::milliseconds(expiry + 1));
}

Key::Key(Keys& keys, std::string_view name) : keys_(keys), name_(name), row_(key_row_name(name)) {}

bool Key::decode(std::string_view entry) {
  const auto parsed = parse_entry(entry);
  if (!parsed) return false;
  exists_ = true;
  size_ = parsed->size;
  expiry_ = parsed->expiry;
  inline_value_ = parsed->inline_value;
  return true;
}

std::optional<std::string_view> Key::small_value() const {
  if (!exists_ || chunk_count(size_) != 0) return std::nullopt;
  return inline_value_;
}

void Key::reply_value(Reply& reply) const {
  if (!exists_) return reply.null();
  if (size_ > keys_.allowance_) return keys_.fail(Keys::Fault::over_allowance);
  keys_.allowance_ -= size_;
  reply.begin_bulk(size_);
  reply.bulk_piece(inline_value_);
  // Goes on past a missing chunk, so that one fetch brings them all.
  for (std::size_t index = 0; index < chunk_count(size_); ++index) {
    reply.bulk_piece(read_chunk(index));
  }
  reply.end_bulk();
}

void Key::assign(std::string_view value, Expiry expiry) {
  if (is_due(expiry)) return erase();
  const std::size_t chunks = chunk_count(value.size());
  if (chunks != 0) write_chunks(0, {}, value);
  erase_chunks_from(chunks);
  write_entry(value.size(), expiry, chunks == 0 ? value : std::string_view());
}

void Key::set_expiry(Expiry expiry) {
  if (!exists_ || expiry == expiry_) return;
  if (is_due(expiry)) return erase();
  write_entry(size_, expiry, inline_value_);
}

void Key::append(std::string_view suffix) {
  if (exists_ && suffix.empty()) return;
  const std::size_t size = size_ + suffix.size();
  if (chunk_count(size) == 0) return write_entry(size, expiry_, join(inline_value_, suffix));
  const std::size_t tail = size_ / kChunkBytes;
  write_chunks(tail, tail < chunk_count(size_) ? read_chunk(tail) : inline_value_, suffix);
  write_entry(size, expiry_, {});
}

void Key::erase() {
  if (!exists_) return;
  erase_chunks_from(0);
  keys_.write(row_, std::nullopt);
}

bool Key::is_due(Expiry expiry) const {
  return expiry && *expiry <= keys_.now_ms();
}

std::string_view Key::read_chunk(std::size_t index) const {
  const auto chunk = keys_.partition_.row(chunk_row_name(name_, index), kChunkBytes);
  if (chunk && chunk->size() == std::min(kChunkBytes, size_ - index * kChunkBytes)) return *chunk;
  keys_.fail(Keys::Fault::undecodable);
  return {};
}

// Writes `start`, which is shorter than a chunk, and then `rest`, from chunk `index` on.
void Key::write_chunks(std::size_t index, std::string_view start, std::string_view rest) {
  for (; !rest.empty(); ++index) {
    const auto piece = rest.substr(0, kChunkBytes - start.size());
    keys_.write(chunk_row_name(name_, index), join(std::exchange(start, {}), piece));
    rest.remove_prefix(piece.size());
  }
}

void Key::erase_chunks_from(std::size_t index) {
  for (; index < chunk_count(size_); ++index) {
    keys_.write(chunk_row_name(name_, index), std::nullopt);
  }
}

void Key::write_entry(std::size_t size, Expiry expiry, std::string_view value) {
  const bool in_chunks = chunk_count(size) != 0;
  std::string entry;
  entry.reserve(1 + sizeof(big_int64_buf_t) + value.size());
  entry +=
      static_cast<char>(kStringFormat | (expiry ? kHasExpiry : 0) | (in_chunks ? kInChunks : 0));
  if (expiry) entry += bytes_of(big_int64_buf_t(*expiry));
  if (in_chunks) entry += bytes_of(big_uint32_buf_t(static_cast<std::uint32_t>(size)));
  keys_.write(row_, std::move(entry.append(value)));
}

Key Keys::open(std::string_view name) {
  Key key(*this, name);
  const auto entry = key.row_.empty() ? partition_.value() : partition_.row(key.row_, 0);
  if (entry && !key.decode(*entry)) fail(Fault::undecodable);
  if (key.expiry_ && *key.expiry_ < now_ms()) {
    key.erase();
    key.exists_ = false;
    key.size_ = 0;
    key.expiry_.reset();
    key.inline_value_ = {};
  }
  return key;
}

std::int64_t Keys::now_ms() const {
  return std::chrono::floor<std::chrono::milliseconds>(partition_.now().time_since_epoch()).count();
}

void Keys::write(std::string_view row, std::optional<std::string> content) {
  if (fault_ != Fault::none) return;
  if (row.empty()) return partition_.set_value(std::move(content));
  partition_.set_row(row, std::move(content));
}

void Keys::fail(Fault fault) {
  if (fault_ == Fault::none) fault_ = fault;
}

}  // namespace gyre
