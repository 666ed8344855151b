#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// Numbers that take seven bits a byte, for the formats in which every byte counts.
namespace gyre::varint {

inline constexpr unsigned kMore = 0x80;

inline void put(std::string& out, std::uint64_t number) {
  for (; number >= kMore; number >>= 7U) out += static_cast<char>(number | kMore);
  out += static_cast<char>(number);
}

// Short if `number` is near `base`. Both are below 2^63.
inline void put_near(std::string& out, std::uint64_t number, std::uint64_t base) {
  put(out, number >= base ? 2 * (number - base) : 2 * (base - number) - 1);
}

// Once the bytes have proved malformed, it gives zeros and empty text.
class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  bool failed() const { return failed_; }
  bool at_end() const { return rest_.empty(); }
  std::string_view rest() const { return rest_; }

  std::uint64_t number() {
    std::uint64_t number = 0;
    for (unsigned shift = 0; shift < 64 && !rest_.empty(); shift += 7) {
      const auto byte = static_cast<unsigned char>(rest_.front());
      rest_.remove_prefix(1);
      number |= std::uint64_t{byte & ~kMore} << shift;
      if (byte < kMore) return number;
    }
    fail();
    return 0;
  }

  std::uint64_t number_near(std::uint64_t base) {
    const std::uint64_t distance = number();
    return base + (distance % 2 == 0 ? distance / 2 : ~(distance / 2));
  }

  // A length, and so many bytes.
  std::string_view text() {
    const std::uint64_t size = number();
    if (size > rest_.size()) fail();
    const auto text = rest_.substr(0, size);
    rest_.remove_prefix(text.size());
    return text;
  }

  void fail() {
    failed_ = true;
    rest_ = {};
  }

 private:
  std::string_view rest_;
  bool failed_ = false;
};

}  // namespace gyre::varint
