#include "node/keyspaces/keyspace_service.hpp"

#include <utility>

namespace gyre {
namespace {

constexpr std::size_t kMostRunningSteps = 16;
constexpr Duration kLookIfServing = 10ms;

}  // namespace

void KeyspaceService::await_serving(Callback<std::optional<std::string>> then) {
  Runtime& runtime = sync_.context.runtime;
  repeat(runtime, kLookIfServing,
         [this, until = runtime.now() + kCommandTimeout, then = std::move(then)]() mutable {
           auto obstacle = host_.obstacle();
           if (obstacle && sync_.context.runtime.now() < until) return true;
           then(std::move(obstacle));
           return false;
         });
}

void KeyspaceService::scan(KeyQuery query, Callback<FoundKeys> done) {
  await_serving([this, query, done = std::move(done)](std::optional<std::string> obstacle) mutable {
    if (obstacle) return done({.failure = std::move(obstacle)});
    waiting_.push_back({query, std::move(done)});
    start_steps();
  });
}

void KeyspaceService::start_steps() {
  for (; !waiting_.empty() && steps_.size() < kMostRunningSteps; waiting_.pop_front()) {
    Waiting& next = waiting_.front();
    const auto step = steps_.emplace(steps_.end());
    step->emplace(sync_, next.query, cluster_time().value_or(WallTime()), ranges_for(next.query),
                  [this, step, done = std::move(next.done)](FoundKeys found) mutable {
                    steps_.erase(step);
                    start_steps();
                    done(std::move(found));
                  });
  }
}

std::vector<TokenRange> KeyspaceService::ranges_for(const KeyQuery& query) {
  if (!query.own_slots) return {TokenRange{Token{}, kLastToken}};
  constexpr unsigned kShift = 64 - kSlotBits;
  const auto map = chart_.map();
  std::vector<TokenRange> ranges;
  for (const auto& [first, last, server] : map->ranges) {
    if (map->servers[server].id != map->self) continue;
    ranges.push_back({{std::uint64_t{first} << kShift}, {(std::uint64_t{last + 1} << kShift) - 1}});
  }
  return ranges;
}

// Scans on until a step finds keys.
void KeyspaceService::find_some(KeyQuery query, bool may_wrap, Callback<FoundKeys> done) {
  scan(query, [this, query, may_wrap, done = std::move(done)](FoundKeys found) mutable {
    const bool at_end = found.cursor == 0;
    if (found.failure || !found.keys.empty() || (at_end && !may_wrap)) {
      return done(std::move(found));
    }
    query.cursor = found.cursor;
    find_some(query, may_wrap && !at_end, std::move(done));
  });
}

void KeyspaceService::pick(KeyQuery query, Callback<FoundKeys> done) {
  Random& random = sync_.context.runtime.random();
  auto choose = [&random, done = std::move(done)](FoundKeys found) mutable {
    if (!found.keys.empty()) found.keys = {random.pick(found.keys)};
    done(std::move(found));
  };
  query.cursor = random.below(cursor::kEnd);
  find_some(query, true,
            [this, &random, query, choose = std::move(choose)](FoundKeys found) mutable {
              if (found.cursor % cursor::kSteps == 0) return choose(std::move(found));
              // These are only the first keys of a large hash tag.
              query.cursor = cursor::bucket_start(found.cursor) + random.below(cursor::kSteps);
              find_some(query, true, std::move(choose));
            });
}

void KeyspaceService::flush(std::optional<std::uint32_t> db, Callback<Outcome, std::string> done) {
  await_serving([this, db, done = std::move(done)](std::optional<std::string> obstacle) mutable {
    if (obstacle) return done(Outcome::not_applied, std::move(*obstacle));
    membership_.flush(db, std::move(done));
  });
}

}  // namespace gyre
