#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "node/resp/request.hpp"

namespace gyre {

struct RequestLimits {
  std::size_t arguments;
  std::size_t argument_bytes;
  std::string_view when;  // Ends the error that names a limit.
};

inline constexpr RequestLimits kRequestLimits{kMaxArguments, kMaxValueBytes, ""};
inline constexpr RequestLimits kUnauthenticatedLimits{10, 16 * kKiB, " before AUTH"};
inline constexpr std::size_t kMaxInlineBytes = 64 * kKiB;

// Reads multibulk and inline requests from a stream cut at any points. It takes linear time, and
// memory only for bytes that have arrived, whatever lengths they announce.
class RequestParser {
 public:
  enum class Status : std::uint8_t {
    incomplete,  // All the input has been consumed.
    complete,    // take() has a request of one word or more.
    malformed,   // error() has the cause. The stream cannot go on.
    http,        // Perhaps a web page making a browser send commands. The stream must not go on.
  };

  // Consumes `input` up to the end of one request.
  Status parse(std::string_view& input, const RequestLimits& limits);

  // Of the request that has not been taken yet: what has come, and what is missing of the
  // argument that is arriving.
  std::size_t held_bytes() const { return request_.bytes() + partial_line_.size(); }
  std::size_t held_arguments() const { return request_.size(); }
  std::size_t awaited_bytes() const { return bulk_left_; }

  // Spares a large request the copies of growing.
  void reserve(std::size_t bytes) { request_.reserve(bytes); }

  Request take();
  const std::string& error() const { return error_; }

 private:
  enum class Expect : std::uint8_t { request, length, bulk, cr, lf };

  // Each returns nothing if parsing goes on.
  std::optional<Status> read_line(std::string_view& input, const RequestLimits& limits);
  std::optional<Status> on_count(std::string_view line, const RequestLimits& limits);
  std::optional<Status> on_length(std::string_view line, const RequestLimits& limits);
  std::optional<Status> on_inline(std::string_view line, const RequestLimits& limits);
  std::optional<Status> check_count(std::size_t arguments, const RequestLimits& limits);
  std::optional<Status> check_length(std::size_t bytes, const RequestLimits& limits);
  Status fail(std::string_view cause);

  Expect expect_ = Expect::request;
  std::size_t arguments_left_ = 0;
  std::size_t bulk_left_ = 0;
  std::string partial_line_;
  Request request_;
  std::string error_;
};

}  // namespace gyre
