#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>

#include "node/commands/keys.hpp"

namespace gyre {

// Reads and changes parts of a string, and touches only the chunks that they lie in.
class StringEditor {
 public:
  StringEditor(Keys& keys, std::string_view name)
      : key_(keys.open(name, KeyType::string)), size_(key_.size()) {}

  bool exists() const { return key_.exists(); }
  std::size_t size() const { return size_; }

  // Zero past the end.
  unsigned char byte(std::size_t offset) const;

  // Pads it with zeros to at least `size`. This comes before any write.
  void grow(std::size_t size);

  // Within its size.
  void write(std::size_t offset, std::string_view bytes);

  // Creates the key, or writes what has changed. Spends the handle.
  void save();

 private:
  Key key_;
  std::size_t size_;
  std::map<std::size_t, std::string> changed_;  // Chunks, by their index.
};

}  // namespace gyre
