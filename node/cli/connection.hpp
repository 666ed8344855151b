#pragma once

#include <nlohmann/json_fwd.hpp>

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "node/config/address.hpp"

struct redisContext;

namespace gyre {

using Json = nlohmann::json;

struct Target {
  Address address{"127.0.0.1", kDefaultPort};
  std::optional<std::string> password;
  std::chrono::seconds timeout{10};  // For connecting, and for each silence after it.
};

// No connection was made, so nothing was sent.
class Unreachable : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A request was sent and nothing came back, so it may or may not have taken effect.
class NoAnswer : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A blocking, authenticated connection to one node. Failures and error replies throw
// std::runtime_error with the cause and the remedy.
class Connection {
 public:
  struct Reply {
    std::optional<std::string> text;  // Absent for nil and for numbers.
    std::int64_t number = 0;
  };

  explicit Connection(Target target);

  Reply call(const std::vector<std::string_view>& command);

  // Sends GYRE.ADMIN with these arguments.
  Json admin(std::vector<std::string_view> arguments);

  // Likewise, for work that takes as long as the node's store is large.
  Json admin_at_length(std::vector<std::string_view> arguments);

  // Waits for the node to close the connection. False if `patience` ran out first.
  bool await_close(std::chrono::seconds patience);

 private:
  void set_timeout(std::chrono::seconds timeout);
  [[noreturn]] void fail_unanswered(int error_number) const;
  [[noreturn]] void fail_refused(std::string_view command, std::string_view error) const;

  Target target_;
  std::unique_ptr<redisContext, void (*)(redisContext*)> context_;
};

}  // namespace gyre
