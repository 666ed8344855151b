#include "node/commands/keys.hpp"

#include <xxhash.h>

#include <algorithm>
#include <boost/endian/buffers.hpp>
#include <cstring>
#include <utility>

#include "node/commands/collection.hpp"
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
constexpr std::uint8_t kEntryFormat = 0x20;
constexpr std::uint8_t kHasExpiry = 0x10;
constexpr std::uint8_t kInChunks = 0x08;
constexpr std::uint8_t kTypeBits = 0x07;

struct Entry {
  KeyType type = KeyType::string;
  Expiry expiry;
  std::size_t size = 0;
  std::string_view body;
};

std::string join(std::string_view first, std::string_view second) {
  std::string joined;
  joined.reserve(first.size() + second.size());
  joined.append(first).append(second);
  return joined;
}

std::size_t chunk_count(std::size_t size) {
  return size <= kMaxInlineValueBytes ? 0 : chunks_for(size);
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
  if ((format & ~(kHasExpiry | kInChunks | kTypeBits)) != kEntryFormat) return std::nullopt;
  Entry entry{static_cast<KeyType>(format & kTypeBits)};
  if ((format & kHasExpiry) != 0) entry.expiry = take<big_int64_buf_t>(bytes);
  const bool in_chunks = (format & kInChunks) != 0;
  if (entry.type == KeyType::string) {
    entry.size = in_chunks ? take<big_uint32_buf_t>(bytes) : bytes.size();
  }
  entry.body = bytes;
  if (entry.type > KeyType::list || entry.expiry.value_or(1) <= 0 || entry.size > kMaxValueBytes ||
      in_chunks != (chunk_count(entry.size) != 0) || (in_chunks && !bytes.empty())) {
    return std::nullopt;
  }
  return entry;
}

