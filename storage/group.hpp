#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "storage/record.hpp"

namespace gyre {

struct Edit {
  std::string_view key;
  std::optional<std::string_view> value;  // None erases.
};

// Edits that reach the disk together, in one buffer and in the form that the journal stores: for
// each, the key's and the value's length (little-endian; all ones erases), the key and the value.
class Group {
 public:
  Group() = default;

  // `bytes` must be those of a group.
  explicit Group(std::string bytes) : bytes_(std::move(bytes)) {}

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
    for (std::string_view rest = bytes_; !rest.empty();) visit(take_edit(rest));
  }

 private:
  void begin_edit(std::string_view key, std::uint32_t value_size);
  static Edit take_edit(std::string_view& rest);

  std::string bytes_;
};

// Consecutive groups, oldest first.
using Segment = std::vector<std::shared_ptr<const Group>>;

// The last edit of each key, ascending by key.
std::vector<Edit> net_effect(const Segment& segment);

}  // namespace gyre
