#include "node/repair/chores.hpp"

#include <algorithm>
#include <utility>

#include "node/commands/debris.hpp"
#include "node/commands/keys.hpp"
#include "node/commands/row_names.hpp"
#include "node/repair/laggards.hpp"
#include "node/runtime/join.hpp"
#include "node/sync/records.hpp"
#include "node/sync/settle.hpp"

namespace gyre {
namespace {

constexpr Duration kPatience = 2s;

Pacer::Urgency urgency_for(std::size_t due, std::size_t records) {
  if (2 * due > records) return Pacer::Urgency::pressing;
  return 16 * due > records ? Pacer::Urgency::needed : Pacer::Urgency::routine;
}

// Opening a key deletes it if it has expired, as any command would.
class Expire final : public Operation {
 public:
  // `done` hears whether the round succeeded, and whether it was this that deleted the key.
  Expire(std::string_view key, Callback<bool, bool> done) : key_(key), done_(std::move(done)) {}

  Effect effect() const override { return Effect::frees; }
  std::size_t size() const override { return key_.size(); }

  void name_rows(std::vector<std::string>& names) const override {
    if (auto row = key_row_name(key_); !row.empty()) names.push_back(std::move(row));
  }

  std::string execute(PartitionView& partition) const override {
    const auto row = key_row_name(key_);
    const bool stored = (row.empty() ? partition.value() : partition.row(row, 0)).has_value();
    return !Keys(partition, 0).open(key_).exists() && stored ? "deleted" : "";
  }

  void finish(Outcome outcome, std::string result) override {
    done_(outcome == Outcome::done, outcome == Outcome::done && !result.empty());
  }

 private:
  std::string key_;
  Callback<bool, bool> done_;
};

// Deletes some of the pages that a deleted collection has left.
class ClearDebris final : public Operation {
 public:
  // `done` hears whether the round succeeded, and whether more is left.
  ClearDebris(std::string_view row, Callback<bool, bool> done)
      : row_(row), done_(std::move(done)) {}

  Effect effect() const override { return Effect::frees; }
  std::size_t size() const override { return row_.size(); }
  void name_rows(std::vector<std::string>& names) const override { names.push_back(row_); }

  std::string execute(PartitionView& partition) const override {
    return clear_debris(partition, row_) ? "more" : "";
  }

  void finish(Outcome outcome, std::string result) override {
    done_(outcome == Outcome::done, outcome == Outcome::done && !result.empty());
  }

