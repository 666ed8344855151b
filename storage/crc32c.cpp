#include "storage/crc32c.hpp"

#include <isa-l/crc.h>

#include <algorithm>
#include <limits>

namespace leveldb::crc32c {

std::uint32_t Extend(std::uint32_t crc, const char* data, std::size_t size) {
  auto* next = reinterpret_cast<unsigned char*>(const_cast<char*>(data));
  while (size > 0) {
    const auto part = std::min<std::size_t>(size, std::numeric_limits<int>::max());
    crc = ~::crc32_iscsi(next, static_cast<int>(part), ~crc);
    next += part;
    size -= part;
  }
  return crc;
}

}  // namespace leveldb::crc32c
