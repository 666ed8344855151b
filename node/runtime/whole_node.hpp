#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "node/runtime/operation.hpp"
#include "node/runtime/slot_map.hpp"
#include "ring/support/callback.hpp"

// The seam between commands that name no key and the node that serves them.
namespace gyre {

struct KeyQuery {
  std::uint32_t db = 0;
  bool own_slots = false;  // Only those that this node advertises.
  std::uint64_t cursor = 0;
  std::size_t count = 10;  // About how many keys to give.
};

struct FoundKey {
  std::string name;
  std::string type;
};

struct FoundKeys {
  std::vector<FoundKey> keys;
  std::uint64_t cursor = 0;  // Zero at the end.
  std::optional<std::string> failure;
};

// Work on whole keyspaces. Main thread only. Each `done` runs later.
class Keyspaces {
 public:
  virtual ~Keyspaces() = default;

  // Takes bounded time and memory. From cursor zero to cursor zero, on any nodes, the steps give
  // each key that existed throughout once, and none that was deleted before the first.
  virtual void scan(KeyQuery query, Callback<FoundKeys> done) = 0;

  // Gives one key, unless there is none.
  virtual void pick(KeyQuery query, Callback<FoundKeys> done) = 0;

  // Empties one keyspace, or all. `done` hears the outcome, and the cause unless it is `done`.
  virtual void flush(std::optional<std::uint32_t> db, Callback<Outcome, std::string> done) = 0;
};

// A node as one of its threads reaches it.
class WholeNode {
 public:
  using Job = Callback<Keyspaces&, Callback<std::string>>;

  virtual ~WholeNode() = default;

  // Empty until it is known.
  virtual std::optional<WallTime> cluster_time() const = 0;

  // Null before the first ring.
  virtual std::shared_ptr<const SlotMap> slots() = 0;

  // Runs `job` on the main thread, and `done` on this one with what the job passes on.
  virtual void run(Job job, Callback<std::string> done) = 0;
};

}  // namespace gyre
