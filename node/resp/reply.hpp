#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace gyre {

enum class Protocol : std::uint8_t { resp2 = 2, resp3 = 3 };

// Appends replies to a string, in the shapes of one protocol version.
class Reply {
 public:
  Reply(std::string& out, Protocol protocol) : out_(out), protocol_(protocol) {}

  Protocol protocol() const { return protocol_; }
  void set_protocol(Protocol protocol) { protocol_ = protocol; }

  void ok() { out_.append("+OK\r\n"); }

  // `text` is ours, and has no line break.
  void status(std::string_view text);

  // `text` begins with a code such as ERR, and may quote anything: it stays one printable line.
  void error(std::string_view text);

  void integer(std::int64_t number) { line(':', number); }
  void null();
  void null_array();
  void bulk(std::string_view bytes);

  // A double in RESP3, and else its text in a bulk string, which is all that the second gives.
  void real(double number);
  void real_as_bulk(double number);

  // A bulk string in pieces, whose sizes add up to `size`.
  void begin_bulk(std::size_t size);
  void bulk_piece(std::string_view bytes) { out_.append(bytes); }
  void end_bulk() { out_.append("\r\n"); }

  // Lines meant for people: a verbatim string in RESP3.
  void text(std::string_view lines);

  // The elements follow.
  void array(std::size_t elements);
  void set(std::size_t elements);
  void map(std::size_t pairs);

 private:
  void line(char type, std::int64_t number);

  std::string& out_;
  Protocol protocol_;
};

// An error reply by itself. It is the same in both protocols.
std::string error_reply(std::string_view text);

// The number in the first line of a reply written by Reply: an integer, a length or a count.
std::int64_t leading_number(std::string_view reply);

// Consumes the first line of `replies`, and with it the bytes of a bulk string.
std::string_view take_element(std::string_view& replies);

}  // namespace gyre
