#include "node/shards/shards.hpp"

#include <algorithm>

#include "node/runtime/join.hpp"
#include "node/shards/outpost.hpp"

namespace gyre {
namespace {

constexpr Duration kBriefingInterval = 100ms;

}  // namespace

Shards::Shards(const Context& context, std::span<Worker* const> workers, std::size_t cache_bytes,
               const Notes& notes, ShardHost& host, Backend& backend)
    : context_(context),
      store_(context.runtime, context.store),
      pledges_{.fence = {notes.ring.epoch, notes.ceiling.counter},
               .purge_floor = notes.purge_floor.ballot} {
  const ShardSettings settings{cache_bytes / context.standing.shards, notes.ceiling.counter};
  if (workers.empty()) own_.emplace(context, store_, pledges_, settings, host);
  const Outpost::Base base{context, store_, pledges_, host, backend};
  for (unsigned index = 0; index < workers.size(); ++index) {
    outposts_.push_back(std::make_unique<Outpost>(base, *workers[index], index, settings));
  }
  for (const auto& outpost : outposts_) outpost->link(outposts_);
}

Shards::~Shards() = default;

void Shards::start() {
  if (!own_) repeat(context_.runtime, kBriefingInterval, [this] { return brief(), true; });
}

void Shards::brief() {
  Strain worst;
  for (const auto& outpost : outposts_) {
    outpost->brief(moving_);
    worst = std::max(worst, outpost->report().strain);
  }
  context_.standing.set_strain(worst, context_.runtime.now() + 2 * kBriefingInterval);
}

Backend& Shards::backend_of(std::size_t worker) {
  return *outposts_.at(worker);
}

bool Shards::try_deliver(const Envelope& envelope, std::string_view messages) {
  if (!envelope.to_shard || envelope.to_shard->of != outposts_.size()) return false;
  outposts_[envelope.to_shard->index]->deliver({envelope.from, envelope.from_address},
                                               envelope.shards, messages);
  return true;
}

void Shards::receive(const Peer& from, unsigned its_shards, Message& message) {
  if (own_) return own_->receive(from.id, message);
  // The sender has yet to learn how many shards there are.
  std::string encoded;
  append_message(encoded, message);
  const unsigned owner = shard_of(message, context_.standing.shards).value();
  outposts_[owner]->deliver(from, its_shards, encoded);
}

std::vector<Shard*> Shards::hold_all() {
  if (own_) return {&*own_};
  std::vector<Shard*> shards;
  shards.reserve(outposts_.size());
  for (const auto& outpost : outposts_) outpost->prepare_to_hold();
  for (const auto& outpost : outposts_) shards.push_back(&outpost->hold());
  return shards;
}

Outpost& Shards::outpost_of(const PartitionKey& partition) {
  return *outposts_[shard_of(partition.token(), context_.standing.shards)];
}

Shard& Shards::of(const PartitionKey& partition) {
  return own_ ? *own_ : outpost_of(partition).hold();
}

void Shards::share_standing() {
  hold_all();
  for (const auto& outpost : outposts_) outpost->adopt_standing();
}

void Shards::observe_promises() {
  hold_all();
  for (const auto& outpost : outposts_) outpost->match_clocks();
}

void Shards::set_moving(bool moving) {
  moving_ = moving;
  if (own_) own_->gauge.set_moving(moving);
}

void Shards::submit(PartitionKey partition, std::unique_ptr<Operation> operation,
                    Instant submitted) {
  if (own_) return own_->coordinator.submit(std::move(partition), std::move(operation), submitted);
  Outpost& outpost = outpost_of(partition);
  outpost.submit_for_node(std::move(partition), std::move(operation), submitted);
}

void Shards::take_stock(const KeySpan& span, std::size_t budget, Callback<Stock> run) {
  const Join join([this, span, budget, run = std::move(run)](bool) mutable {
    scan_stock(span, budget, std::move(run));
  });
  for (Shard* shard : hold_all()) {
    join.begin();
    shard->partitions.when_cold_writes_synced(span, [join] { join.end(); });
  }
  join.end();
}

void Shards::scan_stock(const KeySpan& span, std::size_t budget, Callback<Stock> run) {
  std::vector<Store::Sequence> marks;
  for (const Shard* shard : hold_all()) marks.push_back(shard->partitions.mark());
  context_.store.scan(span, budget,
                      [this, begin = span.begin, marks = std::move(marks),
                       run = std::move(run)](ScanPage page) mutable {
                        const auto shards = hold_all();
                        bool current = true;
                        for (std::size_t i = 0; i < shards.size(); ++i) {
                          shards[i]->partitions.open_cold_span(whole_tokens({begin, page.end}));
                          current = current && shards[i]->partitions.evicted_none_since(marks[i]);
                        }
                        run({std::move(page), current});
                        for (Shard* shard : shards) shard->partitions.open_cold_span({});
                      });
}

void Shards::uncache(const SpanSet& spans) {
  for (Shard* shard : hold_all()) shard->partitions.uncache(spans);
}

void Shards::doubt(const KeySpan& span) {
  hold_all();
  pledges_.doubts.add(span);
}

void Shards::trust(const KeySpan& span) {
  if (!pledges_.doubts.overlaps(span)) return;
  hold_all();
  pledges_.doubts.remove(span);
}

void Shards::raise_fence(const Ballot& ballot) {
  if (ballot <= pledges_.fence) return remember(ballot);
  for (Shard* shard : hold_all()) shard->replica.remember(ballot);
  pledges_.fence = ballot;
}

void Shards::raise_purge_floor(const Ballot& ballot) {
  if (ballot <= pledges_.purge_floor) return;
  hold_all();
  pledges_.purge_floor = ballot;
  save(context_.store, PurgeFloor{ballot});
}

void Shards::promise_for_purge(Partitions::Partition& partition, const Ballot& ballot) {
  last_purge_ = std::max(last_purge_, ballot);
  of(partition.key()).replica.remember(ballot);
  partition.raise_promise(ballot);
}

// There is one ceiling for the node, so any shard can raise it.
void Shards::remember(const Ballot& ballot) {
  context_.standing.observe(ballot.counter);
  (own_ ? *own_ : outposts_.front()->hold()).replica.remember(ballot);
}

bool Shards::congested() {
  return std::ranges::any_of(hold_all(),
                             [](Shard* shard) { return shard->partitions.congested(); });
}

std::uint64_t Shards::requests() const {
  std::uint64_t sum = own_ ? own_->replica.requests() : 0;
  for (const auto& outpost : outposts_) sum += outpost->report().requests;
  return sum;
}

std::size_t Shards::cache_bytes() const {
  std::size_t sum = own_ ? own_->partitions.bytes() : 0;
  for (const auto& outpost : outposts_) sum += outpost->report().cache_bytes;
  return sum;
}

}  // namespace gyre
