#include "node/commands/session.hpp"

#include <fmt/core.h>

#include <utility>

#include "node/commands/pipeline.hpp"
#include "node/resp/request_parser.hpp"

namespace gyre {
namespace {

constexpr std::size_t kMaxUnsentBytesBeforeAuth = 16 * kKiB;

// Many clients write a whole pipeline before they read. When its replies have filled the output,
// the rest of it is taken in unparsed, or each side would wait for the other for good.
constexpr std::size_t kMaxReadAheadBytes = 128 * kMiB;

bool has_oversize_key(const Command& command, const Request& args) {
  if (command.keys.first == 0 || args.bytes() <= kMaxKeyBytes) return false;
  for (auto i = command.keys.first; i < command.keys.end(args); i += command.keys.step) {
    if (args[i].size() > kMaxKeyBytes) return true;
  }
  return false;
}

}  // namespace

class Session::Impl {
 public:
  Impl(SessionHost& host, Task wake)
      : connection_{.host = host, .id = ++host.total_sessions, .authenticated = !host.password},
        pipeline_(std::make_shared<Pipeline>(host.backend, std::move(wake))) {
    ++host.open_sessions;
  }

  ~Impl() { --connection_.host.open_sessions; }

  void receive(std::string_view bytes) {
    if (backlog_.empty()) run(bytes);
    if (!stopped_) backlog_.append(bytes);
  }

  void end_input() { input_ended_ = true; }

  void stop(std::optional<std::string_view> cause = std::nullopt) {
    if (std::exchange(stopped_, true)) return;
    waiting_.reset();
    if (cause) pipeline_->answer(error_reply(fmt::format("ERR {}", *cause)));
  }

  void advance() {
    pipeline_->rearm();
    auto unread = std::string_view(backlog_).substr(backlog_read_);
    run(unread);
    backlog_read_ = backlog_.size() - unread.size();
    if (!backlog_.empty() && (unread.empty() || stopped_)) {
      std::string().swap(backlog_);
      backlog_read_ = 0;
    }
  }

  OutputQueue& output() const { return pipeline_->output(); }

  bool wants_input() const {
    if (stopped_ || input_ended_) return false;
    if (backlog_.empty() && !waiting_ && has_room()) return true;
    return output().size() >= Pipeline::kMaxUnsentBytes && backlog_.size() < kMaxReadAheadBytes;
  }

  bool has_room() const {
    return pipeline_->has_room() &&
           (connection_.authenticated || output().size() < kMaxUnsentBytesBeforeAuth);
  }

  bool should_close() const {
    const bool no_more_commands = stopped_ || (input_ended_ && backlog_.empty() && !waiting_);
    return no_more_commands && pipeline_->empty() && output().size() == 0;
  }

  bool asked_to_drain() const { return asked_to_drain_; }

 private:
  // Consumes `input` until it ends or a command has to wait. A request is parsed only once the one
  // before it has started, because that may have been AUTH, SELECT or QUIT.
  void run(std::string_view& input) {
    while (true) {
      pipeline_->collect();
      if (stopped_ || !has_room()) return;
      if (!waiting_) {
        if (input.empty()) return;
        parse(input);
      }
      if (waiting_) {
        if (!try_start(*waiting_)) return;
        waiting_.reset();
        ++connection_.host.total_commands;
      }
    }
  }

  void parse(std::string_view& input) {
    const auto& limits = connection_.authenticated ? kRequestLimits : kUnauthenticatedLimits;
    switch (parser_.parse(input, limits)) {
      case RequestParser::Status::incomplete:
        return;
      case RequestParser::Status::complete:
        return admit(parser_.take());
      case RequestParser::Status::malformed:
        return stop(parser_.error());
      case RequestParser::Status::http:
        return stop();
    }
  }

  // Makes the request the waiting command, or answers it with an error.
  void admit(Request args) {
    std::string error;
    const Command* command = resolve_command(args, error);
    if (command != nullptr) error = objection(*command, args);
    if (!error.empty()) return pipeline_->answer(error_reply(error));
    waiting_ = Invocation{command, std::move(args), connection_.db, connection_.protocol};
    runs_alone_ = command->keys.first == 0 || waiting_->spans_partitions();
  }

  std::string objection(const Command& command, const Request& args) const {
    if (!connection_.authenticated && !command.has(kBeforeAuth)) {
      return "NOAUTH Authentication required.";
    }
    if (connection_.in_multi && !command.has(kInMulti)) {
      return "ERR not run, because MULTI is not supported; send DISCARD to go on";
    }
    if (has_oversize_key(command, args)) {
      return fmt::format("ERR too big key: the limit is {} KiB", kMaxKeyBytes / kKiB);
    }
    return {};
  }

  bool try_start(Invocation& invocation) {
    if (!runs_alone_) return pipeline_->try_start(invocation);
    if (!pipeline_->empty()) return false;
    const auto& handler = invocation.command->handler;
    if (const auto* on_connection = std::get_if<ConnectionHandler*>(&handler)) {
      std::string out;
      Reply reply(out, connection_.protocol);
      (*on_connection)(connection_, invocation.args, reply);
      pipeline_->answer(std::move(out));
      stopped_ = connection_.quit;
    } else if (const auto* on_node = std::get_if<NodeHandler*>(&handler)) {
      asked_to_drain_ = invocation.args.size() == 2 && is_keyword(invocation.args[1], "drain");
      pipeline_->start_on_node(**on_node, invocation.args);
    } else {
      pipeline_->start_fan_out(std::move(invocation));
    }
    return true;
  }

  ConnectionState connection_;
  std::shared_ptr<Pipeline> pipeline_;
  RequestParser parser_;

  std::string backlog_;  // Received while no command could start.
  std::size_t backlog_read_ = 0;
  std::optional<Invocation> waiting_;
  bool runs_alone_ = false;  // Of `waiting_`.
  bool input_ended_ = false;
  bool stopped_ = false;
  bool asked_to_drain_ = false;
};

Session::Session(SessionHost& host, Task wake)
    : impl_(std::make_unique<Impl>(host, std::move(wake))) {}

Session::~Session() = default;

void Session::receive(std::string_view bytes) {
  impl_->receive(bytes);
}

void Session::end_input() {
  impl_->end_input();
}

void Session::stop() {
  impl_->stop();
}

void Session::stop_with_error(std::string_view cause) {
  impl_->stop(cause);
}

void Session::advance() {
  impl_->advance();
}

std::string_view Session::output() const {
  return impl_->output().front();
}

void Session::consume_output(std::size_t bytes) {
  const bool had_room = impl_->has_room();
  impl_->output().consume(bytes);
  if (!had_room) impl_->advance();
}

bool Session::wants_input() const {
  return impl_->wants_input();
}

bool Session::asked_to_drain() const {
  return impl_->asked_to_drain();
}

bool Session::should_close() const {
  return impl_->should_close();
}

}  // namespace gyre
