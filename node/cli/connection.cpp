#include "node/cli/connection.hpp"

#include <fmt/core.h>
#include <hiredis/hiredis.h>
#include <nlohmann/json.hpp>

#include <cerrno>

namespace gyre {

Connection::Connection(Target target)
    : target_(std::move(target)),
      context_(redisConnectWithTimeout(target_.address.host.c_str(), target_.address.port,
                                       {target_.timeout.count(), 0}),
               redisFree) {
  if (!context_) throw std::bad_alloc();
  if (context_->err != 0) {
    throw Unreachable(
        fmt::format("cannot connect to {}: {}. Start a node there (`gyre dev` runs a local "
                    "cluster), or name another with --node HOST:PORT.",
                    target_.address.text(), context_->errstr));
  }
  set_timeout(target_.timeout);
  if (target_.password) call({"AUTH", *target_.password});
}

void Connection::set_timeout(std::chrono::seconds timeout) {
  target_.timeout = timeout;
  redisSetTimeout(context_.get(), {timeout.count(), 0});
}

Connection::Reply Connection::call(const std::vector<std::string_view>& command) {
  std::vector<const char*> words;
  std::vector<std::size_t> lengths;
  for (const auto word : command) {
    words.push_back(word.data());
    lengths.push_back(word.size());
  }
  const std::unique_ptr<redisReply, void (*)(void*)> reply(
      static_cast<redisReply*>(redisCommandArgv(context_.get(), static_cast<int>(words.size()),
                                                words.data(), lengths.data())),
      freeReplyObject);
  if (!reply) fail_unanswered(errno);
  if (reply->type == REDIS_REPLY_ERROR) fail_refused(command.front(), {reply->str, reply->len});
  if (reply->str == nullptr) return {.number = reply->integer};
  return {.text = std::string(reply->str, reply->len)};
}

Json Connection::admin(std::vector<std::string_view> arguments) {
  arguments.insert(arguments.begin(), "GYRE.ADMIN");
  return Json::parse(call(arguments).text.value_or(""));
}

Json Connection::admin_at_length(std::vector<std::string_view> arguments) {
  call({"PING"});  // The work may take long; finding a frozen node should not.
  redisEnableKeepAlive(context_.get());
  set_timeout(std::chrono::hours(24));
  return admin(std::move(arguments));
}

bool Connection::await_close(std::chrono::seconds patience) {
  set_timeout(patience);
  while (redisBufferRead(context_.get()) == REDIS_OK) {
  }
  return context_->err == REDIS_ERR_EOF || errno == ECONNRESET;
}

void Connection::fail_unanswered(int error_number) const {
  const std::string node = target_.address.text();
  if (context_->err == REDIS_ERR_PROTOCOL) {
    throw std::runtime_error(fmt::format(
        "{} does not speak the Redis protocol. Give --node the address in a node's --listen.",
        node));
  }
  if (context_->err != REDIS_ERR_EOF && error_number == EAGAIN) {
    throw NoAnswer(
        fmt::format("{} did not answer within {} s. Check that the node is running and not "
                    "overloaded, ask another with --node, or raise --timeout.",
                    node, target_.timeout.count()));
  }
  throw NoAnswer(fmt::format(
      "lost the connection to {}: {}. Check the node's log, or ask another with --node.", node,
      context_->errstr));
}

void Connection::fail_refused(std::string_view command, std::string_view error) const {
  const std::string node = target_.address.text();
  if (error.starts_with("NOAUTH")) {
    throw std::runtime_error(
        fmt::format("{} needs a password. Give --secrets DIR or set GYRE_PASSWORD.", node));
  }
  if (command == "AUTH") {
    throw std::runtime_error(
        fmt::format("{} refused the password ({}). Give the --secrets that the node was started "
                    "with, or neither them nor GYRE_PASSWORD if it has none.",
                    node, error));
  }
  if (error.starts_with("ERR unknown command")) {
    throw std::runtime_error(fmt::format(
        "{} is not a Gyre node: it does not know {}. Name one with --node.", node, command));
  }
  if (error.starts_with("ERR ")) error.remove_prefix(4);
  throw std::runtime_error(fmt::format("{}: {}", node, error));
}

}  // namespace gyre
