#include "tests/process/client.hpp"

#include <fmt/format.h>
#include <hiredis/hiredis.h>

#include <array>
#include <cerrno>

#include "tests/process/scratch.hpp"

namespace gyre {
namespace {

constexpr timeval kLongestSilence{30, 0};

int connect_and_send(unsigned port, const std::string& bytes) {
  const int connection = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) {
    setsockopt(connection, SOL_SOCKET, option, &kLongestSilence, sizeof kLongestSilence);
  }
  const sockaddr_in server = loopback(port);
  if (connect(connection, reinterpret_cast<const sockaddr*>(&server), sizeof server) != 0) {
    close(connection);
    throw std::runtime_error("nothing listens on port " + std::to_string(port));
  }
  // The other side may close before it has read everything.
  send(connection, bytes.data(), bytes.size(), MSG_NOSIGNAL);
  return connection;
}

std::string text_of(const redisReply& reply) {
  if (reply.type == REDIS_REPLY_NIL) return kNil;
  if (reply.type == REDIS_REPLY_INTEGER) return std::to_string(reply.integer);
  if (reply.type == REDIS_REPLY_ARRAY) throw std::runtime_error("unexpected array reply");
  return (reply.type == REDIS_REPLY_ERROR ? "-" : "") + std::string(reply.str, reply.len);
}

}  // namespace

TestClient::TestClient(const Address& address, const std::string& password)
    : context_(redisConnectWithTimeout(address.host.c_str(), address.port, kLongestSilence),
               redisFree) {
  if (context_->err != 0) throw ConnectionLost(address.text() + ": " + context_->errstr);
  redisSetTimeout(context_.get(), kLongestSilence);
  if (password.empty()) return;
  const std::string reply = call({"AUTH", password});
  if (reply != "OK") throw std::runtime_error(address.text() + ": " + reply);
}

std::string TestClient::call(const Words& command) {
  return pipeline({command}).front();
}

Words TestClient::pipeline(const std::vector<Words>& commands) {
  for (const auto& command : commands) {
    std::vector<const char*> words;
    std::vector<std::size_t> lengths;
    for (const auto& word : command) {
      words.push_back(word.data());
      lengths.push_back(word.size());
    }
    redisAppendCommandArgv(context_.get(), static_cast<int>(words.size()), words.data(),
                           lengths.data());
  }
  Words replies;
  while (replies.size() < commands.size()) {
    void* reply = nullptr;
    if (redisGetReply(context_.get(), &reply) != REDIS_OK) {
      const bool silent = context_->err == REDIS_ERR_IO && errno == EAGAIN;
      const std::string what =
          fmt::format("no reply from {}:{} to {:.60?}", context_->tcp.host, context_->tcp.port,
                      fmt::format("{}", fmt::join(commands[replies.size()], " ")));
      if (silent) throw std::runtime_error(fmt::format("{} in {} s", what, kLongestSilence.tv_sec));
      throw ConnectionLost(what + ": " + context_->errstr);
    }
    const std::unique_ptr<void, void (*)(void*)> owner(reply, freeReplyObject);
    replies.push_back(text_of(*static_cast<redisReply*>(reply)));
  }
  return replies;
}

std::optional<std::string> answer_before_close(unsigned port, const std::string& bytes) {
  const int connection = connect_and_send(port, bytes);
  std::string answer;
  std::array<char, 4096> block{};
  ssize_t count = 0;
  while ((count = read(connection, block.data(), block.size())) > 0) {
    answer.append(block.data(), count);
  }
  const bool closed = count == 0 || errno == ECONNRESET;
  close(connection);
  return closed ? std::optional(answer) : std::nullopt;
}

void send_and_hang_up(unsigned port, const std::string& bytes) {
  close(connect_and_send(port, bytes));
}

}  // namespace gyre
