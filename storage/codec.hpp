#pragma once

#include <absl/cleanup/cleanup.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <exception>
#include <msgpack.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

// MessagePack for structs that list GYRE_FIELDS. A struct is an array of its fields, and a variant
// one of its index and its value. Within those, structs and variants add their items to the outer
// array, since an array takes far longer to parse than a number.
//
// Stricter than the library's own adaptors: arrays have their exact length, and a type with a
// `well_formed()` method must pass it. Slow to compile, so include it from source files only.
namespace gyre::codec {
namespace detail {

template <typename T, template <typename...> typename Template>
inline constexpr bool kIs = false;
template <template <typename...> typename Template, typename... Args>
inline constexpr bool kIs<Template<Args...>, Template> = true;

template <typename T>
concept Struct = std::is_empty_v<T> || requires(T value) {
  value.fields();
};

template <typename T>
concept Bytes = std::is_same_v<typename T::value_type, char>;

template <Struct T, typename Visit>
void for_each_field(T& value, Visit visit) {
  if constexpr (!std::is_empty_v<T>) {
    std::apply([&](auto&... field) { (visit(field), ...); }, value.fields());
  }
}

// How many items it adds to an array.
template <typename T>
std::uint32_t width_of(const T& value) {
  if constexpr (kIs<T, std::variant>) {
    return 1 + std::visit([](const auto& held) { return width_of(held); }, value);
  } else if constexpr (Struct<T>) {
    std::uint32_t width = 0;
    for_each_field(value, [&](const auto& field) { width += width_of(field); });
    return width;
  } else {
    return 1;
  }
}

class Writer {
 public:
  explicit Writer(std::string& out) : out_(out) {}

  template <typename T>
  void item(const T& value) {
    msgpack::packer<Writer> packer(*this);
    if constexpr (std::is_arithmetic_v<T>) {
      packer.pack(value);
    } else if constexpr (std::is_enum_v<T>) {
      packer.pack(static_cast<std::underlying_type_t<T>>(value));
    } else if constexpr (Bytes<T>) {
      const auto size = static_cast<std::uint32_t>(value.size());
      packer.pack_bin(size).pack_bin_body(value.data(), size);
    } else if constexpr (kIs<T, std::optional>) {
      if (value) return item(*value);
      packer.pack_nil();
    } else if constexpr (kIs<T, std::vector>) {
      packer.pack_array(static_cast<std::uint32_t>(value.size()));
      for (const auto& each : value) item(each);
    } else {
      static_assert(Struct<T> || kIs<T, std::variant>);
      packer.pack_array(width_of(value));
      splice(value);
    }
  }

  // For the packer. Its writes are mostly of a few bytes, each too dear to append to a string.
  [[gnu::always_inline]] void write(const char* bytes, std::size_t size) {
    if (size > buffer_.size() - buffered_) return write_long(bytes, size);
    std::memcpy(buffer_.data() + buffered_, bytes, size);
    buffered_ += size;
  }

  void flush() { out_.append(buffer_.data(), std::exchange(buffered_, 0)); }

 private:
  void write_long(const char* bytes, std::size_t size) {
    flush();
    out_.append(bytes, size);
  }

  template <typename T>
  void splice(const T& value) {
    if constexpr (kIs<T, std::variant>) {
      item(value.index());
      std::visit([&](const auto& held) { splice(held); }, value);
    } else if constexpr (Struct<T>) {
      for_each_field(value, [&](const auto& field) { splice(field); });
    } else {
      item(value);
    }
  }

  std::string& out_;
  std::array<char, 512> buffer_;
  std::size_t buffered_ = 0;
};

// A value's items in a row: an array is its length, followed by its own. The library's tree would
// reserve what an array's header claims, so that five bytes could ask for gigabytes.
class Items : public msgpack::null_visitor {
 public:
  struct Item {
    msgpack::type::object_type type;
    std::uint32_t size;
    std::uint64_t number;  // Or a float's bits, or where the input has a string.
  };

  // Null unless `bytes` begin with a whole value. The items last until the next call.
  const Item* parse(std::string_view bytes, std::size_t& used) {
    input_ = bytes.data();
    count_ = 0;
    depth_ = 0;
    return msgpack::parse(bytes.data(), bytes.size(), used, *this) ? items_.data() : nullptr;
  }

  void shrink() {
    if (items_.size() > kMostKeptItems) items_ = std::vector<Item>();
  }

  bool visit_nil() { return add(msgpack::type::NIL, 0, 0); }
  bool visit_boolean(bool truth) { return add(msgpack::type::BOOLEAN, 0, truth ? 1 : 0); }
  bool visit_positive_integer(std::uint64_t number) {
    return add(msgpack::type::POSITIVE_INTEGER, 0, number);
  }
  bool visit_negative_integer(std::int64_t number) {
    return add(msgpack::type::NEGATIVE_INTEGER, 0, static_cast<std::uint64_t>(number));
  }
  bool visit_float32(float real) { return visit_float64(real); }
  bool visit_float64(double real) {
    return add(msgpack::type::FLOAT64, 0, std::bit_cast<std::uint64_t>(real));
  }
  bool visit_bin(const char* bytes, std::uint32_t size) {
    return add(msgpack::type::BIN, size,
               size == 0 ? 0 : static_cast<std::uint64_t>(bytes - input_));
  }
  bool start_array(std::uint32_t size) {
    return ++depth_ <= kMostDepth && add(msgpack::type::ARRAY, size, 0);
  }
  bool end_array() { return --depth_ >= 0; }
  static bool visit_str(const char* /*bytes*/, std::uint32_t /*size*/) { return false; }
  static bool visit_ext(const char* /*bytes*/, std::uint32_t /*size*/) { return false; }
  static bool start_map(std::uint32_t /*size*/) { return false; }