// All of an entry but its body. `size` is that of a string.
std::string entry_start(KeyType type, std::size_t size, Expiry expiry, std::size_t body_bytes) {
  const bool in_chunks = chunk_count(size) != 0;
  std::string entry;
  entry.reserve(1 + sizeof(big_int64_buf_t) + body_bytes);
  entry += static_cast<char>(kEntryFormat | (expiry ? kHasExpiry : 0) |
                             (in_chunks ? kInChunks : 0) | static_cast<std::uint8_t>(type));
  if (expiry) entry += bytes_of(big_int64_buf_t(*expiry));
  if (in_chunks) entry += bytes_of(big_uint32_buf_t(static_cast<std::uint32_t>(size)));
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

std::string_view type_name(KeyType type) {
  constexpr std::string_view kNames[] = {"string", "hash", "set", "zset", "list"};
  return kNames[static_cast<std::size_t>(type)];
}

std::string_view type_name_of_entry(std::string_view entry) {
  const auto parsed = parse_entry(entry);
  return parsed ? type_name(parsed->type) : "none";
}

Key::Key(Keys& keys, std::string_view name) : keys_(keys), name_(name), row_(key_row_name(name)) {}

bool Key::decode(std::string_view entry) {
  const auto parsed = parse_entry(entry);
  if (!parsed) return false;
  exists_ = true;
  type_ = parsed->type;
  size_ = parsed->size;
  expiry_ = parsed->expiry;
  body_ = parsed->body;
  return true;
}

void Key::forget() {
  exists_ = false;
  type_ = KeyType::string;
  size_ = 0;
  expiry_.reset();
  body_ = {};
}

void Key::assign(std::string_view value, Expiry expiry) {
  if (is_due(expiry)) return erase();
  const std::size_t chunks = chunk_count(value.size());
  free_rows(chunks);
  for (std::size_t index = 0; index < chunks; ++index) {
    keys_.write_row(chunk_row_name(name_, index),
                    std::string(value.substr(index * kChunkBytes, kChunkBytes)));
  }
  write_entry(KeyType::string, value.size(), expiry, chunks == 0 ? value : std::string_view());
}

void Key::set_expiry(Expiry expiry) {
  if (!exists_ || expiry == expiry_) return;
  if (is_due(expiry)) return erase();
  write_entry(type_, size_, expiry, body_);
}

void Key::erase() {
  free_rows(0);
  erase_entry();
}

void Key::move_to(Key& target) {
  for (std::size_t index = 0; index < chunk_count(size_); ++index) {
    keys_.write_row(chunk_row_name(target.name_, index), std::string(chunk(index)));
  }
  target.write_entry(type_, size_, expiry_, body_);
  type_ == KeyType::string ? erase() : erase_entry();
}

std::optional<std::string_view> Key::small_value() const {
  if (!exists_ || chunk_count(size_) != 0) return std::nullopt;
  return body_;
}

std::string_view Key::chunk(std::size_t index) const {
  if (index >= chunks_for(size_)) return {};
  if (chunk_count(size_) == 0) return body_;
  return keys_.read_chunk(chunk_row_name(name_, index), size_, index);
}

std::string Key::read(std::size_t offset, std::size_t size) const {
  std::string bytes;
  for (const std::size_t end = offset + size; offset < end;) {
    const std::size_t start = offset % kChunkBytes;
    const auto piece = chunk(offset / kChunkBytes);
    if (!keys_.failed()) bytes.append(piece.substr(start, end - offset));
    offset += kChunkBytes - start;
  }
  if (keys_.failed()) bytes.clear();
  return bytes;
}

void Key::reply_value(Reply& reply) const {
  if (keys_.reserve(size_)) reply_reserved_value(reply);
}

void Key::reply_reserved_value(Reply& reply) const {
  if (!exists_ || type_ != KeyType::string) return reply.null();
  reply.begin_bulk(size_);
  // Goes on past a missing chunk, so that one fetch brings them all.
  for (std::size_t index = 0; index < chunks_for(size_); ++index) reply.bulk_piece(chunk(index));
  reply.end_bulk();
}

void Key::patch(std::size_t size, std::map<std::size_t, std::string> chunks) {
  if (size > size_) {
    for (std::size_t index = size_ / kChunkBytes; index < chunks_for(size); ++index) {
      if (chunks.contains(index)) continue;
      const auto old = chunk(index);
      if (keys_.failed()) return;
      (chunks[index] = old).resize(std::min(kChunkBytes, size - index * kChunkBytes));
    }
  }
  if (chunk_count(size) == 0) return write_entry(KeyType::string, size, expiry_, chunks[0]);
  for (auto& [index, bytes] : chunks) {
    keys_.write_row(chunk_row_name(name_, index), std::move(bytes));
  }
  write_entry(KeyType::string, size, expiry_, {});
}

std::string Key::begin_entry(KeyType type, std::size_t likely_bytes) const {
  return entry_start(type, 0, expiry_, likely_bytes);
}

void Key::set_entry(std::string entry) {
  keys_.write_entry(row_, std::move(entry));
}

void Key::erase_entry() {
  if (exists_) keys_.write_entry(row_, std::nullopt);
}

bool Key::is_due(Expiry expiry) const {
  return expiry && *expiry <= keys_.now_ms();
}

void Key::free_rows(std::size_t chunks_kept) {
  for (std::size_t index = chunks_kept; index < chunk_count(size_); ++index) {
    keys_.write_row(chunk_row_name(name_, index), std::nullopt);
  }
  if (type_ == KeyType::string) return;
  Collection collection(*this, type_);
  collection.clear();
  collection.store.dispose();
}

void Key::write_entry(KeyType type, std::size_t size, Expiry expiry, std::string_view body) {
  std::string entry = entry_start(type, size, expiry, body.size());
  entry.append(body);
  set_entry(std::move(entry));
}

Keys::~Keys() {
  if (failed()) return;
  if (head_changed_) partition_.set_value(std::move(head_));
  for (auto& [name, content] : rows_) partition_.set_row(name, std::move(content));
}

Key Keys::open(std::string_view name) {
  Key key(*this, name);
  const auto entry = read_entry(key.row_);
  if (entry && !key.decode(*entry)) fail(Fault::undecodable);
  if (key.expiry_ && *key.expiry_ < now_ms()) {
    key.erase();
    key.forget();
  }
  return key;
}

Key Keys::open(std::string_view name, KeyType type) {
  Key key = open(name);
  if (key.exists() && key.type() != type) {
    fail(Fault::wrong_type);
    key.forget();
  }
  return key;
}

Key Keys::open_anew(std::string_view name) {
  Key key = open(name);
  key.erase();
  key.forget();
  return key;
}

bool Keys::reserve(std::size_t bytes) {
  // Counts on after a refusal, so that the next run can be given all that it needs.
  wanted_ += std::min(bytes, allowance_ + 1);
  refused_ = refused_ || wanted_ > allowance_ || (caller_ != nullptr && !caller_->grant(wanted_));
  if (refused_) fail(Fault::over_allowance);
  return !refused_;
}

std::int64_t Keys::now_ms() const {
  return std::chrono::floor<std::chrono::milliseconds>(partition_.now().time_since_epoch()).count();
}

void Keys::write_row(std::string_view name, std::optional<std::string> content) {
  if (!failed()) rows_.insert_or_assign(std::string(name), std::move(content));
}

std::string_view Keys::read_chunk(std::string_view name, std::size_t size, std::size_t index) {
  const std::size_t bytes = std::min(kChunkBytes, size - index * kChunkBytes);
  const auto chunk = read_row(name, bytes);
  if (chunk && chunk->size() == bytes) return *chunk;
  fail(Fault::undecodable);
  return {};
}

void Keys::fail(Fault fault) {
  if (!failed()) fault_ = fault;
}

std::optional<std::string_view> Keys::read_entry(std::string_view row) {
  if (row.empty())
    return head_changed_ ? std::optional<std::string_view>(head_) : partition_.value();
  if (const auto written = rows_.find(row); written != rows_.end()) return written->second;
  return partition_.row(row, 0);
}

void Keys::write_entry(std::string_view row, std::optional<std::string> entry) {
  if (!row.empty()) return write_row(row, std::move(entry));
  head_changed_ = true;
  head_ = std::move(entry);
}

}  // namespace gyre
