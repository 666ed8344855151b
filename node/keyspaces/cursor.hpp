#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "storage/keys.hpp"

// Every key has a place, which depends only on its name, and a cursor is the place to go on from.
// A place is the first 36 bits of the key's token, its bucket, and then 17 bits of the hash that
// orders the keys of a hash tag. With 53 bits it survives clients that read it as a double.
namespace gyre::cursor {

inline constexpr unsigned kBucketBits = 36;
inline constexpr unsigned kStepBits = 17;
inline constexpr std::uint64_t kSteps = std::uint64_t{1} << kStepBits;
inline constexpr std::uint64_t kEnd = kSteps << kBucketBits;

constexpr std::uint64_t bucket_start(std::uint64_t place) {
  return place - place % kSteps;
}

// For any key of a keyspace's span. Within one partition it never falls as keys rise.
std::uint64_t place_of(std::string_view record_key);

KeySpan bucket_span(Generation keyspace, std::uint64_t place);

// Where the partition's records from that place on begin. It lies in the place's bucket.
std::string first_record_from(const PartitionKey& partition, std::uint64_t place);

}  // namespace gyre::cursor
