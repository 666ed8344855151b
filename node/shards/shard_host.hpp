#pragma once

#include <optional>
#include <string>

#include "ring/ids.hpp"
#include "ring/support/callback.hpp"
#include "ring/support/time.hpp"

namespace gyre {

// What a shard needs from the rest of its node. Calls come on the shard's thread.
class ShardHost {
 public:
  virtual ~ShardHost() = default;

  // Empty until it is known. Repair's rounds may come before that, and nothing has expired for
  // them.
  virtual std::optional<WallTime> cluster_time() const = 0;

  // Why the node cannot serve clients, if so. Unless it is expelled, that is only at first.
  virtual std::optional<std::string> obstacle() const = 0;
  virtual bool expelled() const = 0;

  // That replica lacks a write to this record.
  virtual void on_missed(NodeId node, std::string record_key) = 0;

  // Runs `task`, at once or later, where both the shard and the node's other parts may be used.
  virtual void run_for_node(Task task) = 0;
};

}  // namespace gyre
