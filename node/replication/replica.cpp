#include "node/replication/replica.hpp"

#include <algorithm>
#include <utility>

#include "node/replication/head.hpp"

namespace gyre {
namespace {

// How far the stored ceiling runs ahead of the promises. More saves fsyncs; after a restart, every
// node's ballot clock jumps by up to this much.
constexpr std::uint64_t kCeilingLead = Duration(10s).count();

// How long a rival waits for the running round's Accept. Only a lost message or a dead coordinator
// makes it wait that long.
constexpr Duration kTurn = 25ms;

// Longer for large values, at 50 MB/s, or small rivals would outbid them every time.
Duration turn_for(std::uint64_t bytes) {
  return kTurn + Duration(std::min<std::uint64_t>(bytes, kMaxFrameBytes) / 50);
}

// A value reaches the journal in a head, and again as a row.
constexpr std::uint64_t kCopies = 2;

// The disk's reserve covers heads up to this size.
constexpr std::uint64_t kSmallHeadBytes = std::uint64_t{64} << 10U;

// A round books disk space if it takes at least one part in so many of what is left.
constexpr std::uint64_t kMostBookings = 1024;
constexpr Duration kBookingTime = 2s;

// Requests are handled this many at a time, so that their partitions can be prefetched.
constexpr std::size_t kInboxSize = 16;

// A witness withholds a head of this age. The replica that is asked in full may lack a younger one.
constexpr std::uint64_t kSettledCounters = Duration(100ms).count();

constexpr std::size_t kHeavyHeadBytes = std::size_t{16} << 10U;

constexpr std::size_t kMostHeldReplies = 200'000;

// On a busy partition the next Prepare comes before the Commit. If each Accept then wiped the
// marks, no coordinator would ever see them, and the head would grow without end.
void keep_applied_marks(const RecordView& old_record, Record& new_record) {
  const auto old_head = decode_head(old_record);
  auto new_head = decode_head(new_record);
  if (!old_head || !new_head) return;
  for (auto& change : new_head->changes) {
    const RowChange* known = old_head->change(change.name);
    if (known != nullptr && known->applied && known->row.version == change.row.version) {
      change.mark_applied();
    }
  }
  new_record.body = encode_head(*new_head, new_record.version);
}

// A coordinator may prepare again, until its Accept has come.
bool continues_turn(const Partitions::Partition& partition, const Ballot& ballot) {
  const Ballot promise = partition.promise();
  return ballot == promise || (ballot.node == promise.node && !partition.is_known_to_hold(promise));
}

}  // namespace

Replica::Replica(const ThreadContext& context, ShardStore& store, Partitions& partitions,
                 const Pledges& pledges, std::uint64_t ceiling)
    : context_(context),
      store_(store),
      partitions_(partitions),
      pledges_(pledges),
      synced_ceiling_(ceiling),
      written_ceiling_(ceiling) {}

void Replica::receive(NodeId from, ReplicaRequest& request) {
  ++requests_;
  inbox_.emplace_back(from, std::move(request));
  if (inbox_.size() == kInboxSize) return handle_inbox();
  if (std::exchange(inbox_deferred_, true)) return;
  context_.runtime.defer([this] {
    inbox_deferred_ = false;
    handle_inbox();
  });
}

void Replica::handle_inbox() {
  boost::container::small_vector<std::string_view, kInboxSize> keys;
  for (const auto& entry : inbox_) keys.emplace_back(partition_in(entry.second).head_key());
  partitions_.prefetch({keys.data(), keys.size()});
  for (auto& entry : inbox_) {
    std::visit([&](auto& held) { handle(entry.first, held); }, entry.second);
  }
  inbox_.clear();
}

// Epochs are checked inside the visit, since a newer one may be adopted while it waits.

void Replica::handle(NodeId from, Read& read) {
  if (turn_away_if_congested(from, read.id)) return;
  const auto row_count = read.rows.size();
  partitions_.visit(
      read.partition,
      {.head = true, .rows = std::move(read.rows), .row_bodies = read.wants.row_bodies()},
      [this, from, id = read.id, epoch = read.epoch, wants = read.wants, row_count](
          Partition& partition, auto rows) {
        auto cause = objection(partition.key(), epoch);
        if (!cause && rows.size() < row_count) cause = Refusal::Cause::too_large;
        if (cause) return refuse(from, id, *cause, partition.promise());
        reply_when_synced(from, partition.last_write(),
                          look_for(from, id, wants, partition, std::move(rows)));
      });
}

void Replica::handle(NodeId from, Prepare& prepare) {
  // Turning a write away now leaves it certainly not applied, which refusing its Accept would not.
  if (lacks_room(prepare.grows)) return refuse(from, prepare.id, Refusal::Cause::disk_full, {});
  if (store_.behind()) return refuse(from, prepare.id, Refusal::Cause::busy, {});
  if (turn_away_if_congested(from, prepare.id)) return;
  if (prepare.grows && !book_room(prepare.ballot, prepare.bytes)) {
    return refuse(from, prepare.id, Refusal::Cause::disk_full, {});
  }
  Partitions::Need need{
      .head = true, .rows = prepare.rows, .row_bodies = prepare.wants.row_bodies()};
  partitions_.visit(
      prepare.partition, std::move(need),
      [this, from, id = prepare.id, ballot = prepare.ballot, bytes = prepare.bytes,
       grows = prepare.grows, wants = prepare.wants,
       names = std::move(prepare.rows)](Partition& partition, auto rows) mutable {
        auto cause = objection(partition, ballot);
        if (!cause && rows.size() < names.size()) cause = Refusal::Cause::too_large;
        if (cause) {
          end_booking(ballot);
          return refuse(from, id, *cause, partition.promise());
        }
        const Instant now = context_.runtime.lately();
        if (partition.held_until() > now && !continues_turn(partition, ballot)) {
          return wait_for_turn(
              partition,
              {from, {id, partition.key(), ballot, std::move(names), bytes, grows, wants}});
        }
        partition.raise_promise(ballot);
        // A Prepare that waited for its turn may have been overtaken by its own Accept.
        if (!partition.is_known_to_hold(ballot)) partition.hold_until(now + turn_for(bytes));
        reply_when_synced(from, std::max(partition.last_write(), raise_ceiling_over(ballot)),
                          look_for(from, id, wants, partition, std::move(rows)));
      });
}

// The promise is never below the head's version, so the old head is rarely needed.
void Replica::handle(NodeId from, Accept& accept) {
  if (turn_away_if_congested(from, accept.id)) return;
  if (!has_room_for(accept)) return refuse(from, accept.id, Refusal::Cause::disk_full, {});
  partitions_.visit(
      accept.partition, {.head = accept.carries_on},
      [this, from, id = accept.id, carries_on = accept.carries_on, grows = accept.grows,
       haste = accept.at_leisure ? Haste::leisurely : Haste::prompt,
       head = Record{accept.ballot, std::move(accept.head)}](Partition& partition,
                                                             const auto&) mutable {
        if (const auto cause = objection(partition, head.version)) {
          return refuse(from, id, *cause, partition.promise());
        }
        // Having let the round begin, it sees it through if it can.
        if (lacks_room(grows && partition.promise() != head.version)) {
          return refuse(from, id, Refusal::Cause::disk_full, {});
        }
        if (!partition.is_known_to_hold(head.version)) {
          store_.allow_split();
          if (carries_on) keep_applied_marks(partition.head(), head);
          raise_ceiling_over(head.version);
          partitions_.write_head(partition, head, haste);
          watchers_.notify(partition.key());
        }
        reply_when_synced(from, partition.last_write(), Accepted{id}, haste);
        // A rival that went before the Commit would have to carry all these rows once more.
        if (head.size() < kHeavyHeadBytes || carries_no_changes(view_of(head))) {
          return pass_turn(partition);
        }
        partition.hold_until(context_.runtime.lately() + turn_for(head.size()));
      });
}

void Replica::handle(NodeId /*from*/, Commit& commit) {
  if (congested() || lacks_room(false)) return;
  Partitions::Need need{.head = true, .rows = commit.rows, .row_bodies = false};
  partitions_.visit(commit.partition, std::move(need),
                    [this, chosen = commit.ballot, names = std::move(commit.rows)](
                        Partition& partition, const auto& rows) {
                      if (partition.head().version < chosen || !serves(partition.key())) return;
                      apply_changes(partition, chosen, names, rows);
                      if (partition.promise() == chosen) pass_turn(partition);
                    });
}

// Any head at or above a chosen ballot descends from it, so its changes up to that ballot are
// chosen too.
void Replica::apply_changes(Partition& partition, const Ballot& chosen,
                            const std::vector<std::string>& names, const Partitions::Rows& rows) {
  const Ballot version = partition.head().version;
  auto head = decode_head(partition.head());
  if (!head) return;
  store_.allow_split();
  bool any = false;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    RowChange* change = head->change(names[i]);
    if (change == nullptr || change->applied || change->row.version > chosen) continue;
    if (change->row.version > rows[i].version) {
      partitions_.write_row(partition, names[i], change->row);
    }
    change->mark_applied();
    any = true;
  }
  if (any) partitions_.write_head(partition, {version, encode_head(*head, version)});
}

