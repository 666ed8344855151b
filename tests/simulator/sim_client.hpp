#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "node/commands/session.hpp"
#include "node/runtime/runtime.hpp"
#include "tests/history/history.hpp"

namespace gyre {

using Words = std::vector<std::string>;

struct SimReply {
  Call::Status status = Call::Status::replied;
  std::optional<std::string> text;  // Empty for nil. An array's items are joined by commas.
};

using OnReplies = std::function<void(std::vector<SimReply>)>;

// A connection that sends one pipeline to a real Session and parses the replies.
class SimClient : public std::enable_shared_from_this<SimClient> {
 public:
  SimClient(Runtime& runtime, SessionHost& host, OnReplies done);

  void send(const std::vector<Words>& pipeline);

  // The node is gone, so the outcome of whatever is unanswered is unknown.
  void hang_up();

  bool finished() const { return !done_; }

 private:
  void pump();

  Runtime& runtime_;
  std::optional<Session> session_;
  OnReplies done_;
  std::size_t expected_ = 0;
  std::vector<SimReply> replies_;
};

}  // namespace gyre
