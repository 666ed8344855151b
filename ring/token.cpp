#include "ring/token.hpp"

#include <xxhash.h>

#include <boost/crc.hpp>

namespace gyre {

std::string_view partition_of(std::string_view key) {
  const auto open = key.find('{');
  if (open == std::string_view::npos) return key;
  const auto close = key.find('}', open + 1);
  if (close == std::string_view::npos || close == open + 1) return key;
  return key.substr(open + 1, close - open - 1);
}

Token token_of(std::string_view partition) {
  boost::crc_optimal<16, 0x1021, 0, 0, false, false> xmodem;
  xmodem.process_bytes(partition.data(), partition.size());
  const std::uint64_t slot = xmodem.checksum() % kSlots;
  const std::uint64_t rest = XXH3_64bits(partition.data(), partition.size()) >> kSlotBits;
  return {((slot << (64 - kSlotBits)) | rest) & ~(kKeyTokenStep - 1)};
}

}  // namespace gyre
