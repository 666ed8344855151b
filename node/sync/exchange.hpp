#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "node/wire/context.hpp"

namespace gyre {

// Whom an answer is owed to.
struct Caller {
  NodeId node;
  RequestId id;
};

// Calls and answers between replicas, in the bulk lane. Nothing is sent twice: callers retry.
class Exchange {
 public:
  explicit Exchange(const Context& context) : context_(context) {}

  // `done` runs later, with each node's reply in the order of `nodes`; or with none, as soon as one
  // declines or `patience` has run out.
  template <typename Reply>
  void call(std::vector<NodeId> nodes, SyncRequest request, Duration patience,
            Callback<std::vector<Reply>> done) {
    Callback<Replies> unwrap = [done = std::move(done)](Replies replies) mutable {
      std::vector<Reply> typed;
      for (auto& reply : replies) {
        if (!reply || !std::holds_alternative<Reply>(*reply)) return done({});
        typed.push_back(std::get<Reply>(std::move(*reply)));
      }
      done(std::move(typed));
    };
    open(std::move(nodes), std::move(request), patience, std::move(unwrap));
  }

  void answer(const Caller& caller, SyncReply reply);
  void receive(NodeId from, SyncAnswer& answer);

  void count_received(std::size_t bytes) { received_bytes_ += bytes; }
  std::uint64_t received_bytes() const { return received_bytes_; }
  std::uint64_t sent_bytes() const { return sent_bytes_; }

 private:
  using Replies = std::vector<std::optional<SyncReply>>;
  struct Call {
    std::vector<NodeId> nodes;
    Replies replies;
    Callback<Replies> done;
  };

  void open(std::vector<NodeId> nodes, SyncRequest request, Duration patience,
            Callback<Replies> done);
  void close(std::uint64_t serial);

  Context context_;
  std::map<std::uint64_t, Call> calls_;  // By serial.
  std::uint64_t received_bytes_ = 0;
  std::uint64_t sent_bytes_ = 0;
};

}  // namespace gyre