 private:
  static constexpr std::size_t kMostItems = std::size_t{1} << 25U;
  static constexpr std::size_t kMostKeptItems = std::size_t{1} << 14U;
  static constexpr int kMostDepth = 16;

  [[gnu::always_inline]] bool add(msgpack::type::object_type type, std::uint32_t size,
                                  std::uint64_t number) {
    if (count_ == items_.size() && !grow()) return false;
    items_[count_++] = {type, size, number};
    return true;
  }

  bool grow() {
    if (count_ >= kMostItems) return false;
    items_.resize(std::max<std::size_t>(2 * count_, 1));
    return true;
  }

  const char* input_ = nullptr;
  std::vector<Item> items_;
  std::size_t count_ = 0;
  int depth_ = 0;
};

// Throws msgpack::type_error.
class Reader {
 public:
  Reader(const char* input, const Items::Item* first) : input_(input), next_(first) {}

  template <typename T>
  void item(T& value) {
    if constexpr (kIs<T, std::optional>) {
      if (next_->type != msgpack::type::NIL) return item(value.emplace());
      ++next_;
    } else if constexpr (std::is_same_v<T, bool>) {
      value = take(msgpack::type::BOOLEAN).number != 0;
    } else if constexpr (std::is_floating_point_v<T>) {
      // The library packs a whole number as an integer, and one near 2^64 by undefined behaviour.
      value = next_->type == msgpack::type::FLOAT64 ? std::bit_cast<double>(next_++->number)
                                                    : static_cast<T>(integer<std::int64_t>());
      require(std::abs(value) < 0x1p63);
    } else if constexpr (std::is_integral_v<T>) {
      value = integer<T>();
    } else if constexpr (std::is_enum_v<T>) {
      value = static_cast<T>(integer<std::underlying_type_t<T>>());
    } else if constexpr (Bytes<T>) {
      const auto& bin = take(msgpack::type::BIN);
      if constexpr (std::is_same_v<T, std::string>) {
        value.append(input_ + bin.number, bin.size);
      } else {
        value.resize(bin.size);
        std::memcpy(value.data(), input_ + bin.number, bin.size);
      }
    } else if constexpr (kIs<T, std::vector>) {
      for (auto left = take(msgpack::type::ARRAY).size; left > 0; --left)
        item(value.emplace_back());
    } else {
      std::uint32_t left = take(msgpack::type::ARRAY).size;
      splice(value, left);
      require(left == 0);
    }
  }

 private:
  static void require(bool condition) {
    if (!condition) throw msgpack::type_error();
  }

  const Items::Item& take(msgpack::type::object_type type) {
    require(next_->type == type);
    return *next_++;
  }

  template <typename T>
  T integer() {
    if (std::is_signed_v<T> && next_->type == msgpack::type::NEGATIVE_INTEGER) {
      const auto number = static_cast<std::int64_t>(next_++->number);
      require(std::in_range<T>(number));
      return static_cast<T>(number);
    }
    const std::uint64_t number = take(msgpack::type::POSITIVE_INTEGER).number;
    require(std::in_range<T>(number));
    return static_cast<T>(number);
  }

  template <typename T>
  void splice(T& value, std::uint32_t& left) {
    if constexpr (kIs<T, std::variant>) {
      std::size_t index = 0;
      splice(index, left);
      splice_held(value, index, left, std::make_index_sequence<std::variant_size_v<T>>());
    } else if constexpr (Struct<T>) {
      for_each_field(value, [&](auto& field) { splice(field, left); });
      if constexpr (requires { value.well_formed(); }) require(value.well_formed());
    } else {
      require(left-- > 0);
      item(value);
    }
  }

  template <typename Variant, std::size_t... Index>
  void splice_held(Variant& value, std::size_t index, std::uint32_t& left,
                   std::index_sequence<Index...> /*indexes*/) {
    require(((index == Index && (splice(value.template emplace<Index>(), left), true)) || ...));
  }

  const char* input_;
  const Items::Item* next_;
};

inline Items& items_of_thread() {
  thread_local Items items;
  return items;
}

}  // namespace detail

template <typename T>
void append(std::string& out, const T& value) {
  detail::Writer writer(out);
  writer.item(value);
  writer.flush();
}

// Decodes the value at the front of `bytes` into the fresh `value`, and moves `bytes` past it.
template <typename T>
[[nodiscard]] bool take(std::string_view& bytes, T& value) {
  detail::Items& items = detail::items_of_thread();
  const absl::Cleanup shrink = [&items] { items.shrink(); };
  try {
    std::size_t used = 0;
    const auto* first = items.parse(bytes, used);
    if (first == nullptr) return false;
    detail::Reader(bytes.data(), first).item(value);
    bytes.remove_prefix(used);
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

template <typename T>
std::optional<T> decode(std::string_view bytes) {
  std::optional<T> value(std::in_place);
  if (!take(bytes, *value) || !bytes.empty()) value.reset();
  return value;
}

}  // namespace gyre::codec
