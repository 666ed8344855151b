#include "node/resp/reply.hpp"

#include <absl/strings/ascii.h>
#include <fmt/core.h>

#include <array>
#include <charconv>

namespace gyre {
namespace {

// A line of a type byte, a 64-bit number and CRLF.
class NumberLine {
 public:
  NumberLine(char type, std::int64_t number) {
    bytes_[0] = type;
    char* end = std::to_chars(&bytes_[1], &bytes_[bytes_.size() - 2], number).ptr;
    *end++ = '\r';
    *end++ = '\n';
    size_ = static_cast<std::size_t>(end - bytes_.data());
  }

  std::string_view text() const { return {bytes_.data(), size_}; }

 private:
  std::array<char, 24> bytes_;
  std::size_t size_;
};

// As printf's %.17g, which is what Redis 7.0 uses.
std::string_view real_text(double number, std::array<char, 32>& space) {
  const char* end =
      std::to_chars(space.begin(), space.end(), number, std::chars_format::general, 17).ptr;
  return {space.data(), static_cast<std::size_t>(end - space.data())};
}

}  // namespace

void Reply::status(std::string_view text) {
  out_.append("+").append(text).append("\r\n");
}

void Reply::error(std::string_view text) {
  out_ += '-';
  for (const char byte : text) {
    const auto code = static_cast<unsigned char>(byte);
    if (byte == '\r' || byte == '\n') {
      out_ += ' ';
    } else if (absl::ascii_iscntrl(code)) {
      out_ += fmt::format("\\x{:02x}", code);
    } else {
      out_ += byte;
    }
  }
  out_.append("\r\n");
}

void Reply::null() {
  out_.append(protocol_ == Protocol::resp3 ? "_\r\n" : "$-1\r\n");
}

void Reply::null_array() {
  out_.append(protocol_ == Protocol::resp3 ? "_\r\n" : "*-1\r\n");
}

void Reply::real(double number) {
  if (protocol_ == Protocol::resp2) return real_as_bulk(number);
  std::array<char, 32> space{};
  out_.append(",").append(real_text(number, space)).append("\r\n");
}

void Reply::real_as_bulk(double number) {
  std::array<char, 32> space{};
  bulk(real_text(number, space));
}

void Reply::bulk(std::string_view bytes) {
  begin_bulk(bytes.size());
  bulk_piece(bytes);
  end_bulk();
}

void Reply::begin_bulk(std::size_t size) {
  const NumberLine header('$', static_cast<std::int64_t>(size));
  const std::size_t needed = out_.size() + header.text().size() + size + 2;
  if (needed > out_.capacity()) out_.reserve(needed);
  out_.append(header.text());
}

void Reply::text(std::string_view lines) {
  if (protocol_ == Protocol::resp2) return bulk(lines);
  constexpr std::string_view kFormat = "txt:";
  line('=', static_cast<std::int64_t>(kFormat.size() + lines.size()));
  out_.append(kFormat).append(lines).append("\r\n");
}

void Reply::array(std::size_t elements) {
  line('*', static_cast<std::int64_t>(elements));
}

void Reply::set(std::size_t elements) {
  line(protocol_ == Protocol::resp3 ? '~' : '*', static_cast<std::int64_t>(elements));
}

void Reply::map(std::size_t pairs) {
  if (protocol_ == Protocol::resp2) return array(2 * pairs);
  line('%', static_cast<std::int64_t>(pairs));
}

void Reply::line(char type, std::int64_t number) {
  out_.append(NumberLine(type, number).text());
}

std::string error_reply(std::string_view text) {
  std::string out;
  Reply(out, Protocol::resp2).error(text);
  return out;
}

std::int64_t leading_number(std::string_view reply) {
  std::int64_t number = 0;
  std::from_chars(reply.data() + 1, reply.data() + reply.size(), number);
  return number;
}

std::string_view take_element(std::string_view& replies) {
  std::size_t size = replies.find('\n') + 1;
  if (const auto length = leading_number(replies); replies[0] == '$' && length >= 0) {
    size += static_cast<std::size_t>(length) + 2;
  }
  const auto element = replies.substr(0, size);
  replies.remove_prefix(size);
  return element;
}

}  // namespace gyre
