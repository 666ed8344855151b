#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "node/runtime/operation.hpp"
#include "ring/support/callback.hpp"

namespace gyre {

class WholeNode;

struct AdminReply {
  bool ok = false;
  std::string text;  // A JSON document, or else the cause and the remedy.
};

// What a client's connection needs from its node. Event-loop thread only.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual Instant now() const = 0;

  virtual bool has_keyspace(std::uint32_t db) const = 0;

  // Operations on one partition take effect in the order submitted. Each finishes by its deadline.
  virtual void submit(std::uint32_t db, std::string_view partition,
                      std::unique_ptr<Operation> operation) = 0;

  // Serves `GYRE.ADMIN verb [argument ...]`; `words` starts at the verb. `done` may run at once.
  virtual void administer(const std::vector<std::string>& words, Callback<AdminReply> done) = 0;

  // Null unless there is a node behind this.
  virtual WholeNode* whole_node() { return nullptr; }
};

}  // namespace gyre
