#include "node/commands/session.hpp"

#include <absl/functional/function_ref.h>
#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "node/commands/intake.hpp"
#include "node/commands/pipeline.hpp"
#include "node/commands/server_handlers.hpp"

namespace gyre {
namespace {

constexpr std::size_t kMaxUnsentBytesBeforeAuth = 16 * kKiB;

// Many clients write a whole pipeline before they read. When its replies have filled the output,
// the rest of it is taken in unparsed, or each side would wait for the other for good.
constexpr std::size_t kMaxReadAheadBytes = 128 * kMiB;

constexpr std::size_t kLargeReadBytes = 256 * kKiB;

// A client that moves less within its patience counts as stalled.
constexpr std::size_t kLeastProgressBytes = kMiB;

bool has_oversize_key(const Command& command, const Request& args) {
  if (command.keys.first == 0 || args.bytes() <= kMaxKeyBytes) return false;
  bool found = false;
  command.keys.for_each(args, [&](auto key) { found = found || key.size() > kMaxKeyBytes; });
  return found;
}

}  // namespace

class Session::Impl {
 public:
  Impl(SessionHost& host, Task wake)
      : connection_{.host = host,
                    .id = ++host.counts->total_sessions,
                    .authenticated = !host.password},
        account_(host.budget, std::move(wake)),
        pipeline_(std::make_shared<Pipeline>(host.backend, account_)) {
    ++host.counts->open_sessions;
    edit_card([&](ClientDirectory::Card& card) { card.opened = host.backend.now(); });
  }

  ~Impl() {
    --connection_.host.counts->open_sessions;
    connection_.host.counts->directory.remove(connection_.id);
  }

  void introduce(ClientOrigin origin) {
    connection_.cluster_aware = origin.cluster_aware;
    edit_card([&](ClientDirectory::Card& card) { card.origin = std::move(origin); });
  }

  void receive(std::string_view bytes) {
    note_progress(bytes.size());
    if (backlog_.size() == 0) run(bytes);
    if (!stopped_ && !bytes.empty()) backlog_.push(std::string(bytes));
    claim_backlog();
  }

  std::size_t reserve_input() {
    const std::size_t parsable = backlog_.size() == 0 && has_room() ? intake_.room() : 0;
    if (stopped_ || parsable >= kLargeReadBytes) return kLargeReadBytes;
    if (account_.input.has_room(kLargeReadBytes - spare_input())) {
      account_.input.add(kLargeReadBytes - spare_input());
    }
    return std::max({spare_input(), parsable, kOwnBytes - kFirstReadBytes});
  }

  void end_input() { input_ended_ = true; }

  void stop(std::optional<std::string_view> cause = std::nullopt) {
    if (std::exchange(stopped_, true)) return;
    pipeline_->end_wait();
    if (cause) pipeline_->answer(error_reply(fmt::format("ERR {}", *cause)));
    if (waiting_ && pipeline_->empty()) account_.stop_waiting_for_replies();
    drop_waiting();
    intake_.stop();
  }

  void abandon() {
    stop();
    pipeline_->discard_replies();
    advance();
  }

  std::optional<std::string_view> review() {
    if (connection_.no_evict) return std::nullopt;
    const bool must_read = output().size() != 0;
    const bool must_send = intake_.is_within_large_request() && wants_input();
    if (!must_read && !must_send) note_progress(kLeastProgressBytes);
    if (++stalled_reviews_ <= kPatience || !account_.is_in_the_way()) return std::nullopt;
    if (must_read && stalled_reviews_ <= kPatienceInDoubt && pipeline_->owes_outcome_of_write())
      return std::nullopt;
    ++connection_.host.counts->evicted_sessions;
    if (!must_read) {
      stop("this request was not run: it came too slowly while others needed the node's memory");
      advance();
      return "it stalled within a large request";
    }
    abandon();
    return "it did not read its replies";
  }

  void advance() {
    account_.rearm();
    for (bool more = true; more;) {
      auto unread = backlog_.front();
      run(unread);
      if (stopped_) unread = {};
      backlog_.consume(backlog_.front().size() - unread.size());
      more = unread.empty() && backlog_.size() != 0;
    }
    claim_backlog();
  }

