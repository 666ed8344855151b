#include "tests/simulator/sim_client.hpp"

#include <fmt/format.h>

#include <utility>

namespace gyre {
namespace {

// Takes one RESP2 reply off the front of `bytes`. A session's output holds only whole ones.
SimReply take_reply(std::string_view& bytes) {
  const char type = bytes.front();
  const std::string line(bytes.substr(1, bytes.find("\r\n") - 1));
  bytes.remove_prefix(line.size() + 3);
  if (type == '-' && line.starts_with("TRYAGAIN")) return {Call::Status::not_applied, line};
  if (type == '-' && line.starts_with("ERR outcome unknown")) return {Call::Status::unknown, line};
  if (type != '$' && type != '*') return {.text = line};
  if (line == "-1") return {};

  const std::size_t count = std::stoul(line);
  std::string text;
  if (type == '$') {
    text = bytes.substr(0, count);
    bytes.remove_prefix(count + 2);
    return {.text = std::move(text)};
  }
  for (std::size_t i = 0; i < count; ++i) {
    text += (i > 0 ? "," : "") + take_reply(bytes).text.value_or("(nil)");
  }
  return {.text = std::move(text)};
}

}  // namespace

SimClient::SimClient(Runtime& runtime, SessionHost& host, OnReplies done)
    : runtime_(runtime), done_(std::move(done)) {
  session_.emplace(host, [this] {
    runtime_.defer([weak = weak_from_this()] {
      if (const auto self = weak.lock()) self->pump();
    });
  });
}

void SimClient::send(const std::vector<Words>& pipeline) {
  expected_ = pipeline.size();
  std::string request;
  for (const auto& words : pipeline) {
    request += fmt::format("*{}\r\n", words.size());
    for (const auto& word : words) request += fmt::format("${}\r\n{}\r\n", word.size(), word);
  }
  runtime_.defer([self = shared_from_this(), request = std::move(request)] {
    self->session_->receive(request);
    self->pump();
  });
}

void SimClient::pump() {
  if (!session_) return;
  session_->advance();
  std::string received;
  while (!session_->output().empty()) {
    received += session_->output();
    session_->consume_output(session_->output().size());
  }
  for (std::string_view bytes = received; !bytes.empty();) replies_.push_back(take_reply(bytes));
  if (replies_.size() == expected_ || session_->should_close()) hang_up();
}

void SimClient::hang_up() {
  session_.reset();
  if (finished()) return;
  replies_.resize(expected_, {Call::Status::unknown, "connection lost"});
  std::exchange(done_, nullptr)(std::move(replies_));
}

}  // namespace gyre
