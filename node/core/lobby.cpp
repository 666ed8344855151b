#include "node/core/lobby.hpp"

#include <utility>

namespace gyre {
namespace {

constexpr std::size_t kMostWaiting = 100'000;
constexpr Duration kReview = 10ms;

// Leaves an admitted operation the time to run.
constexpr Duration kLongestWait = kCommandTimeout - 400ms;

}  // namespace

std::optional<std::string> Lobby::obstacle() const {
  if (membership_.identity().expelled) return "this node was removed from its cluster";
  if (!context_.standing.topology) {
    return "this node has not joined a cluster yet; its log says what it waits for";
  }
  if (context_.standing.number == MemberNumber{}) {
    return "this node is waiting for its turn to join the ring";
  }
  if (!membership_.gossiper()->cluster_time(context_.runtime.now())) {
    return "no majority: this node has not reached enough members since it started";
  }
  return std::nullopt;
}

void Lobby::submit(std::uint32_t db, std::string_view partition,
                   std::unique_ptr<Operation> operation) {
  const Instant now = context_.runtime.now();
  if (membership_.identity().expelled) {
    return turn_away(std::move(operation), Outcome::not_applied, *obstacle());
  }
  open_ = open_ || (waiting_.empty() && !obstacle());
  if (open_) return forward(db, partition, std::move(operation), now);
  if (waiting_.size() >= kMostWaiting) {
    return turn_away(std::move(operation), Outcome::not_applied, "this node is still starting");
  }
  if (waiting_.empty()) repeat(context_.runtime, kReview, [this] { return review(); });
  waiting_.push_back({db, std::string(partition), std::move(operation), now});
}

bool Lobby::review() {
  const auto cause = obstacle();
  for (; !waiting_.empty(); waiting_.pop_front()) {
    auto& [db, partition, operation, submitted] = waiting_.front();
    if (!cause) {
      forward(db, partition, std::move(operation), submitted);
    } else if (context_.runtime.now() >= submitted + kLongestWait) {
      turn_away(std::move(operation), Outcome::not_applied, *cause);
    } else {
      return true;
    }
  }
  return false;
}

void Lobby::forward(std::uint32_t db, std::string_view partition,
                    std::unique_ptr<Operation> operation, Instant submitted) {
  const Keyspace* keyspace = context_.standing.topology->keyspace(db);
  if (keyspace == nullptr) {
    return turn_away(std::move(operation), Outcome::rejected, "DB index is out of range");
  }
  coordinator_.submit({keyspace->generation, partition}, std::move(operation), submitted);
}

void Lobby::turn_away(std::unique_ptr<Operation> operation, Outcome outcome, std::string cause) {
  context_.runtime.defer([operation = std::move(operation), outcome, cause = std::move(cause)] {
    operation->finish(outcome, cause);
  });
}

}  // namespace gyre