void Replica::handle(NodeId /*from*/, Release& release) {
  end_booking(release.ballot);
  if (congested()) return;
  partitions_.visit(
      release.partition, {}, [this, ballot = release.ballot](Partition& partition, const auto&) {
        if (partition.promise() == ballot) return pass_turn(partition);
        const auto found = waiting_.find(std::string(partition.key().head_key()));
        if (found == waiting_.end()) return;
        std::erase_if(found->second, [&](const Waiting& w) { return w.prepare.ballot == ballot; });
        if (found->second.empty()) waiting_.erase(found);
      });
}

void Replica::install_chosen(Partition& partition, const Record& head) {
  raise_ceiling_over(head.version);
  partitions_.write_head(partition, head);
}

Snapshot Replica::look_for(NodeId asker, RequestId id, Wants wants, const Partition& partition,
                           Partitions::Rows rows) {
  if (wants.news) watchers_.add(partition.key(), asker, id);
  RecordView head = partition.head();
  const bool settled = head.version.counter + kSettledCounters < context_.standing.counter();
  if (wants.further_rows || (wants.witness && settled && carries_no_changes(head))) head.body = "";
  Snapshot snapshot{id, copy_of(head), std::move(rows)};
  if (!snapshot.head.body) snapshot.purge_floor = pledges_.purge_floor;
  return snapshot;
}

