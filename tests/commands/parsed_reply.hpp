#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "node/resp/reply.hpp"

namespace gyre {

// A reply as a tree. A map's keys and values alternate.
struct ParsedReply {
  char type = 0;
  std::string text;  // A bulk string's bytes, or else the rest of the first line.
  std::vector<ParsedReply> elements;
  bool is_null = false;

  // Consumes one reply, or gives nothing if it is not all there.
  static std::optional<ParsedReply> take(std::string_view& bytes) {
    const std::size_t end = bytes.find("\r\n");
    if (end == std::string_view::npos) return std::nullopt;
    ParsedReply reply{bytes[0], std::string(bytes.substr(1, end - 1))};
    const bool is_bulk = reply.type == '$';
    const bool has_elements = reply.type == '*' || reply.type == '~' || reply.type == '%';
    const std::int64_t size = is_bulk || has_elements ? leading_number(bytes) : 0;
    bytes.remove_prefix(end + 2);
    reply.is_null = reply.type == '_' || size < 0;
    if (is_bulk && size >= 0) {
      if (std::ssize(bytes) < size + 2) return std::nullopt;
      reply.text = bytes.substr(0, size);
      bytes.remove_prefix(size + 2);
    }
    for (auto left = has_elements ? size * (reply.type == '%' ? 2 : 1) : 0; left > 0; --left) {
      auto element = take(bytes);
      if (!element) return std::nullopt;
      reply.elements.push_back(std::move(*element));
    }
    return reply;
  }

  static ParsedReply of(std::string_view bytes) { return take(bytes).value_or(ParsedReply{}); }

  bool is_error() const { return type == '-'; }

  // The texts of all that is not an aggregate, in order.
  std::vector<std::string> leaves() const {
    if (type != '*' && type != '~' && type != '%') return {text};
    std::vector<std::string> all;
    for (const auto& element : elements) {
      for (auto& leaf : element.leaves()) all.push_back(std::move(leaf));
    }
    return all;
  }

  // On one line. Different replies give different lines.
  std::string line() const {
    std::string all = type + (type == '$' && !is_null ? '"' + text + '"' : text);
    for (const auto& element : elements) all += ' ' + element.line();
    return all;
  }
};

}  // namespace gyre
