#include "storage/group.hpp"

#include <boost/endian/buffers.hpp>
#include <cstring>

#include "ring/support/invariant.hpp"

namespace gyre {
namespace {

constexpr std::uint32_t kErased = 0xFFFFFFFF;
constexpr std::size_t kKeptBytes = std::size_t{4} << 20U;

struct Lengths {
  boost::endian::little_uint32_buf_t key;
  boost::endian::little_uint32_buf_t value;
};

}  // namespace

void Group::begin_edit(std::string_view key, std::uint32_t value_size) {
  Lengths lengths{};
  lengths.key = static_cast<std::uint32_t>(key.size());
  lengths.value = value_size;
  bytes_.append(reinterpret_cast<const char*>(&lengths), sizeof lengths).append(key);
}

void Group::put(std::string_view key, std::string_view value) {
  begin_edit(key, static_cast<std::uint32_t>(value.size()));
  bytes_ += value;
}

void Group::put(std::string_view key, const Record& record) {
  begin_edit(key, static_cast<std::uint32_t>(kRecordHeaderBytes + record.size()));
  append_record(bytes_, record);
}

void Group::erase(std::string_view key) {
  begin_edit(key, kErased);
}

void Group::clear() {
  bytes_.clear();
  if (bytes_.capacity() > kKeptBytes) bytes_.shrink_to_fit();
}

Edit take_edit(std::string_view& rest) {
  const auto take = [&](std::size_t size) {
    INVARIANT(size <= rest.size());
    const auto front = rest.substr(0, size);
    rest.remove_prefix(size);
    return front;
  };
  Lengths lengths{};
  std::memcpy(&lengths, take(sizeof lengths).data(), sizeof lengths);
  Edit edit{take(lengths.key.value())};
  if (lengths.value.value() != kErased) edit.value = take(lengths.value.value());
  return edit;
}

}  // namespace gyre
