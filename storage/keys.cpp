#include "storage/keys.hpp"

#include <algorithm>
#include <boost/endian/conversion.hpp>

namespace gyre {
namespace {

constexpr char kDataTag = 'd';
constexpr char kHeadMark = '\xFF';
constexpr std::size_t kKeyspaceAt = 1;
constexpr std::size_t kTokenAt = 5;
constexpr std::size_t kLengthAt = 13;
// A length byte of this value is followed by the real length in four bytes.
constexpr std::uint8_t kLongName = 0xFF;

template <typename Number>
char* store_number(char* at, Number number) {
  boost::endian::endian_store<Number, sizeof number, boost::endian::order::big>(
      reinterpret_cast<unsigned char*>(at), number);
  return at + sizeof number;
}

template <typename Number>
Number number_at(std::string_view bytes, std::size_t offset) {
  return boost::endian::endian_load<Number, sizeof(Number), boost::endian::order::big>(
      reinterpret_cast<const unsigned char*>(bytes.data() + offset));
}

char* store_position(char* at, Generation keyspace, Token token) {
  *at++ = kDataTag;
  return store_number(store_number(at, static_cast<std::uint32_t>(keyspace)), token.value);
}

std::string position_of(Generation keyspace, Token token) {
  std::string position(kLengthAt, '\0');
  store_position(position.data(), keyspace, token);
  return position;
}

// Where the row's name or the head's mark begins. Zero if `key` is not a record's.
std::size_t suffix_offset(std::string_view key) {
  std::size_t offset = kLengthAt + 1;
  if (key.size() <= offset || key[0] != kDataTag) return 0;
  if (number_at<std::uint64_t>(key, kTokenAt) % kKeyTokenStep != 0) return 0;
  std::size_t length = number_at<std::uint8_t>(key, kLengthAt);
  if (length == kLongName) {
    if (key.size() < offset + 4) return 0;
    length = number_at<std::uint32_t>(key, offset);
    offset += 4;
  }
  offset += length;
  if (offset >= key.size()) return 0;
  return key[offset] != kHeadMark || offset + 1 == key.size() ? offset : 0;
}

// `suffix` is the key's suffix_offset().
std::string_view partition_in(std::string_view key, std::size_t suffix) {
  const bool is_long = number_at<std::uint8_t>(key, kLengthAt) == kLongName;
  const std::size_t offset = kLengthAt + (is_long ? 5 : 1);
  return key.substr(offset, suffix - offset);
}

// In tokens.
std::uint64_t width_of(const KeySpan& span) {
  if (span.empty() || span.begin.size() < kLengthAt || span.end.size() < kLengthAt) return 0;
  return number_at<std::uint64_t>(span.end, kTokenAt) -
         number_at<std::uint64_t>(span.begin, kTokenAt);
}

}  // namespace

KeySpan intersection(const KeySpan& a, const KeySpan& b) {
  return {std::max(a.begin, b.begin), std::min(a.end, b.end)};
}

std::string key_after(std::string_view key) {
  return std::string(key) + '\0';
}

std::string shortest_cut(std::string_view below, std::string_view limit) {
  const auto common = std::mismatch(below.begin(), below.end(), limit.begin(), limit.end()).second;
  return std::string(
      limit.substr(0, std::max(kLengthAt, static_cast<std::size_t>(common - limit.begin()) + 1)));
}

KeySpan span_of(Generation keyspace, TokenRange range) {
  // No key has the last token, since it is not a multiple of the step.
  const Token end = range.last == kLastToken ? kLastToken : Token{range.last.value + 1};
  return {position_of(keyspace, range.first), position_of(keyspace, end)};
}

KeySpan span_of_all_data() {
  return {{kDataTag}, {kDataTag + 1}};
}

KeySpan whole_tokens(const KeySpan& span) {
  KeySpan whole{span.begin.substr(0, kLengthAt), span.end.substr(0, kLengthAt)};
  // Above any length of a name.
  if (span.end.size() > kLengthAt) whole.end += "\xFF\xFF";
  return intersection(whole, span_of_all_data());
}

Token token_at(std::string_view key) {
  std::string position(key.substr(0, kLengthAt));
  position.resize(kLengthAt);
  return {number_at<std::uint64_t>(position, kTokenAt)};
}

double fraction_of(const KeySpan& span) {
  return static_cast<double>(width_of(span)) * 0x1p-64;
}

std::vector<KeySpan> split(const KeySpan& span, std::size_t parts) {
  const auto step = width_of(span) / parts;
  if (step == 0) return {span};
  const Generation keyspace{number_at<std::uint32_t>(span.begin, kKeyspaceAt)};
  const auto first = number_at<std::uint64_t>(span.begin, kTokenAt);
  std::vector<KeySpan> pieces(parts);
  pieces.front().begin = span.begin;
  pieces.back().end = span.end;
  for (std::size_t i = 1; i < parts; ++i) {
    pieces[i].begin = position_of(keyspace, Token{first + i * step});
    pieces[i - 1].end = pieces[i].begin;
  }
  return pieces;
}

bool is_row_name(std::string_view name) {
  return !name.empty() && name.front() != kHeadMark;
}

bool is_record_key(std::string_view key) {
  return suffix_offset(key) != 0;
}

bool is_head_key(std::string_view key) {
  const auto offset = suffix_offset(key);
  return offset != 0 && key[offset] == kHeadMark;
}

bool drop_token(std::string& key) {
  const auto suffix = suffix_offset(key);
  if (suffix == 0 ||
      token_of(partition_in(key, suffix)).value != number_at<std::uint64_t>(key, kTokenAt)) {
    return false;
  }
  key.erase(kTokenAt, sizeof(Token));
  return true;
}

bool restore_token(std::string& key) {
  if (key.size() < kTokenAt) return false;
  key.insert(kTokenAt, sizeof(Token), '\0');
  const auto suffix = suffix_offset(key);
  if (suffix == 0) {
    key.erase(kTokenAt, sizeof(Token));
    return false;
  }
  boost::endian::store_big_u64(reinterpret_cast<unsigned char*>(&key[kTokenAt]),
                               token_of(partition_in(key, suffix)).value);
  return true;
}

PartitionKey::PartitionKey(Generation keyspace, std::string_view partition) {
  const bool is_long = partition.size() >= kLongName;
  head_key_.resize(kLengthAt + (is_long ? 5 : 1) + partition.size() + 1);
  char* at = store_position(head_key_.data(), keyspace, token_of(partition));
  at = store_number(at, is_long ? kLongName : static_cast<std::uint8_t>(partition.size()));
  if (is_long) at = store_number(at, static_cast<std::uint32_t>(partition.size()));
  partition.copy(at, partition.size());
  head_key_.back() = kHeadMark;
}

std::optional<PartitionKey> PartitionKey::of_record(std::string_view record_key) {
  const auto offset = suffix_offset(record_key);
  if (offset == 0) return std::nullopt;
  PartitionKey key;
  key.head_key_.resize(offset + 1);
  record_key.copy(key.head_key_.data(), offset);
  key.head_key_.back() = kHeadMark;
  return key;
}

Generation PartitionKey::keyspace() const {
  return Generation{number_at<std::uint32_t>(head_key(), kKeyspaceAt)};
}

Token PartitionKey::token() const {
  return {number_at<std::uint64_t>(head_key(), kTokenAt)};
}

std::string_view PartitionKey::name() const {
  return partition_in(head_key(), head_key_.size() - 1);
}

KeySpan PartitionKey::rows() const {
  return {row_key({}), std::string(head_key())};
}

std::string PartitionKey::row_key(std::string_view name) const {
  std::string key;
  key.reserve(head_key_.size() + name.size());
  return std::move(key.append(head_key(), 0, head_key_.size() - 1).append(name));
}

std::string_view PartitionKey::row_name(std::string_view record_key) const {
  return record_key.substr(head_key_.size() - 1);
}

bool PartitionKey::well_formed() const {
  return is_head_key(head_key());
}

}  // namespace gyre
