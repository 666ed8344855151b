#include "node/handoff/filler.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

namespace gyre {
namespace {

using Seconds = std::chrono::duration<double>;

constexpr std::size_t kWorkers = 8;

// Wide stretches are cut into about so many pieces in all, so that every worker is busy to the end.
constexpr double kPieces = 128;

// A crash loses the pages under way, so together they are kept to a small part of the whole.
constexpr double kLeastPages = 256;
constexpr std::uint32_t kLeastPageBytes = 1024;

// On a slow network, large pages would take longer than a pull waits for them.
constexpr std::uint32_t kFirstPageBytes = std::uint32_t{64} << 10U;
constexpr Duration kPromptPage = 150ms;

// A key may be long. Resuming from a prefix of it only goes over old ground.
constexpr std::size_t kMostPositionBytes = 512;

// By how much the estimate of all the data may be too high, before progress is held back for it.
constexpr double kSizeError = 1.2;

constexpr Seconds kRateMemory = 2s;
constexpr Duration kStalledAfter = 2s;

}  // namespace

Filler::Filler(Sync& sync, Throttle& throttle, Task done)
    : sync_(sync),
      runtime_(sync.context.runtime),
      throttle_(throttle),
      done_(std::move(done)),
      prompt_page_bytes_(kFirstPageBytes) {
  const Standing& standing = sync_.context.standing;
  sizer_.emplace(
      sync_, stretches_to_sync(*standing.topology, standing.number),
      [this, epoch = standing.stage()](std::vector<Piece> stretches) {
        load_checkpoint(
            sync_.context.store, epoch,
            scope_.bind([this, stretches = std::move(stretches)](const Checkpoint& checkpoint) {
              sizer_.reset();
              plan(stretches, checkpoint);
              hire();
            }));
      });
}

// The pieces that were begun stay whole, so all of them get a worker at once.
void Filler::plan(const std::vector<Piece>& stretches, const Checkpoint& checkpoint) {
  received_bytes_ = checkpoint.received_bytes;
  record_bytes_ = checkpoint.record_bytes;
  for (const auto& stretch : stretches) total_bytes_ += stretch.bytes();
  const double piece_bytes = std::max<double>(total_bytes_ / kPieces, kLeastPageBytes);
  for (const auto& stretch : stretches) {
    const auto add = [&](KeySpan span) {
      if (!span.empty())
        waiting_.push_back({std::move(span), stretch.sources, stretch.keyspace_bytes});
    };
    for (const auto& begun : checkpoint.begun) add(intersection(stretch.span, begun));
    const KeySpan rest = intersection(stretch.span, {checkpoint.untouched, stretch.span.end});
    const double parts = stretch.keyspace_bytes * fraction_of(rest) / piece_bytes;
    for (auto& span : split(rest, static_cast<std::size_t>(parts) + 1)) add(std::move(span));
  }
}

void Filler::hire() {
  if (workers_.empty() && waiting_.empty()) return std::exchange(done_, nullptr)();
  for (; workers_.size() < kWorkers && !waiting_.empty(); waiting_.pop_front()) {
    const auto worker = workers_.emplace(workers_.end(), sync_, std::move(waiting_.front()));
    worker->pull.watch_writes([this, worker](const std::string& end) {
      worker->left.span.begin = end;
      received_bytes_ += worker->pull.last_attempt().received_bytes;
      record_bytes_ += worker->pull.last_attempt().record_bytes;
      save_checkpoint();
    });
    pull_page(worker);
  }
}

// What a page will cost is known only afterwards. Until then the last one's size is held back.
void Filler::pull_page(Workers::iterator worker) {
  throttle_.when_free(scope_.bind([this, worker] {
    const std::uint32_t bytes = page_bytes();
    const std::size_t deposit = last_page_bytes_ > 0 ? last_page_bytes_ : bytes;
    throttle_.charge(deposit);
    worker->pull.set_least_patience(4 * slowest_page_);
    worker->pull.pull_page(
        [this, worker, deposit, asked = runtime_.now()](const KeySpan& synced) {
          throttle_.settle(deposit, worker->pull.last_attempt().received_bytes);
          on_page(worker, synced, runtime_.now() - asked);
        },
        bytes);
  }));
}

void Filler::on_page(Workers::iterator worker, const KeySpan& synced, Duration took) {
  const Pull::Attempt attempt = worker->pull.last_attempt();
  if (synced.empty()) {
    if (attempt.stall != Stall::none) last_failure_ = attempt;
    if (attempt.stall == Stall::no_answer && took > kPromptPage) {
      prompt_page_bytes_ = std::max(prompt_page_bytes_ / 2, kLeastPageBytes);
    }
    return pull_page(worker);
  }
  prompt_page_bytes_ = took > kPromptPage
                           ? std::max(prompt_page_bytes_ - prompt_page_bytes_ / 8, kFirstPageBytes)
                           : std::min(prompt_page_bytes_ + prompt_page_bytes_ / 8, kMostPageBytes);
  slowest_page_ = std::max(took, slowest_page_ - slowest_page_ / 16);
  recent_bytes_ = recent_bytes() + static_cast<double>(attempt.received_bytes);
  last_progress_ = runtime_.now();
  last_failure_ = {};
  if (!worker->pull.finished()) {
    last_page_bytes_ = attempt.received_bytes;
    return pull_page(worker);
  }
  workers_.erase(worker);
  runtime_.log(Severity::debug, fmt::format("synced a piece of a range; {} are left",
                                            workers_.size() + waiting_.size()));
  hire();
}

std::uint32_t Filler::page_bytes() const {
  const double whole = std::max(total_bytes_, static_cast<double>(received_bytes_));
  return static_cast<std::uint32_t>(
      std::min<double>(std::max<double>(whole / kLeastPages, kLeastPageBytes),
                       std::min(throttle_.page_bytes(), prompt_page_bytes_)));
}

void Filler::save_checkpoint() {
  Checkpoint checkpoint{
      .epoch = sync_.context.standing.stage(),
      .untouched = waiting_.empty() ? span_of_all_data().end : waiting_.front().span.begin,
      .received_bytes = received_bytes_,
      .record_bytes = record_bytes_};
  for (const auto& worker : workers_) {
    const KeySpan& left = worker.left.span;
    if (!left.empty())
      checkpoint.begun.push_back({left.begin.substr(0, kMostPositionBytes), left.end});
  }
  save(sync_.context.store, checkpoint);
}

double Filler::recent_bytes() const {
  return recent_bytes_ * std::exp(-(runtime_.now() - last_progress_) / kRateMemory);
}

Transfer Filler::progress() const {
  const Instant now = runtime_.now();
  Transfer transfer{.epoch = sync_.context.standing.stage(), .received_bytes = received_bytes_};
  if (total_bytes_ > 0) {
    double left = 0;
    for (const auto& worker : workers_) left += worker.left.bytes();
    for (const auto& piece : waiting_) left += piece.bytes();
    // Where a few hash tags hold most of the data, the ranges that are done say little.
    const double done =
        std::min(total_bytes_ - left, kSizeError * static_cast<double>(record_bytes_));
    // The last step is saving the mark.
    transfer.permille =
        static_cast<std::uint32_t>(std::clamp(1000 * done / total_bytes_, 0.0, 999.0));
  }
  const Seconds remembered = kRateMemory * -std::expm1(-(now - began_ + 1ms) / kRateMemory);
  transfer.bytes_per_second = static_cast<std::uint64_t>(recent_bytes() / remembered.count());
  transfer.backing_off = throttle_.backing_off();
  if (now - last_progress_ >= kStalledAfter) {
    transfer.stall = sizer_ ? Stall::no_answer : last_failure_.stall;
    transfer.stalled_on = sizer_ ? sizer_->awaited() : last_failure_.stalled_on;
    if (sync_.context.store.lagging()) {
      transfer.stall = Stall::disk_behind;
      transfer.stalled_on = sync_.context.standing.id;
    }
  }
  return transfer;
}

}  // namespace gyre
