#pragma once

// The names and values that the client stores.
//
// A value is a salt, then noise that follows from it and the key. So every write changes the
// value, nothing compresses, and any read can be checked.

#include <array>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

namespace gyre::bench {

constexpr std::size_t kWordSize = sizeof(std::uint64_t);
constexpr std::size_t kLeastValueSize = 2 * kWordSize;

// "key:" and ten digits.
class KeyName {
 public:
  explicit KeyName(std::uint64_t key) {
    for (auto digit = text_.rbegin(); *digit != ':'; ++digit, key /= 10) {
      *digit = static_cast<char>('0' + key % 10);
    }
  }

  std::string_view view() const { return {text_.data(), text_.size()}; }

 private:
  std::array<char, 14> text_{'k', 'e', 'y', ':'};
};

// The word at an offset of a value. Words do not depend on each other, so the processor works on
// several at once.
inline std::uint64_t noise(std::uint64_t key, std::uint64_t salt, std::size_t offset) {
  const std::uint64_t state = salt + ((key << 32U) + offset) * 0x9e3779b97f4a7c15;
  const auto product = static_cast<__uint128_t>(state) * (state ^ 0xe7037ed1a0b428db);
  return static_cast<std::uint64_t>(product >> 64U) ^ static_cast<std::uint64_t>(product);
}

inline void append_value(std::string& output, std::uint64_t key, std::uint64_t salt,
                         std::size_t size) {
  const auto start = output.size();
  output.resize(start + size + kWordSize);  // Room for a whole last word.
  char* value = &output[start];
  std::memcpy(value, &salt, kWordSize);
  for (std::size_t at = kWordSize; at < size; at += kWordSize) {
    const auto word = noise(key, salt, at);
    std::memcpy(value + at, &word, kWordSize);
  }
  output.resize(start + size);
}

// Whether some write of `size` bytes to this key could have stored `value`.
inline bool is_value_of(std::uint64_t key, std::size_t size, std::string_view value) {
  if (value.size() != size) return false;
  std::uint64_t salt = 0;
  std::memcpy(&salt, value.data(), kWordSize);
  std::size_t at = kWordSize;
  for (; at + kWordSize <= size; at += kWordSize) {
    const auto word = noise(key, salt, at);
    if (std::memcmp(value.data() + at, &word, kWordSize) != 0) return false;
  }
  const auto last = noise(key, salt, at);
  return std::memcmp(value.data() + at, &last, size - at) == 0;
}

}  // namespace gyre::bench
