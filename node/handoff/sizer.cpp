#include "node/handoff/sizer.hpp"

#include <algorithm>
#include <utility>

namespace gyre {
namespace {

constexpr Duration kPatience = 2s;

// A source declines until it has adopted the ring, which is mostly a moment later.
constexpr Duration kFirstPause = 10ms;
constexpr Duration kLongestPause = 250ms;

// After the first answer. Stretches without a majority by then are pulled, empty or not.
constexpr Duration kLongestWait = 500ms;

}  // namespace

Sizer::Sizer(Sync& sync, std::vector<Stretch> stretches, Callback<std::vector<Piece>> done)
    : sync_(sync), stretches_(std::move(stretches)), done_(std::move(done)) {
  for (const auto& stretch : stretches_) replica_sets_.insert(stretch.sources);
  for (const auto& sources : replica_sets_) {
    for (const auto source : sources) answers_.try_emplace(source);
  }
  for (const auto& [source, answer] : answers_) ask(source, kFirstPause);
  if (answers_.empty()) sync_.context.runtime.defer(scope_.bind([this] { finish(); }));
}

// It asks again without waiting for its patience to run out, so a lost message costs little.
void Sizer::ask(NodeId source, Duration pause) {
  if (answers_.at(source)) return;
  Runtime& runtime = sync_.context.runtime;
  runtime.after(pause, scope_.bind([this, source, pause] {
    ask(source, std::min(2 * pause, kLongestPause));
  }));
  sync_.exchange.call<Sizes>(
      {source}, Measure{}, kPatience,
      scope_.bind([this, &runtime, source](const std::vector<Sizes>& replies) {
        if (replies.empty()) return;
        auto& sizes = answers_.at(source).emplace();
        for (const auto& [keyspace, bytes] : replies.front().used) sizes[keyspace] = bytes;
        sync_.shards.raise_purge_floor(replies.front().purge_floor);
        if (has_heard_enough()) return finish();
        if (!std::exchange(heard_any_, true)) {
          runtime.after(kLongestWait, scope_.bind([this] { finish(); }));
        }
      }));
}

bool Sizer::has_heard_enough() const {
  return std::ranges::all_of(replica_sets_, [&](const std::vector<NodeId>& sources) {
    const auto heard =
        std::ranges::count_if(sources, [&](NodeId node) { return answers_.at(node).has_value(); });
    return static_cast<std::size_t>(heard) >= majority_of(sources.size());
  });
}

NodeId Sizer::awaited() const {
  const auto found =
      std::ranges::find_if(answers_, [](const auto& entry) { return !entry.second.has_value(); });
  return found == answers_.end() ? NodeId() : found->first;
}

void Sizer::finish() {
  scope_.reset();
  std::map<Generation, double> largest;
  for (const auto& [source, sizes] : answers_) {
    if (!sizes) continue;
    for (const auto& [keyspace, bytes] : *sizes) {
      largest[keyspace] = std::max(largest[keyspace], static_cast<double>(bytes));
    }
  }
  std::vector<Piece> pieces;
  for (auto& [span, sources] : stretches_) {
    const Generation keyspace = sync_.zones.at(span.begin)->keyspace;
    const auto empty = std::ranges::count_if(sources, [&](NodeId node) {
      const auto& sizes = answers_.at(node);
      return sizes && !sizes->contains(keyspace);
    });
    if (static_cast<std::size_t>(empty) >= majority_of(sources.size())) continue;
    pieces.push_back({std::move(span), std::move(sources), largest[keyspace] + 1});
  }
  std::ranges::sort(pieces,
                    [](const Piece& a, const Piece& b) { return a.span.begin < b.span.begin; });
  std::exchange(done_, nullptr)(std::move(pieces));
}

}  // namespace gyre