  const OutputQueue& output() const { return pipeline_->output(); }

  void consume_output(std::size_t bytes) {
    const bool was_held_up = is_held_up();
    pipeline_->consume_output(bytes);
    note_progress(output().size() == 0 ? kLeastProgressBytes : bytes);
    was_held_up ? advance() : claim_backlog();
  }

  bool wants_input() const {
    if (input_ended_) return false;
    return stopped_ || !is_held_up() || listens_while_blocked() ||
           (reads_ahead() && spare_input() >= kFirstReadBytes);
  }

  bool should_close() const {
    const bool no_more_commands = stopped_ || (input_ended_ && backlog_.size() == 0 && !waiting_);
    return no_more_commands && pipeline_->empty() && output().size() == 0;
  }

  bool asked_to_drain() const { return asked_to_drain_; }

 private:
  void edit_card(absl::FunctionRef<void(ClientDirectory::Card&)> change) const {
    connection_.host.counts->directory.edit(connection_.id, change);
  }

  void update_card() const {
    edit_card([&](ClientDirectory::Card& card) {
      card.name = connection_.name;
      card.db = connection_.db;
      card.protocol = connection_.protocol;
      card.no_evict = connection_.no_evict;
    });
  }

  bool has_room() const {
    return pipeline_->has_room() &&
           (connection_.authenticated || output().size() < kMaxUnsentBytesBeforeAuth);
  }

  bool is_held_up() const { return backlog_.size() != 0 || waiting_ || !has_room(); }

  // To learn that the client has gone. This much needs no memory beyond the connection's own.
  bool listens_while_blocked() const {
    return pipeline_->is_blocking() && backlog_.size() + kFirstReadBytes <= kOwnBytes;
  }

  // Only the client's reading can let another command start, or its leaving must be noticed.
  bool reads_ahead() const {
    const bool must_listen = pipeline_->is_blocking() && !listens_while_blocked();
    return (must_listen || (output().size() != 0 && !account_.is_working())) && is_held_up() &&
           !stopped_ && connection_.authenticated && backlog_.size() < kMaxReadAheadBytes;
  }

  std::size_t spare_input() const { return account_.input.bytes() - backlog_.held(); }

  void claim_backlog() {
    Claim& claim = account_.input;
    const std::size_t held = backlog_.held();
    if (!reads_ahead()) {
      claim.stop_waiting();
      return claim.set(held);
    }
    claim.set(std::clamp(claim.bytes(), held, held + kLargeReadBytes));
    if (spare_input() < kFirstReadBytes) claim.await(kLargeReadBytes - spare_input());
  }

  void note_progress(std::size_t bytes) {
    progress_bytes_ += bytes;
    if (progress_bytes_ < kLeastProgressBytes) return;
    progress_bytes_ = 0;
    stalled_reviews_ = 0;
  }

  // Consumes `input` until it ends or a command has to wait. A request is parsed only once the one
  // before it has started, because that may have been AUTH, SELECT or QUIT.
  void run(std::string_view& input) {
    while (true) {
      // The commands behind the wait go with it, since they might pop for a client that is gone.
      if (input_ended_ && pipeline_->is_blocked()) stop();
      pipeline_->collect();
      if (input_ended_ && pipeline_->is_blocked() && !stopped_) continue;
      // A turn that it cannot take now would hold up the others.
      if (stopped_ || !has_room()) return account_.medium_requests.stop_waiting();
      if (!waiting_ && (input.empty() || !parse(input))) return;
      if (waiting_) {
        if (!try_start(*waiting_)) return;
        waiting_.reset();
        waiting_claimed_ = 0;
        ++connection_.host.unpublished_commands;
      }
    }
  }

  // False if it has to wait.
  bool parse(std::string_view& input) {
    const auto status = intake_.parse(input, connection_.authenticated);
    if (status == RequestParser::Status::complete) {
      account_.set_pipelined(!input.empty() || !pipeline_->empty() || output().size() != 0);
      admit(intake_.take());
    } else if (status == RequestParser::Status::malformed) {
      stop(intake_.error());
    } else if (status == RequestParser::Status::http) {
      stop();
    }
    return status.has_value();
  }

