#pragma once

#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "node/config/address.hpp"

struct redisContext;

namespace gyre {

using Words = std::vector<std::string>;

inline constexpr auto kNil = "(nil)";

// The server refused or ended the connection, which a silent server has not.
struct ConnectionLost : std::runtime_error {
  using runtime_error::runtime_error;
};

// An ordinary Redis client. A reply reads as its text or number, kNil, or an error with its
// leading "-". A lost connection or a long silence throws.
class TestClient {
 public:
  explicit TestClient(const Address& address, const std::string& password = "");

  std::string call(const Words& command);
  Words pipeline(const std::vector<Words>& commands);

 private:
  std::unique_ptr<redisContext, void (*)(redisContext*)> context_;
};

// Sends raw bytes to a port on 127.0.0.1, and returns all that came back before the other side
// closed. Absent if it kept the connection open.
std::optional<std::string> answer_before_close(unsigned port, const std::string& bytes);

// Sends raw bytes to a port on 127.0.0.1 and hangs up.
void send_and_hang_up(unsigned port, const std::string& bytes);

}  // namespace gyre
