#include "node/keyspaces/cursor.hpp"

#include <array>
#include <boost/endian/conversion.hpp>

#include "node/commands/row_names.hpp"

namespace gyre::cursor {
namespace {

constexpr unsigned kTokenShift = 64 - kBucketBits;
constexpr unsigned kHashShift = 32 - kStepBits;

// A key row's kind, and the first four bytes of its hash.
using RowPrefix = std::array<unsigned char, 5>;

}  // namespace

std::uint64_t place_of(std::string_view record_key) {
  const std::uint64_t bucket = (token_at(record_key).value >> kTokenShift) << kStepBits;
  const auto partition = PartitionKey::of_record(record_key);
  if (!partition) return bucket;
  if (record_key >= partition->row_key(std::string(1, kKeyRow + 1))) return bucket + kSteps - 1;
  const std::string_view row = partition->row_name(record_key);
  if (!is_key_row(row)) return bucket;
  RowPrefix prefix{};
  row.copy(reinterpret_cast<char*>(prefix.data()), prefix.size());
  return bucket + (boost::endian::load_big_u32(&prefix[1]) >> kHashShift);
}

KeySpan bucket_span(Generation keyspace, std::uint64_t place) {
  const std::uint64_t first = (place >> kStepBits) << kTokenShift;
  return span_of(keyspace, {{first}, {first + ((std::uint64_t{1} << kTokenShift) - 1)}});
}

std::string first_record_from(const PartitionKey& partition, std::uint64_t place) {
  RowPrefix prefix{kKeyRow};
  boost::endian::store_big_u32(&prefix[1], static_cast<std::uint32_t>(place % kSteps)
                                               << kHashShift);
  return partition.row_key({reinterpret_cast<const char*>(prefix.data()), prefix.size()});
}

}  // namespace gyre::cursor