bool Replica::lacks_room(bool grows) const {
  return store_.room() >= (grows ? Room::low : Room::none);
}

bool Replica::book_room(const Ballot& ballot, std::uint64_t bytes) {
  end_booking(ballot);  // A Prepare that waited for its turn comes here again.
  const std::uint64_t room = unbooked_room();
  if (bytes > room) return false;
  if (bytes > room / kMostBookings && bookings_.size() < kMostBookings) {
    bookings_.push_back({ballot, bytes, context_.runtime.now() + kBookingTime + turn_for(bytes)});
  }
  return true;
}

// Returns the bytes that were booked.
std::uint64_t Replica::end_booking(const Ballot& ballot) {
  const auto found = std::ranges::find(bookings_, ballot, &Booking::ballot);
  if (found == bookings_.end()) return 0;
  const std::uint64_t bytes = found->bytes;
  bookings_.erase(found);
  return bytes;
}

// In bytes of values.
std::uint64_t Replica::unbooked_room() {
  std::erase_if(bookings_, [&](const Booking& b) { return b.until <= context_.runtime.now(); });
  std::uint64_t room = store_.headroom().growth / kCopies;
  for (const auto& booking : bookings_) room -= std::min(room, booking.bytes);
  return room;
}

// A head may be larger than its Prepare said, or come though that was refused.
bool Replica::has_room_for(const Accept& accept) {
  const std::uint64_t bytes = accept.head.size();
  if (bytes <= end_booking(accept.ballot) + kSmallHeadBytes) return true;
  return bytes <= (accept.grows ? unbooked_room() : store_.headroom().rewrite);
}

bool Replica::congested() const {
  return held_count_ > kMostHeldReplies || partitions_.congested();
}

bool Replica::turn_away_if_congested(NodeId from, RequestId id) {
  if (!congested()) return false;
  refuse(from, id, Refusal::Cause::busy, {});
  return true;
}

std::optional<Refusal::Cause> Replica::objection(const PartitionKey& key, Epoch epoch) const {
  const Standing& standing = context_.standing;
  if (!standing.topology || epoch != standing.epoch()) return Refusal::Cause::other_epoch;
  const Keyspace* keyspace = standing.topology->keyspace(key.keyspace());
  if (keyspace == nullptr) return Refusal::Cause::other_epoch;
  const Route& route = standing.topology->route(*keyspace, key.token());
  if (pledges_.doubts.contains(key.head_key())) return Refusal::Cause::mending;
  if (contains(route.current, standing.number)) return std::nullopt;
  if (!contains(route.next, standing.number)) return Refusal::Cause::other_epoch;
  if (!standing.gains_wiped) return Refusal::Cause::busy;
  return std::nullopt;
}

