#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <exception>
#include <msgpack.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

// MessagePack for structs that list GYRE_FIELDS. Stricter than the library's own adaptors: arrays
// have their exact length, and a type with a `well_formed()` method must pass it.
// Slow to compile, so include it from source files only.
namespace gyre::codec {
namespace detail {

template <typename T, template <typename...> typename Template>
inline constexpr bool kIs = false;
template <template <typename...> typename Template, typename... Args>
inline constexpr bool kIs<Template<Args...>, Template> = true;

struct Appender {
  std::string& out;
  void write(const char* bytes, std::size_t size) { out.append(bytes, size); }
};

template <typename T>
void pack(msgpack::packer<Appender>& out, const T& value) {
  if constexpr (std::is_arithmetic_v<T>) {
    out.pack(value);
  } else if constexpr (std::is_enum_v<T>) {
    out.pack(static_cast<std::underlying_type_t<T>>(value));
  } else if constexpr (std::is_same_v<T, std::string>) {
    const auto size = static_cast<std::uint32_t>(value.size());
    out.pack_bin(size).pack_bin_body(value.data(), size);
  } else if constexpr (kIs<T, std::optional>) {
    if (value) return pack(out, *value);
    out.pack_nil();
  } else if constexpr (kIs<T, std::vector>) {
    out.pack_array(static_cast<std::uint32_t>(value.size()));
    for (const auto& item : value) pack(out, item);
  } else if constexpr (kIs<T, std::variant>) {
    out.pack_array(2).pack(value.index());
    std::visit([&](const auto& held) { pack(out, held); }, value);
  } else if constexpr (std::is_empty_v<T>) {
    out.pack_array(0);
  } else {
    out.pack_array(std::tuple_size_v<decltype(value.fields())>);
    std::apply([&](const auto&... field) { (pack(out, field), ...); }, value.fields());
  }
}

inline void require(bool condition) {
  if (!condition) throw msgpack::type_error();
}

inline const msgpack::object* items(const msgpack::object& in, std::size_t count) {
  require(in.type == msgpack::type::ARRAY && in.via.array.size == count);
  return in.via.array.ptr;
}

template <typename T>
void unpack(const msgpack::object& in, T& value);

template <typename Variant, std::size_t... Index>
void unpack_variant(const msgpack::object& in, Variant& value, std::index_sequence<Index...>) {
  const auto* pair = items(in, 2);
  const auto index = pair[0].as<std::size_t>();
  require(((index == Index && (unpack(pair[1], value.template emplace<Index>()), true)) || ...));
}

template <typename T>
void unpack(const msgpack::object& in, T& value) {
  if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, std::string>) {
    in.convert(value);
    // Packing a number near 2^64 again is undefined behaviour in the library.
    if constexpr (std::is_floating_point_v<T>) require(std::abs(value) < 0x1p63);
  } else if constexpr (std::is_enum_v<T>) {
    value = static_cast<T>(in.as<std::underlying_type_t<T>>());
  } else if constexpr (kIs<T, std::optional>) {
    if (!in.is_nil()) unpack(in, value.emplace());
  } else if constexpr (kIs<T, std::vector>) {
    require(in.type == msgpack::type::ARRAY);
    for (const auto& item : in.via.array) unpack(item, value.emplace_back());
  } else if constexpr (kIs<T, std::variant>) {
    unpack_variant(in, value, std::make_index_sequence<std::variant_size_v<T>>());
  } else if constexpr (std::is_empty_v<T>) {
    items(in, 0);
  } else {
    const auto* item = items(in, std::tuple_size_v<decltype(value.fields())>);
    std::apply([&](auto&... field) { (unpack(*item++, field), ...); }, value.fields());
    if constexpr (requires { value.well_formed(); }) require(value.well_formed());
  }
}

}  // namespace detail

template <typename T>
void append(std::string& out, const T& value) {
  detail::Appender appender{out};
  msgpack::packer<detail::Appender> packer(appender);
  detail::pack(packer, value);
}

// Decodes the value at the front of `bytes` into the fresh `value`, and moves `bytes` past it.
template <typename T>
[[nodiscard]] bool take(std::string_view& bytes, T& value) {
  // The library reserves what an array's header claims, so five bytes could ask for gigabytes.
  constexpr std::size_t kMostItems = std::size_t{1} << 22U;
  constexpr std::size_t kMostDepth = 16;
  const msgpack::unpack_limit limit(std::min(bytes.size(), kMostItems), 0, 0, bytes.size(), 0,
                                    kMostDepth);
  const auto refer_to_input = [](msgpack::type::object_type, std::size_t, void*) { return true; };
  thread_local msgpack::zone zone;
  zone.clear();
  try {
    std::size_t used = 0;
    detail::unpack(
        msgpack::unpack(zone, bytes.data(), bytes.size(), used, refer_to_input, nullptr, limit),
        value);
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
