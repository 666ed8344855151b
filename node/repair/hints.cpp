#include "node/repair/hints.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "storage/codec.hpp"

namespace gyre {
namespace {

// Stored under "h/", the boot number and a count. The value is the format version, then this.
struct Batch {
  NodeId node;
  Hint hint;
  GYRE_FIELDS(node, hint)
};

constexpr std::string_view kPrefix = "h/";
constexpr std::string_view kPastPrefix = "h0";

constexpr std::size_t kBatchBytes = std::size_t{32} << 10U;
constexpr std::size_t kBytesPerBatch = 128;
constexpr std::size_t kLoadPageBytes = std::size_t{256} << 10U;

std::size_t cost_of(const std::string& unsaved_key) {
  return unsaved_key.size() + sizeof(std::string);
}

std::optional<Batch> decode_batch(std::string_view bytes) {
  return bytes.starts_with(kDataFormat) ? codec::decode<Batch>(bytes.substr(1)) : std::nullopt;
}

}  // namespace

Hints::Hints(Upkeep& upkeep, std::size_t most_bytes)
    : upkeep_(upkeep), context_(upkeep.sync.context), most_bytes_(most_bytes) {}

void Hints::on_loss(const KeySpan& span) {
  must_load_ = must_load_ || span.overlaps({std::string(kPrefix), std::string(kPastPrefix)});
}

void Hints::begin_loading() {
  if (std::any_of(recipients_.begin(), recipients_.end(),
                  [](const auto& entry) { return entry.second.delivering; })) {
    return;
  }
  for (auto& [node, recipient] : recipients_) save(node, recipient);
  recipients_.clear();
  bytes_ = 0;
  must_load_ = false;
  loading_ = true;
  context_.store.when_all_synced([this] { load(std::string(kPrefix)); });
}

void Hints::load(std::string from) {
  context_.store.scan({std::move(from), std::string(kPastPrefix)}, kLoadPageBytes,
                      [this](ScanPage page) {
                        for (auto& [key, value] : page.entries) {
                          // One that does not decode goes to nobody, and so is erased.
                          const NodeId node = decode_batch(value).value_or(Batch()).node;
                          keep(recipients_[node], std::move(key), value.size());
                        }
                        loading_ = page.end != kPastPrefix;
                        if (loading_) load(std::move(page.end));
                      });
}

// A recipient takes no more than it leaves free, so a dead one does not starve the others.
void Hints::add(NodeId node, std::string record_key) {
  Recipient& recipient = recipients_[node];
  const auto cost = cost_of(record_key);
  if (bytes_ + recipient.bytes + 2 * cost > most_bytes_ || context_.store.room() != Room::ample) {
    ++upkeep_.counts.dropped_hints;
    return;
  }
  bytes_ += cost;
  recipient.bytes += cost;
  recipient.unsaved.push_back(std::move(record_key));
}

void Hints::tick() {
  const Topology* topology = context_.standing.topology.get();
  if (must_load_ && !loading_) begin_loading();
  if (loading_ || topology == nullptr) return;
  for (auto at = recipients_.begin(); at != recipients_.end();) {
    auto& [node, recipient] = *at;
    save(node, recipient);
    if (!recipient.delivering && topology->member(node) == nullptr) {
      while (!recipient.stored.empty()) erase_first(recipient);
    }
    if (recipient.stored.empty()) {
      at = recipients_.erase(at);
      continue;
    }
    if (!recipient.delivering && context_.runtime.now() >= recipient.retry_at) deliver(node);
    ++at;
  }
}

// In key order, so that rows come before their head.
void Hints::save(NodeId node, Recipient& recipient) {
  auto keys = std::exchange(recipient.unsaved, {});
  for (const auto& key : keys) {
    bytes_ -= cost_of(key);
    recipient.bytes -= cost_of(key);
  }
  std::sort(keys.begin(), keys.end());
  keys.erase(std::unique(keys.begin(), keys.end()), keys.end());
  upkeep_.counts.hinted_records += keys.size();
  for (auto next = keys.begin(); next != keys.end();) {
    Batch batch{node};
    for (std::size_t bytes = 0; next != keys.end() && bytes < kBatchBytes; ++next) {
      bytes += next->size();
      batch.hint.keys.push_back(std::move(*next));
    }
    std::string value{kDataFormat};
    codec::append(value, batch);
    auto key = fmt::format("{}{:08x}{:016x}", kPrefix, context_.standing.boot, ++saved_);
    context_.store.put(key, value);
    keep(recipient, std::move(key), value.size());
  }
}

void Hints::keep(Recipient& recipient, std::string key, std::size_t value_bytes) {
  const auto bytes = value_bytes + kBytesPerBatch;
  bytes_ += bytes;
  recipient.bytes += bytes;
  recipient.stored.push_back({std::move(key), bytes});
}

void Hints::deliver(NodeId node) {
  Recipient& recipient = recipients_.at(node);
  recipient.delivering = !must_load_ && !recipient.stored.empty() && upkeep_.is_up(node) &&
                         !context_.messenger.is_late(node);
  if (!recipient.delivering) return;
  auto send = [this, node](const Lookup& found) {
    auto batch = decode_batch(found.values.front().value_or(""));
    if (!batch) return end_delivery(node, true);
    upkeep_.sync.exchange.call<Done>(
        {node}, std::move(batch->hint), recipients_.at(node).patience,
        [this, node](const auto& replies) { end_delivery(node, !replies.empty()); });
  };
  context_.store.when_all_synced([this, key = recipient.stored.front().key, send] {
    context_.store.read({.keys = {key}}, send);
  });
}

void Hints::end_delivery(NodeId node, bool succeeded) {
  Recipient& recipient = recipients_.at(node);
  if (succeeded) {
    upkeep_.last_hint_traffic = context_.runtime.now();
    recipient.patience = std::max(recipient.patience * 7 / 8, kLeastPatience);
    erase_first(recipient);
    return deliver(node);
  }
  // Its records may lack a majority while the others' do not.
  recipient.stored.push_back(std::move(recipient.stored.front()));
  recipient.stored.pop_front();
  recipient.delivering = false;
  recipient.retry_at = context_.runtime.now() + recipient.patience / 8;
  recipient.patience = std::min(2 * recipient.patience, kMostPatience);
}

void Hints::erase_first(Recipient& recipient) {
  context_.store.erase(recipient.stored.front().key);
  bytes_ -= recipient.stored.front().bytes;
  recipient.bytes -= recipient.stored.front().bytes;
  recipient.stored.pop_front();
}

}  // namespace gyre
