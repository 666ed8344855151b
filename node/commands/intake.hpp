#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "node/commands/budget.hpp"
#include "node/resp/request_parser.hpp"

namespace gyre {

// Parses a connection's requests within its budget. A request that outgrows kOwnBytes goes on only
// once it has memory for all that it has announced, so that those let in can finish.
class Intake {
 public:
  struct Parsed {
    Request request;
    std::size_t claimed = 0;  // Of Account::requests. Whoever ends the request removes it.
  };

  explicit Intake(Account& account) : account_(account) {}

  // Consumes some of `input`, or gives nothing if the request must wait for memory.
  std::optional<RequestParser::Status> parse(std::string_view& input, bool authenticated);

  Parsed take();
  const std::string& error() const { return parser_.error(); }

  // How much more input the present request has memory for.
  std::size_t room() const;

  bool is_within_large_request() const { return claimed_ != 0; }

  // Forgets the present request. Nothing is parsed afterwards.
  void stop();

 private:
  bool claim_more(bool authenticated);

  Account& account_;
  RequestParser parser_;
  std::size_t claimed_ = 0;
};

}  // namespace gyre
