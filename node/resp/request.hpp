#pragma once

#include <absl/container/inlined_vector.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace gyre {

inline constexpr std::size_t kKiB = 1024;
inline constexpr std::size_t kMiB = 1024 * kKiB;

inline constexpr std::size_t kMaxKeyBytes = 64 * kKiB;
inline constexpr std::size_t kMaxValueBytes = 64 * kMiB;
inline constexpr std::size_t kMaxRequestBytes = 128 * kMiB;
inline constexpr std::size_t kMaxArguments = 1'048'576;

// A command's name and arguments, end to end in one allocation.
class Request {
 public:
  std::size_t size() const { return ends_.size(); }
  bool empty() const { return ends_.empty(); }
  std::size_t bytes() const { return bytes_.size(); }

  std::string_view operator[](std::size_t index) const {
    const std::size_t start = index == 0 ? 0 : ends_[index - 1];
    return {bytes_.data() + start, ends_[index] - start};
  }

  void reserve(std::size_t bytes) { bytes_.reserve(bytes); }
  void extend_argument(std::string_view piece) { bytes_.append(piece); }
  void end_argument() { ends_.push_back(static_cast<std::uint32_t>(bytes_.size())); }

  void add_argument(std::string_view argument) {
    extend_argument(argument);
    end_argument();
  }

 private:
  std::string bytes_;
  absl::InlinedVector<std::uint32_t, 6> ends_;
};

// Accepts only the shortest spelling of a number, as Redis does: not "+1", "01", "-0" or " 1".
std::optional<std::int64_t> parse_integer(std::string_view text);

// Whether `argument` is `keyword` in any mix of cases.
bool is_keyword(std::string_view argument, std::string_view keyword);

std::string lower_case(std::string_view text);
std::string upper_case(std::string_view text);

}  // namespace gyre
