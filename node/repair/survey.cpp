#include "node/repair/survey.hpp"

#include <utility>

#include "node/sync/records.hpp"
#include "storage/first_key.hpp"

namespace gyre {
namespace {

// A write costs the next audit a scan of its leaf. Larger stores have larger ones, to bound memory.
constexpr std::uint64_t kLeastLeafBytes = std::uint64_t{512} << 10U;
constexpr std::uint64_t kMostFullLeaves = 16'384;

constexpr std::size_t kMostSurveys = 64;

}  // namespace

struct Survey::Answer {
  Caller caller;
  Epoch epoch = 0;
  std::vector<KeySpan> parts;
  Request request;
  Summaries summaries;
};

Survey::Survey(Upkeep& upkeep) : upkeep_(upkeep), context_(upkeep.sync.context) {
  upkeep.sync.shards.watch_writes(
      [this](const PartitionKey& partition, std::string_view key, std::size_t bytes) {
        used_.insert(partition.keyspace());
        written_bytes_ += key.size() + kRecordHeaderBytes + bytes;
        note_write(key);
        // Whether a head is a tombstone depends on its rows.
        if (key != partition.head_key()) note_write(partition.head_key());
      });
  fit_leaves_to(0);
  probe_keyspaces(span_of_all_data().begin);
}

void Survey::probe_keyspaces(std::string from) {
  find_first_key(context_.store, {std::move(from), span_of_all_data().end},
                 [this](const auto& key) {
                   probed_ = !key;
                   if (!key) return;
                   const auto partition = PartitionKey::of_record(*key);
                   if (!partition) return context_.store.fail("a stored record's key is damaged");
                   used_.insert(partition->keyspace());
                   probe_keyspaces(span_of(partition->keyspace()).end);
                 });
}

void Survey::note_write(std::string_view key) {
  leaves_.drop(key);
  for (auto& job : jobs_) {
    job.touched = job.touched || job.request.span.contains(key);
    if (job.reached <= key && key < job.untouched_until) job.untouched_until = key;
  }
}

// A leaf across the edge of a zone could never be taken whole.
void Survey::on_ring_adopted(bool same_replicas) {
  for (const auto& zone : upkeep_.sync.zones.all()) {
    for (const auto& edge : {zone.span.begin, zone.span.end}) {
      const auto* leaf = leaves_.find(edge);
      if (leaf != nullptr && leaf->first != edge) leaves_.drop(edge);
    }
  }
  if (!same_replicas) leaves_.mark_uncompared(span_of_all_data());
  spoil_jobs();
}

void Survey::on_loss(const KeySpan& span) {
  leaves_.drop(span);
  spoil_jobs();
}

void Survey::spoil_jobs() {
  for (auto& job : jobs_) job.spoiled = true;
}

void Survey::tally(Request request, Callback<const KeySpan&, const Tally&> done) {
  std::string begin = request.span.begin;
  advance(jobs_.insert(jobs_.end(), {std::move(request), std::move(done), std::move(begin)}));
}

void Survey::advance(Jobs::iterator job) {
  const Request& request = job->request;
  while (job->reached < request.span.end && job->tally.bytes < request.most_bytes) {
    auto* found = leaves_.find(job->reached);
    if (found == nullptr) return scan(job, leaves_.end_of_gap({job->reached, request.span.end}));
    auto& [begin, leaf] = *found;
    if (leaf.scanned < request.scanned_since) {
      leaves_.drop(job->reached);
    } else if (begin != job->reached || leaf.end > request.span.end) {
      return scan(job, std::min(leaf.end, request.span.end));
    } else {
      job->tally.add(leaf.tally);
      job->reached = leaf.end;
    }
  }
  Job finished = std::move(*job);
  jobs_.erase(job);
  const KeySpan covered{finished.request.span.begin, finished.reached};
  if (!finished.spoiled) {
    const auto& pledge = finished.request.pledge;
    if (pledge && !finished.touched && pledge->summary == finished.tally.summary) {
      leaves_.mark_compared(covered, pledge->among);
    }
    coalesce(covered);
  }
  finished.done(covered, finished.tally);
}

void Survey::scan(Jobs::iterator job, std::string end) {
  job->untouched_until = end;
  auto take = [this, job, began = context_.runtime.now()](InspectedPage page) {
    Leaf leaf{page.end, {}, began};
    for (const auto& record : page.records) {
      leaf.tally.add({{digest_of(record.key, record.version), 1}, record.bytes, record.due});
    }
    upkeep_.counts.scanned_bytes += leaf.tally.bytes;
    job->tally.add(leaf.tally);
    if (!job->spoiled && page.end <= job->untouched_until)
      leaves_.add(job->reached, std::move(leaf));
    job->reached = std::move(page.end);
    advance(job);
  };
  context_.store.when_all_synced([this, span = KeySpan{job->reached, std::move(end)}, take] {
    inspect_page(context_.store, span, take);
  });
}

void Survey::fit_leaves_to(std::uint64_t stored_bytes) {
  leaf_bytes_ = std::max(kLeastLeafBytes, stored_bytes / kMostFullLeaves);
}

void Survey::receive(const Caller& caller, const Summarize& summarize) {
  Sync& sync = upkeep_.sync;
  if (jobs_.size() >= kMostSurveys || sync.zones.holding(summarize.span) == nullptr ||
      sync.shards.doubts().overlaps(summarize.span)) {
    return sync.exchange.answer(caller, Declined{});
  }
  add_next_part(std::make_shared<Answer>(Answer{
      caller,
      context_.standing.epoch(),
      split(summarize.span, summarize.parts),
      {.scanned_since = context_.runtime.now() - std::chrono::milliseconds(summarize.max_age_ms),
       .pledge = caller.node != context_.standing.id ? summarize.pledge : std::nullopt}}));
}

void Survey::add_next_part(const std::shared_ptr<Answer>& answer) {
  const auto index = answer->summaries.parts.size();
  if (index == answer->parts.size() || answer->epoch != context_.standing.epoch()) {
    return upkeep_.sync.exchange.answer(answer->caller, std::move(answer->summaries));
  }
  answer->request.span = answer->parts[index];
  tally(answer->request, [this, answer](const KeySpan&, const Tally& found) {
    answer->summaries.parts.push_back(found.summary);
    add_next_part(answer);
  });
}

}  // namespace gyre
