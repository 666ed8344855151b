#include "node/shards/lobby.hpp"

#include <utility>

namespace gyre {
namespace {

constexpr std::size_t kMostWaiting = 100'000;
constexpr Duration kReview = 10ms;

// Leaves an admitted operation the time to run.
constexpr Duration kLongestWait = kCommandTimeout - 400ms;

}  // namespace

void Lobby::submit(std::uint32_t db, std::string_view partition,
                   std::unique_ptr<Operation> operation) {
  const Instant now = context_.runtime.lately();
  if (host_.expelled()) {
    return turn_away(std::move(operation), Outcome::not_applied, *host_.obstacle());
  }
  open_ = open_ || (waiting_.empty() && !host_.obstacle());
  if (open_) return forward(db, partition, std::move(operation), now);
  if (waiting_.size() >= kMostWaiting) {
    return turn_away(std::move(operation), Outcome::not_applied, "this node is still starting");
  }
  if (waiting_.empty()) repeat(context_.runtime, kReview, [this] { return review(); });
  waiting_.push_back({db, std::string(partition), std::move(operation), now});
}

bool Lobby::review() {
  const auto cause = host_.obstacle();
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
