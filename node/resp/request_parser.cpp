#include "node/resp/request_parser.hpp"

#include <absl/strings/ascii.h>
#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <utility>

namespace gyre {
namespace {

constexpr std::size_t kMaxHeaderBytes = 32;

// Most requests fit in this, and so are allocated once.
constexpr std::size_t kUsualRequestBytes = 192;

bool is_space(char byte) {
  return absl::ascii_isspace(static_cast<unsigned char>(byte));
}

std::string size_text(std::size_t bytes) {
  return bytes >= kMiB ? fmt::format("{} MiB", bytes / kMiB) : fmt::format("{} KiB", bytes / kKiB);
}

// The number in a line such as "$12\r".
std::optional<std::int64_t> header_number(std::string_view line) {
  if (!line.ends_with('\r')) return std::nullopt;
  return parse_integer(line.substr(1, line.size() - 2));
}

// "METHOD target HTTP/version", or the header that every browser sends.
bool is_http(std::string_view line) {
  if (is_keyword(line.substr(0, 5), "host:") || is_keyword(line.substr(0, 5), "post ")) return true;
  if (std::count(line.begin(), line.end(), ' ') != 2) return false;
  const auto last_word = line.substr(line.rfind(' ') + 1);
  return last_word.starts_with("HTTP/") && last_word.size() > 5 &&
         absl::ascii_isdigit(static_cast<unsigned char>(last_word[5]));
}

// Consumes what follows a backslash within double quotes. `text` is not empty.
char take_escape(std::string_view& text) {
  if (text.size() >= 3 && text[0] == 'x') {
    unsigned char byte = 0;
    if (std::from_chars(text.data() + 1, text.data() + 3, byte, 16).ptr == text.data() + 3) {
      text.remove_prefix(3);
      return static_cast<char>(byte);
    }
  }
  constexpr std::string_view kLetters = "nrtba";
  constexpr std::string_view kMeanings = "\n\r\t\b\a";
  const char letter = text[0];
  text.remove_prefix(1);
  const auto index = kLetters.find(letter);
  return index == std::string_view::npos ? letter : kMeanings[index];
}

// Consumes one word, or fails if a quote is left open or is closed in the middle of a word.
std::optional<std::string> take_word(std::string_view& text) {
  std::string word;
  std::optional<char> quote;
  while (!text.empty()) {
    char byte = text[0];
    text.remove_prefix(1);
    if (!quote) {
      if (byte == ' ' || byte == '\t' || byte == '\r') return word;
      if (byte == '"' || byte == '\'') {
        quote = byte;
        continue;
      }
    } else if (byte == *quote) {
      if (!text.empty() && !is_space(text[0])) return std::nullopt;
      return word;
    } else if (byte == '\\' && !text.empty() && (*quote == '"' || text[0] == '\'')) {
      byte = take_escape(text);
    }
    word += byte;
  }
  if (quote) return std::nullopt;
  return word;
}

}  // namespace

RequestParser::Status RequestParser::parse(std::string_view& input, const RequestLimits& limits) {
  while (!input.empty()) {
    switch (expect_) {
      case Expect::request:
      case Expect::length:
        if (const auto status = read_line(input, limits)) return *status;
        break;
      case Expect::bulk: {
        if (request_.bytes() == 0) request_.reserve(std::min(input.size(), kUsualRequestBytes));
        const auto piece = input.substr(0, bulk_left_);
        request_.extend_argument(piece);
        input.remove_prefix(piece.size());
        bulk_left_ -= piece.size();
        if (bulk_left_ == 0) expect_ = Expect::cr;
        break;
      }
      case Expect::cr:
      case Expect::lf:
        if (input[0] != (expect_ == Expect::cr ? '\r' : '\n')) {
          return fail("expected CRLF after a bulk string");
        }
        input.remove_prefix(1);
        if (expect_ == Expect::cr) {
          expect_ = Expect::lf;
          break;
        }
        request_.end_argument();
        expect_ = --arguments_left_ == 0 ? Expect::request : Expect::length;
        if (arguments_left_ == 0) return Status::complete;
    }
  }
  return Status::incomplete;
}

Request RequestParser::take() {
  return std::exchange(request_, {});
}

std::optional<RequestParser::Status> RequestParser::read_line(std::string_view& input,
                                                              const RequestLimits& limits) {
  const char first = partial_line_.empty() ? input[0] : partial_line_[0];
  const bool is_length = expect_ == Expect::length;
  if (is_length && first != '$') return fail(fmt::format("expected '$', got '{}'", first));
  const bool is_inline = !is_length && first != '*';

  const auto piece = input.substr(0, input.find('\n'));
  if (partial_line_.size() + piece.size() > (is_inline ? kMaxInlineBytes : kMaxHeaderBytes)) {
    if (!is_inline) return fail(is_length ? "invalid bulk length" : "invalid multibulk length");
    return fail("too big inline request: the limit is " + size_text(kMaxInlineBytes));
  }
  if (piece.size() == input.size()) {
    partial_line_.append(piece);
    input = {};
    return Status::incomplete;
  }
  input.remove_prefix(piece.size() + 1);

  std::string joined;
  if (!partial_line_.empty()) joined.swap(partial_line_.append(piece));
  const std::string_view line = joined.empty() ? piece : joined;
  if (is_inline) return on_inline(line, limits);
  return is_length ? on_length(line, limits) : on_count(line, limits);
}

std::optional<RequestParser::Status> RequestParser::on_count(std::string_view line,
                                                             const RequestLimits& limits) {
  const auto count = header_number(line);
  if (!count) return fail("invalid multibulk length");
  if (*count <= 0) return std::nullopt;  // Redis skips these.
  arguments_left_ = static_cast<std::size_t>(*count);
  expect_ = Expect::length;
  return check_count(arguments_left_, limits);
}

std::optional<RequestParser::Status> RequestParser::on_length(std::string_view line,
                                                              const RequestLimits& limits) {
  const auto length = header_number(line);
  if (!length || *length < 0) return fail("invalid bulk length");
  bulk_left_ = static_cast<std::size_t>(*length);
  expect_ = Expect::bulk;
  return check_length(bulk_left_, limits);
}

std::optional<RequestParser::Status> RequestParser::on_inline(std::string_view line,
                                                              const RequestLimits& limits) {
  if (is_http(line)) return Status::http;
  while (true) {
    while (!line.empty() && is_space(line[0])) line.remove_prefix(1);
    if (line.empty()) break;
    const auto word = take_word(line);
    if (!word) return fail("unbalanced quotes in request");
    if (const auto status = check_count(request_.size() + 1, limits)) return status;
    if (const auto status = check_length(word->size(), limits)) return status;
    request_.add_argument(*word);
  }
  if (request_.empty()) return std::nullopt;
  return Status::complete;
}

std::optional<RequestParser::Status> RequestParser::check_count(std::size_t arguments,
                                                                const RequestLimits& limits) {
  if (arguments <= limits.arguments) return std::nullopt;
  return fail(fmt::format("invalid multibulk length: the limit is {} arguments{}", limits.arguments,
                          limits.when));
}

std::optional<RequestParser::Status> RequestParser::check_length(std::size_t bytes,
                                                                 const RequestLimits& limits) {
  if (bytes > limits.argument_bytes) {
    return fail(fmt::format("invalid bulk length: the limit for a value is {}{}",
                            size_text(limits.argument_bytes), limits.when));
  }
  if (request_.bytes() + bytes > kMaxRequestBytes) {
    return fail("too big request: the limit is " + size_text(kMaxRequestBytes));
  }
  return std::nullopt;
}

RequestParser::Status RequestParser::fail(std::string_view cause) {
  error_ = fmt::format("Protocol error: {}", cause);
  const Request discarded = take();
  return Status::malformed;
}

}  // namespace gyre
