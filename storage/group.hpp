#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "storage/record.hpp"

namespace gyre {

struct Edit {
  std::string_view key;
  std::optional<std::string_view> value;  // None erases.
};

// Removes the first edit from the bytes of a group.
Edit take_edit(std::string_view& rest);

template <typename Visit>
void for_each_edit(std::string_view group, Visit visit) {
  while (!group.empty()) visit(take_edit(group));
}

// Edits that reach the disk together, in one buffer and in the form that the journal stores: for
// each, the key's and the value's length (little-endian; all ones erases), the key and the value.
class Group {
 public:
  void put(std::string_view key, std::string_view value);
  void put(std::string_view key, const Record& record);
  void erase(std::string_view key);

  // Keeps its room, unless that is large.
  void clear();

  const std::string& bytes() const { return bytes_; }
  bool empty() const { return bytes_.empty(); }

  // The views last until the group changes.
  template <typename Visit>
  void for_each(Visit visit) const {
    for_each_edit(bytes_, visit);
  }

 private:
  void begin_edit(std::string_view key, std::uint32_t value_size);

  std::string bytes_;
};

// The journal is a series of numbered segments, each of consecutive groups.
struct JournalPosition {
  std::uint64_t segment = 0;
  std::uint64_t offset = 0;
  GYRE_FIELDS(segment, offset)

  auto operator<=>(const JournalPosition&) const = default;
};

}  // namespace gyre