  void drop_waiting() {
    waiting_.reset();
    account_.requests.remove(std::exchange(waiting_claimed_, 0));
  }

  // Makes the request the waiting command, or answers it with an error.
  void admit(Intake::Parsed parsed) {
    Request& args = parsed.request;
    waiting_claimed_ = parsed.claimed;
    if (parsed.claimed != 0) note_progress(kLeastProgressBytes);
    std::string error;
    const Command* command = resolve_command(args, error);
    if (command != nullptr) error = objection(*command, args);
    if (!error.empty()) {
      drop_waiting();
      return pipeline_->answer(error_reply(error));
    }
    waiting_ = Invocation{command, std::move(args), connection_.db, connection_.protocol};
    runs_alone_ = command->keys.first == 0 || waiting_->spans_partitions();
    if (runs_alone_ && command->keys.first != 0 && command->keys.merge == Merge::none) {
      drop_waiting();
      return pipeline_->answer(error_reply(kCrossSlotError));
    }
    runs_alone_ = runs_alone_ || command->has(kBlocks);
    if (connection_.cluster_aware && command->keys.first != 0) redirect(*waiting_);
  }

  void redirect(const Invocation& invocation) {
    const auto moved =
        commands::redirection(connection_.host.backend, invocation.first_partition());
    if (!moved) return;
    drop_waiting();
    pipeline_->answer(error_reply(*moved));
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
    if (!runs_alone_) return pipeline_->try_start(invocation, waiting_claimed_);
    if (!pipeline_->empty()) return false;
    const auto& handler = invocation.command->handler;
    if (const auto* on_connection = std::get_if<ConnectionHandler*>(&handler)) {
      std::string out;
      Reply reply(out, connection_.protocol);
      (*on_connection)(connection_, invocation.args, reply);
      // Only commands that change nothing have long replies, so this one may run again.
      if (!pipeline_->try_answer(out)) return false;
      drop_waiting();
      update_card();
      stopped_ = connection_.quit;
    } else if (const auto* on_node = std::get_if<NodeHandler*>(&handler)) {
      asked_to_drain_ = invocation.command->has(kAdmin) && invocation.args.size() == 2 &&
                        is_keyword(invocation.args[1], "drain");
      pipeline_->start_on_node(**on_node, connection_, invocation.args, waiting_claimed_);
    } else if (invocation.command->has(kBlocks)) {
      pipeline_->start_blocking(invocation, waiting_claimed_);
    } else {
      pipeline_->start_fan_out(std::move(invocation), waiting_claimed_);
    }
    return true;
  }

  ConnectionState connection_;
  Account account_;
  std::shared_ptr<Pipeline> pipeline_;
  Intake intake_{account_};

  OutputQueue backlog_;  // Received while no command could start.
  std::optional<Invocation> waiting_;
  std::size_t waiting_claimed_ = 0;
  bool runs_alone_ = false;  // Of `waiting_`.
  bool input_ended_ = false;
  bool stopped_ = false;
  bool asked_to_drain_ = false;

  std::size_t progress_bytes_ = 0;
  unsigned stalled_reviews_ = 0;
};

Session::Session(SessionHost& host, Task wake)
    : impl_(std::make_unique<Impl>(host, std::move(wake))) {}

Session::~Session() = default;

void Session::introduce(ClientOrigin origin) {
  impl_->introduce(std::move(origin));
}

void Session::receive(std::string_view bytes) {
  impl_->receive(bytes);
}

std::size_t Session::reserve_input() {
  return impl_->reserve_input();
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

void Session::abandon() {
  impl_->abandon();
}

std::optional<std::string_view> Session::review() {
  return impl_->review();
}

void Session::advance() {
  impl_->advance();
}

std::string_view Session::output() const {
  return impl_->output().front();
}

void Session::consume_output(std::size_t bytes) {
  impl_->consume_output(bytes);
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
