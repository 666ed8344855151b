// Requests and replies are handled in place: the client shares its cores with the servers, and a
// general client library's allocation per reply would cap the faster of them.

#include <fmt/core.h>

#include <charconv>
#include <optional>
#include <stdexcept>

#include "tests/bench/load_client/data.hpp"
#include "tests/bench/load_client/protocol.hpp"

namespace gyre::bench {
namespace {

using Kind = Request::Kind;
using Wait = RespSettings::Wait;

std::string bulk_header(std::size_t size) {
  return "$" + std::to_string(size) + "\r\n";
}

std::string bulk(const std::string& text) {
  return bulk_header(text.size()) + text + "\r\n";
}

// The number that follows a reply's first byte, unless it has none or a negative one.
std::optional<std::size_t> number_in(std::string_view reply) {
  std::size_t number = 0;
  const auto parsed = std::from_chars(reply.data() + 1, reply.data() + reply.size(), number);
  return parsed.ec == std::errc{} ? std::optional(number) : std::nullopt;
}

// The length of the whole reply at the start of `input`, or 0 if it has not all arrived.
std::size_t reply_length(std::string_view input) {
  const auto newline = input.find('\n');
  if (newline == std::string_view::npos) return 0;
  std::size_t length = newline + 1;
  const auto count = number_in(input);
  if (!count) return length;
  if (input.front() == '$') return length + *count + 2 <= input.size() ? length + *count + 2 : 0;
  for (std::size_t i = 0; input.front() == '*' && i < *count; ++i) {
    const auto item = reply_length(input.substr(length));
    if (item == 0) return 0;
    length += item;
  }
  return length;
}

class Resp final : public Protocol {
 public:
  Resp(RespSettings settings, Tally& tally) : settings_(std::move(settings)), tally_(tally) {}

  void send(std::span<const Request> requests, std::string& output) override {
    expected_.clear();
    answered_ = 0;
    bool wrote = false;
    for (const auto& request : requests) {
      add(request, output);
      wrote = wrote || request.writes();
      if (request.writes() && settings_.wait == Wait::per_write) add_wait(output);
    }
    if (wrote && settings_.wait == Wait::per_pipeline) add_wait(output);
  }

  std::size_t receive(std::string_view input, std::string& /*output*/) override {
    auto rest = input;
    while (const auto length = reply_length(rest)) {
      if (answered()) throw std::runtime_error("a server sent a reply to no request");
      const auto reply = rest.substr(0, length);
      const auto& request = expected_[answered_++];
      if (!(request ? is_right(*request, reply) : is_durable(reply))) tally_.count_error(reply);
      rest.remove_prefix(length);
    }
    return input.size() - rest.size();
  }

  bool answered() const override { return answered_ == expected_.size(); }

 private:
  void add(const Request& request, std::string& output) {
    expected_.emplace_back(request);
    switch (request.kind) {
      case Kind::get:
        output.append("*2\r\n$3\r\nGET\r\n$14\r\n").append(KeyName(request.key).view());
        output += "\r\n";
        break;
      case Kind::set:
        output.append("*3\r\n$3\r\nSET\r\n$14\r\n").append(KeyName(request.key).view());
        add_value(request, output += "\r\n");
        break;
      case Kind::increment:
        output += "*2\r\n$4\r\nINCR\r\n$7\r\ncounter\r\n";
        tally_.counts_seen.push_back(false);
        break;
      case Kind::reset_counter:
        output += "*3\r\n$3\r\nSET\r\n$7\r\ncounter\r\n$1\r\n0\r\n";
        break;
      case Kind::read_counter:
        output += "*2\r\n$3\r\nGET\r\n$7\r\ncounter\r\n";
        break;
      case Kind::authenticate:
        output += "*2\r\n$4\r\nAUTH\r\n" + bulk(settings_.password);
        break;
      default:
        add_on_collection(request, output);
    }
  }

  void add_value(const Request& request, std::string& output) const {
    append_value(output += value_header_, request.key, request.salt, settings_.value_size);
    output += "\r\n";
  }

  void add_on_collection(const Request& request, std::string& output) const {
    const auto begin = [&](const char* command, const char* type) -> std::string& {
      return output += command + bulk(fmt::format("{}:{}:{}:{}", type, settings_.members,
                                                  settings_.collections,
                                                  request.key % settings_.collections));
    };
    const std::string member = bulk(std::string(KeyName(request.key).view()));
    if (request.kind == Kind::hset) {
      add_value(request, begin("*4\r\n$4\r\nHSET\r\n", "h") += member);
    } else if (request.kind == Kind::lpush) {
      add_value(request, begin("*3\r\n$5\r\nLPUSH\r\n", "l"));
    } else if (request.kind == Kind::zadd) {
      begin("*4\r\n$4\r\nZADD\r\n", "z") += bulk(std::to_string(request.salt >> 24U)) + member;
    } else if (request.kind == Kind::zscore) {
      begin("*3\r\n$6\r\nZSCORE\r\n", "z") += member;
    } else {
      begin("*4\r\n$9\r\nZREVRANGE\r\n", "z") += "$1\r\n0\r\n$2\r\n49\r\n";
    }
  }

  void add_wait(std::string& output) {
    expected_.emplace_back(std::nullopt);
    output += "*4\r\n$7\r\nWAITAOF\r\n$1\r\n1\r\n$1\r\n1\r\n$1\r\n0\r\n";
  }

  bool is_right(const Request& request, std::string_view reply) {
    switch (request.kind) {
      case Kind::get:
        return reply.starts_with(value_header_) &&
               is_value_of(request.key, settings_.value_size,
                           reply.substr(value_header_.size(), settings_.value_size));
      case Kind::increment:
        return reply.front() == ':' && is_new_count(number_in(reply).value_or(0));
      case Kind::read_counter:
        return reply == bulk(std::to_string(tally_.counts_seen.size()));
      case Kind::hset:
      case Kind::zadd:
        return reply == ":0\r\n" || reply == ":1\r\n";
      case Kind::lpush:
        return reply.front() == ':' && number_in(reply) > 0U;
      case Kind::zscore:
        return reply.front() == '$' && number_in(reply) > 0U;
      case Kind::znewest:
        return reply.front() == '*' &&
               number_in(reply) ==
                   std::min<std::size_t>(settings_.members / settings_.collections, 50);
      default:
        return reply == "+OK\r\n";
    }
  }

  // N increments must be answered with each of 1 to N, once.
  bool is_new_count(std::size_t count) {
    auto& seen = tally_.counts_seen;
    if (count == 0 || count > seen.size() || seen[count - 1]) return false;
    seen[count - 1] = true;
    return true;
  }

  static bool is_durable(std::string_view reply) {
    return reply == "*2\r\n:1\r\n:1\r\n" || reply == "*2\r\n:1\r\n:2\r\n";
  }

  RespSettings settings_;
  Tally& tally_;
  std::string value_header_ = bulk_header(settings_.value_size);
  std::vector<std::optional<Request>> expected_;  // None stands for WAITAOF.
  std::size_t answered_ = 0;
};

}  // namespace

std::unique_ptr<Protocol> make_resp(const RespSettings& settings, Tally& tally) {
  return std::make_unique<Resp>(settings, tally);
}

}  // namespace gyre::bench