 private:
  std::string row_;
  Callback<bool, bool> done_;
};

}  // namespace

Chores::Chores(Upkeep& upkeep, KeySpan span, std::vector<NodeId> replicas, Deadline deadline,
               Callback<Result> done)
    : upkeep_(upkeep),
      sync_(upkeep.sync),
      remaining_(std::move(span)),
      replicas_(std::move(replicas)),
      deadline_(deadline),
      done_(std::move(done)) {
  next_page();
}

void Chores::next_page() {
  if (remaining_.empty())
    return std::exchange(done_, nullptr)({confirmed_any_ || !asked_any_, highest_urgency_});
  page_began_ = sync_.context.runtime.now();
  inspect_page(sync_.context.store, remaining_,
               scope_.bind([this](InspectedPage page) { run_rounds(std::move(page)); }));
}

// Rounds come first, since a row's tombstone stays while its head carries the deletion.
void Chores::run_rounds(InspectedPage page) {
  remaining_.begin = std::move(page.end);
  std::vector<KeyedRecord> tombstones;
  std::vector<Inspected> for_rounds;
  for (auto& record : page.records) {
    upkeep_.counts.scanned_bytes += record.bytes;
    if (!deadline_.is_due(record.due)) continue;
    if (record.untidy || deadline_.has_expired(record.due)) {
      for_rounds.push_back(std::move(record));
    } else {
      tombstones.push_back({std::move(record.key), {record.version}});
    }
  }
  urgency_ = urgency_for(tombstones.size() + for_rounds.size(), page.records.size());
  highest_urgency_ = std::max(highest_urgency_, urgency_);

  const Join join(scope_.bind([this, tombstones = std::move(tombstones)](bool succeeded) mutable {
    if (!succeeded || tombstones.empty()) return end_page(succeeded);
    confirm(std::move(tombstones));
  }));
  for (const auto& record : for_rounds) {
    auto partition = PartitionKey::of_record(record.key).value();
    join.begin();
    if (!deadline_.has_expired(record.due)) {
      settle(sync_, std::move(partition), [join](bool settled) { join.end(settled); });
      continue;
    }
    if (is_debris_row(partition.row_name(record.key))) {
      clear(record.key, join);
      continue;
    }
    auto expire = std::make_unique<Expire>(
        record.key == partition.head_key() ? partition.name()
                                           : key_of_row(partition.row_name(record.key)),
        [join, &counts = upkeep_.counts](bool succeeded, bool deleted) {
          counts.expired_keys += deleted ? 1 : 0;
          join.end(succeeded);
        });
    sync_.shards.submit(std::move(partition), std::move(expire), page_began_);
  }
  join.end();
}

void Chores::clear(const std::string& debris_key, const Join& join) {
  const Instant began = sync_.context.runtime.now();
  auto partition = PartitionKey::of_record(debris_key).value();
  auto step = std::make_unique<ClearDebris>(
      partition.row_name(debris_key),
      scope_.bind([this, debris_key, join, began](bool succeeded, bool more) {
        if (!more) return join.end(succeeded);
        upkeep_.pacer.rest(began, Pacer::Urgency::needed,
                           scope_.bind([this, debris_key, join] { clear(debris_key, join); }));
      }));
  sync_.shards.submit(std::move(partition), std::move(step), began);
}

void Chores::confirm(std::vector<KeyedRecord> tombstones) {
  std::vector<std::string> keys;
  keys.reserve(tombstones.size());
  for (const auto& tombstone : tombstones) keys.push_back(tombstone.key);
  Fetch fetch{Fetch::Purpose::confirm, Selection::of(std::move(keys)),
              sync_.context.standing.fresh_ballot(), summary_of(tombstones)};
  sync_.exchange.call<Page>(replicas_, std::move(fetch), kPatience,
                            scope_.bind([this, tombstones = std::move(tombstones)](
                                            const std::vector<Page>& pages) mutable {
                              purge(std::move(tombstones), pages);
                            }));
}

void Chores::purge(std::vector<KeyedRecord> tombstones, const std::vector<Page>& pages) {
  Listings listings({tombstones.front().key, key_after(tombstones.back().key)});
  listings.add(std::move(tombstones));
  if (!listings.add(pages)) return end_page(false);
  asked_any_ = true;

  // Each answer came with its sender's ballot clock, so this is above all that they had promised.
  Purge purge{sync_.context.standing.fresh_ballot()};
  std::vector<Finding> missed;
  for (auto& finding : std::move(listings).line_up()) {
    if (finding.unanimous()) {
      purge.tombstones.push_back({std::move(finding.key), std::move(finding.record)});
    } else if (finding.versions.front() == finding.record.version) {
      finding.versions.erase(finding.versions.begin());
      missed.push_back(std::move(finding));
    }
  }
  const Join join(scope_.bind([this](bool succeeded) { end_page(succeeded); }));
  if (!purge.tombstones.empty()) {
    confirmed_any_ = true;
    join.begin();
    sync_.exchange.call<Done>(replicas_, std::move(purge), kPatience,
                              [join](const auto& done) { join.end(!done.empty()); });
  }
  // Nothing else would bring them to a replica whose disk is low, which needs them most.
  hint_laggards(sync_, replicas_, missed, true, kPatience, [join](bool) { join.end(); });
}

void Chores::end_page(bool succeeded) {
  if (!succeeded) return std::exchange(done_, nullptr)({false, highest_urgency_});
  upkeep_.pacer.rest(page_began_, urgency_, scope_.bind([this] { next_page(); }));
}

}  // namespace gyre
