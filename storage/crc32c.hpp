#pragma once

#include <cstddef>
#include <cstdint>

// LevelDB's own checksum function, which Debian builds without the processor's CRC instructions.
// Gyre defines it and links LevelDB statically, so that the linker takes this one instead.
namespace leveldb::crc32c {

std::uint32_t Extend(std::uint32_t crc, const char* data, std::size_t size);

}  // namespace leveldb::crc32c
