#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>

#include "node/replication/coordinator.hpp"
#include "node/shards/shard_host.hpp"

namespace gyre {

// Takes clients' operations to the coordinator. Those that come before the node can serve (it must
// be a member and know the cluster's time) wait here, in order, until their deadline.
class Lobby {
 public:
  Lobby(const ThreadContext& context, ShardHost& host, Coordinator& coordinator)
      : context_(context), host_(host), coordinator_(coordinator) {}

  void submit(std::uint32_t db, std::string_view partition, std::unique_ptr<Operation> operation);

 private:
  struct Waiting {
    std::uint32_t db;
    std::string partition;
    std::unique_ptr<Operation> operation;
    Instant submitted;
  };

  void forward(std::uint32_t db, std::string_view partition, std::unique_ptr<Operation> operation,
               Instant submitted);
  void turn_away(std::unique_ptr<Operation> operation, Outcome outcome, std::string cause);
  bool review();

  ThreadContext context_;
  ShardHost& host_;
  Coordinator& coordinator_;
  bool open_ = false;
  std::deque<Waiting> waiting_;
};

}  // namespace gyre
