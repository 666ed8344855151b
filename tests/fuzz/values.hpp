#pragma once

#include <optional>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "ring/ring.hpp"
#include "ring/support/invariant.hpp"
#include "ring/support/random.hpp"
#include "storage/codec.hpp"
#include "storage/keys.hpp"

// Makes and checks values of any type that storage/codec.hpp encodes, so a new message or field
// is fuzzed with no change here.
namespace gyre::fuzz {

using codec::detail::kIs;

// These have rules that chance would hardly ever meet.
void fill(Ring& ring, Random& random);
void fill(PartitionKey& key, Random& random);

// Mostly short text, and sometimes a record's key.
void fill(std::string& text, Random& random);

// A ring without a flaw must yield routes that cover every key.
void check_ring(const Ring& ring);

template <typename T>
void fill(T& value, Random& random);

template <typename Variant, std::size_t... Index>
void fill_variant(Variant& value, Random& random, std::index_sequence<Index...> /*indices*/) {
  const std::size_t chosen = random.below(sizeof...(Index));
  ((chosen == Index ? fill(value.template emplace<Index>(), random) : void()), ...);
}

template <typename T>
bool is_well_formed(const T& value) {
  if constexpr (requires { value.well_formed(); }) return value.well_formed();
  return true;
}

// Most numbers are tiny, so that fields which must match sometimes do.
template <typename T>
void fill(T& value, Random& random) {
  if constexpr (std::is_same_v<T, bool>) {
    value = random.chance(0.5);
  } else if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T>) {
    value =
        static_cast<T>(random.chance(0.8) ? random.below(4) : random.next() >> random.below(64));
  } else if constexpr (kIs<T, std::optional>) {
    value.reset();
    if (random.chance(0.7)) fill(value.emplace(), random);
  } else if constexpr (kIs<T, std::vector>) {
    value.resize(random.below(4));
    for (auto& item : value) fill(item, random);
  } else if constexpr (kIs<T, std::variant>) {
    fill_variant(value, random, std::make_index_sequence<std::variant_size_v<T>>());
  } else if constexpr (!std::is_empty_v<T>) {
    constexpr int kAttempts = 50;
    for (int attempt = 0; attempt < kAttempts; ++attempt) {
      std::apply([&](auto&... field) { (fill(field, random), ...); }, value.fields());
      if (is_well_formed(value)) break;
    }
  }
}

template <typename T>
T make(Random& random) {
  T value{};
  fill(value, random);
  return value;
}

template <typename T>
void check_rings_in(const T& value) {
  if constexpr (std::is_same_v<T, Ring>) {
    check_ring(value);
  } else if constexpr (kIs<T, std::optional>) {
    if (value) check_rings_in(*value);
  } else if constexpr (kIs<T, std::vector>) {
    for (const auto& item : value) check_rings_in(item);
  } else if constexpr (kIs<T, std::variant>) {
    std::visit([](const auto& held) { check_rings_in(held); }, value);
  } else if constexpr (requires { value.fields(); }) {
    std::apply([](const auto&... field) { (check_rings_in(field), ...); }, value.fields());
  }
}

template <typename T>
std::string encoded(const T& value) {
  std::string bytes;
  codec::append(bytes, value);
  return bytes;
}

}  // namespace gyre::fuzz
