#pragma once

#include <tuple>

// Lists the members that are stored or sent, in format order, without pulling in MessagePack.
// storage/codec.hpp encodes any struct that has this list.
#define GYRE_FIELDS(...)          \
  auto fields() {                 \
    return std::tie(__VA_ARGS__); \
  }                               \
  auto fields() const {           \
    return std::tie(__VA_ARGS__); \
  }