std::optional<Refusal::Cause> Replica::objection(const Partition& partition,
                                                 const Ballot& ballot) const {
  if (const auto cause = objection(partition.key(), ballot.epoch)) return cause;
  if (ballot < partition.promise() || ballot < pledges_.fence) return Refusal::Cause::outbid;
  return std::nullopt;
}

void Replica::refuse(NodeId to, RequestId id, Refusal::Cause cause, const Ballot& promised) {
  context_.messenger.send(to, ReplicaReply(Refusal{id, cause, promised}));
}

void Replica::reply_when_synced(NodeId to, Store::Sequence sequence, ReplicaReply&& reply,
                                Haste haste) {
  if (store_.is_synced(sequence)) return context_.messenger.send(to, std::move(reply), haste);
  if (haste == Haste::prompt) store_.hasten(sequence);
  auto& replies = held_[sequence];
  if (replies.empty()) {
    replies.reserve(last_held_together_);
    store_.when_synced(sequence, [this, sequence] { send_held(sequence); });
  }
  replies.push_back({to, std::move(reply), haste});
  ++held_count_;
}

void Replica::send_held(Store::Sequence sequence) {
  auto replies = std::move(held_.extract(sequence).mapped());
  held_count_ -= replies.size();
  last_held_together_ = replies.size();
  for (auto& [to, reply, haste] : replies) context_.messenger.send(to, std::move(reply), haste);
}

// Promises live in memory, and a restart treats the ceiling as promised for every partition.
// Returns the write that must be synced before a promise of `ballot` is given.
Store::Sequence Replica::raise_ceiling_over(const Ballot& ballot) {
  context_.standing.observe(ballot.counter);
  if (ballot.counter + kCeilingLead / 2 > written_ceiling_) {
    written_ceiling_ = ballot.counter + kCeilingLead;
    ceiling_write_ = store_.raise_ceiling(written_ceiling_);
    store_.when_synced(ceiling_write_,
                       [this, ceiling = written_ceiling_] { synced_ceiling_ = ceiling; });
  }
  return ballot.counter < synced_ceiling_ ? 0 : ceiling_write_;
}

// Coordinators of a hot partition take turns instead of outbidding each other. This is only timing,
// so it cannot be unsafe. One waits only for a lower ballot, so none wait in a circle.
void Replica::wait_for_turn(const Partition& partition, Waiting waiting) {
  auto& line = waiting_[std::string(partition.key().head_key())];
  const auto earlier = std::find_if(line.begin(), line.end(),
                                    [&](const Waiting& w) { return w.from == waiting.from; });
  if (earlier == line.end()) {
    line.push_back(std::move(waiting));
  } else if (earlier->prepare.ballot < waiting.prepare.ballot) {
    *earlier = std::move(waiting);
  }
  end_overdue_turns_soon();
}

void Replica::end_overdue_turns_soon() {
  if (std::exchange(watching_turns_, true)) return;
  context_.runtime.after(kTurn / 4, [this] {
    watching_turns_ = false;
    std::vector<PartitionKey> contended;
    for (const auto& [key, line] : waiting_) contended.push_back(line.front().prepare.partition);
    for (const auto& key : contended) {
      partitions_.visit(key, {}, [this](Partition& partition, const auto&) {
        if (partition.held_until() <= context_.runtime.now()) pass_turn(partition);
      });
    }
    if (!waiting_.empty()) end_overdue_turns_soon();
  });
}

void Replica::pass_turn(Partition& partition) {
  partition.hold_until({});
  if (waiting_.empty()) return;
  auto line = waiting_.extract(std::string(partition.key().head_key()));
  if (!line) return;
  std::sort(line.mapped().begin(), line.mapped().end(),
            [](const Waiting& a, const Waiting& b) { return a.prepare.ballot < b.prepare.ballot; });
  // Their visits may have to wait for the disk, and newer Prepares must not pass them meanwhile.
  const auto next = std::ranges::find_if(line.mapped(), [&](const Waiting& waiting) {
    return waiting.prepare.ballot > partition.promise();
  });
  if (next != line.mapped().end()) {
    partition.raise_promise(next->prepare.ballot);
    partition.hold_until(context_.runtime.lately() + kTurn);
  }
  for (auto& waiting : line.mapped()) handle(waiting.from, waiting.prepare);
}

}  // namespace gyre
