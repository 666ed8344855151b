#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "node/commands/debris.hpp"
#include "node/commands/row_names.hpp"
#include "node/runtime/backend.hpp"
#include "ring/support/invariant.hpp"
#include "ring/support/random.hpp"

namespace gyre {

// A backend that uses all the freedom of the contract: it runs operations more than once, hides
// rows until they have been asked for, and lets partitions overtake each other.
class MemoryBackend final : public Backend {
 public:
  struct Partition {
    std::optional<std::string> value;
    std::map<std::string, std::string, std::less<>> rows;
  };

  explicit MemoryBackend(std::uint64_t seed = 1) : random_(seed) {}

  Instant now() const override { return Instant(time.time_since_epoch()); }
  bool has_keyspace(std::uint32_t db) const override { return db < 16; }

  void submit(std::uint32_t db, std::string_view partition,
              std::unique_ptr<Operation> operation) override {
    INVARIANT(!finishing_);
    if (other_thread) operation->leave_thread();
    queue_.push_back({{db, std::string(partition)}, std::move(operation)});
    most_pending = std::max(most_pending, queue_.size());
    ++submitted;
  }

  void administer(const std::vector<std::string>& words, Callback<AdminReply> done) override {
    admin_words = words;
    admin_done = std::move(done);
  }

  std::size_t pending() const { return queue_.size(); }

  // Finishes the oldest operation of a random partition.
  void step() {
    const auto& name = queue_[random_.below(std::min<std::size_t>(queue_.size(), 16))].name;
    const auto oldest = std::find_if(queue_.begin(), queue_.end(),
                                     [&](const Queued& queued) { return queued.name == name; });
    Queued next = std::move(*oldest);
    queue_.erase(oldest);

    const auto failure = failures.find(next.name.second);
    const bool fails = failure != failures.end();
    const std::size_t writes_before = writes;
    auto result = fails ? "no quorum" : run(*next.operation, next.name);
    result_bytes += result.size();
    if (writes != writes_before)
      end_watches([&](const Queued& watch) { return watch.name == next.name; });
    if (result.empty() && next.operation->effect() == Effect::watches) {
      next.held_until = now() + next.operation->patience();
      return watches_.push_back(std::move(next));
    }
    finish(*next.operation, fails ? failure->second : Outcome::done, std::move(result));
  }

  std::size_t watches() const { return watches_.size(); }

  void pass(Duration duration) {
    time += duration;
    end_watches([&](const Queued& watch) { return watch.held_until <= now(); });
  }

  // As background repair would. Gives the number of steps that it took.
  std::size_t clear_all_debris() {
    std::size_t steps = 0;
    const std::size_t by_commands = incomplete_writes;
    for (auto& [name, stored] : partitions) {
      for (;; ++steps) {
        const auto row = stored.rows.lower_bound(std::string(1, kDebrisRow));
        if (row == stored.rows.end() || !is_debris_row(row->first)) break;
        const std::string row_name = row->first;
        const auto more = run({}, name, [&](PartitionView& view) {
          return clear_debris(view, row_name) ? "more" : "";
        });
        INVARIANT(more.empty() != stored.rows.contains(row_name));
      }
    }
    incomplete_writes = by_commands;
    return steps;
  }

  void finish_all() {
    while (pending() != 0) step();
  }

  Partition& partition(const std::string& name) { return partitions[{0, name}]; }

  WallTime time{1'700'000'000s};
  std::map<std::pair<std::uint32_t, std::string>, Partition> partitions;
  std::map<std::string, Outcome> failures;  // By partition.
  bool other_thread = false;
  std::vector<std::string> admin_words;
  Callback<AdminReply> admin_done;

  std::size_t submitted = 0;
  std::size_t most_pending = 0;
  std::size_t result_bytes = 0;
  std::size_t fetches = 0;  // Beyond the rows named in advance.
  std::size_t rows_read = 0;
  std::size_t writes = 0;
  std::size_t incomplete_writes = 0;  // Runs of commands that wrote although they missed a row.

 private:
  using Name = std::pair<std::uint32_t, std::string>;

  struct Queued {
    Name name;
    std::unique_ptr<Operation> operation;
    Instant held_until;
  };

  void finish(Operation& operation, Outcome outcome, std::string result) {
    finishing_ = true;
    operation.finish(outcome, std::move(result));
    finishing_ = false;
  }

  void end_watches(const std::function<bool(const Queued&)>& ends) {
    for (Queued& watch : std::exchange(watches_, {})) {
      ends(watch) ? finish(*watch.operation, Outcome::done, {})
                  : watches_.push_back(std::move(watch));
    }
  }

  // Keeps changes to itself. The empty name stands for the head.
  struct Run final : PartitionView {
    Run(const Partition& stored, WallTime time, const std::set<std::string, std::less<>>& fetched,
        std::uint64_t seed)
        : stored(stored), time(time), fetched(fetched), seed(seed) {}

    WallTime now() const override { return time; }

    std::optional<std::string_view> value() const override {
      const auto changed = changes.find("");
      return changed == changes.end() ? stored.value : changed->second;
    }

    void set_value(std::optional<std::string> value) override { changes[""] = std::move(value); }

    std::optional<std::string_view> row(std::string_view name,
                                        std::size_t /*likely_bytes*/) override {
      if (const auto changed = changes.find(name); changed != changes.end()) return changed->second;
      if (!fetched.contains(name)) {
        missed.emplace(name);
        return std::nullopt;
      }
      const auto found = stored.rows.find(name);
      if (found == stored.rows.end()) return std::nullopt;
      return found->second;
    }

    void set_row(std::string_view name, std::optional<std::string> content) override {
      INVARIANT(!name.empty() && name[0] != '\xff');
      changes[std::string(name)] = std::move(content);
    }

    std::uint64_t random_number() override {
      if (!random) random.emplace(seed);
      return random->next();
    }

    const Partition& stored;
    WallTime time;
    const std::set<std::string, std::less<>>& fetched;
    std::uint64_t seed;
    std::optional<Random> random;
    std::set<std::string, std::less<>> missed;
    std::map<std::string, std::optional<std::string>, std::less<>> changes;
  };

  std::string run(const Operation& operation, const Name& name) {
    std::vector<std::string> named;
    operation.name_rows(named);
    return run(named, name, [&](PartitionView& view) { return operation.execute(view); });
  }

  // What an operation draws depends only on those before it in its partition, as its result does.
  std::string run(const std::vector<std::string>& named, const Name& partition_name,
                  const std::function<std::string(PartitionView&)>& execute) {
    Partition& partition = partitions[partition_name];
    std::uint64_t& draws = draws_[partition_name];
    std::set<std::string, std::less<>> fetched(named.begin(), named.end());
    while (true) {
      Run view(partition, time, fetched, draws);
      auto result = execute(view);
      if (!view.missed.empty()) {
        if (!view.changes.empty()) ++incomplete_writes;
        ++fetches;
        fetched.merge(view.missed);
        continue;
      }
      if (random_.chance(0.1)) continue;  // As if another coordinator had won the round.
      if (view.random) ++draws;
      rows_read += fetched.size();
      writes += view.changes.size();
      for (auto& [name, content] : view.changes) {
        if (name.empty()) {
          partition.value = std::move(content);
        } else if (content) {
          partition.rows[name] = std::move(*content);
        } else {
          partition.rows.erase(name);
        }
      }
      return result;
    }
  }

  Random random_;
  std::deque<Queued> queue_;
  std::vector<Queued> watches_;
  std::map<Name, std::uint64_t> draws_;
  bool finishing_ = false;
};

}  // namespace gyre
