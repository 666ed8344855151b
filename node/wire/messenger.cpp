#include "node/wire/messenger.hpp"

#include <algorithm>
#include <utility>

#include "node/wire/frame.hpp"

namespace gyre {
namespace {

// Sending a long turn's messages in parts lets the peer start on them.
constexpr std::size_t kFullFrameBytes = std::size_t{128} << 10U;

constexpr std::size_t kLeastFrameRoom = 1024;

constexpr Duration kLatenessMemory = 1s;

// A node back from such a silence is behind and has a cold cache, so it is asked last for a while.
constexpr Duration kAbsence = 300ms;
constexpr Duration kRecovery = 10s;

std::size_t index_of(Lane lane) {
  return static_cast<std::size_t>(lane);
}

}  // namespace

Messenger::Messenger(Runtime& runtime, Network& network, const Standing& standing,
                     Callback<Message&> deliver_own)
    : runtime_(runtime),
      network_(network),
      standing_(standing),
      deliver_own_(std::move(deliver_own)) {}

void Messenger::send(NodeId to, Message&& message, Haste haste) {
  if (to != standing_.id) {
    send(to, message, Lane::small, haste);
    return;
  }
  own_.push_back(std::move(message));
  flush_soon();
}

std::size_t Messenger::send(NodeId to, const Message& message, Lane lane, Haste haste) {
  if (to == standing_.id) {
    own_.push_back(message);
    flush_soon();
    return 0;
  }
  const auto found = links_.find(to);
  if (found == links_.end()) return 0;
  Link& link = found->second;
  const auto shard = link.shards > 1 ? shard_of(message, link.shards) : std::nullopt;
  const std::size_t place = shard ? *shard + 1 : 0;
  while (link.outboxes.size() <= place) link.outboxes.push_back({link});
  Outbox& outbox = link.outboxes[place];
  const auto open_frame = [&](Lane in) -> std::string& {
    auto& frame = outbox.frames[index_of(in)];
    if (frame.empty()) {
      frame.reserve(outbox.usual_bytes + kLeastFrameRoom);
      begin(frame, to, shard, link.shards);
    }
    return frame;
  };

  auto& frame = open_frame(lane);
  const auto start = frame.size();
  append_message(frame, message);
  const auto bytes = frame.size() - start;
  if (lane == Lane::small && bytes >= kBulkMessageBytes) {
    lane = Lane::bulk;
    open_frame(lane).append(frame, start);
    frame = frame.substr(0, start);
  }

  if (haste == Haste::prompt || lane == Lane::bulk) {
    if (!std::exchange(outbox.due, true)) due_.push_back(&outbox);
    link.due = true;
    flush_soon();
  } else if (outbox.waiting_since == Instant::max()) {
    outbox.waiting_since = runtime_.lately();
    if (watched_.empty()) end_leisure_soon();
    if (!std::exchange(outbox.watched, true)) watched_.push_back(&outbox);
  }
  if (outbox.frames[index_of(lane)].size() >= kFullFrameBytes) flush(outbox, lane);
  return bytes;
}

void Messenger::send_directly(const Peer& to, const Message& message) {
  std::string frame;
  begin(frame, to.id, std::nullopt, 1);
  append_message(frame, message);
  stamp_frame(frame, standing_.counter());
  const auto lane = frame.size() >= kBulkMessageBytes ? Lane::bulk : Lane::small;
  network_.send(to.address, lane, std::move(frame));
}

Messenger::Link& Messenger::revise(NodeId node) {
  Link& link = links_[node];
  link.id = node;
  link.revision = ++revision_;
  return link;
}

void Messenger::set_address(NodeId node, const std::string& address) {
  if (!address.empty()) revise(node).address = address;
}

void Messenger::heard_from(NodeId node, const std::string& address, unsigned shards) {
  Link& link = revise(node);
  if (link.address != address) link.address = address;
  link.shards = shards;
  hear(link, runtime_.now());
}

void Messenger::hear(Link& link, Instant when) {
  if (link.late && link.last_heard != Instant::min() && link.last_heard + kAbsence < when) {
    link.last_late = when + kRecovery;
  }
  link.late = false;
  link.last_heard = when;
  if (link.last_late + kLatenessMemory < link.last_heard) link.last_late = Instant::min();
}

void Messenger::mark_late(NodeId node) {
  const auto found = links_.find(node);
  if (found == links_.end()) return;
  Link& link = found->second;
  link.revision = ++revision_;
  link.late = true;
  link.last_late = std::max(link.last_late, runtime_.lately());
}

std::vector<Messenger::Tidings> Messenger::tidings_since(std::uint64_t& revision) const {
  std::vector<Tidings> tidings;
  for (const auto& [id, link] : links_) {
    if (link.revision > revision) tidings.push_back(link);
  }
  revision = revision_;
  return tidings;
}

void Messenger::learn(const Tidings& tidings) {
  Link& link = revise(tidings.id);
  link.address = tidings.address;
  link.shards = tidings.shards;
  if (tidings.last_heard > link.last_heard) hear(link, tidings.last_heard);
  if (tidings.late) mark_late(tidings.id);
}

Instant Messenger::last_heard(NodeId node) const {
  if (node == standing_.id) return Instant::max();
  const auto found = links_.find(node);
  return found == links_.end() ? Instant::min() : found->second.last_heard;
}

Messenger::Prospect Messenger::prospect(NodeId node) const {
  if (node == standing_.id) return {Instant::min()};
  const auto found = links_.find(node);
  if (found == links_.end() || found->second.late) return {Instant::max()};
  return {found->second.last_late, !found->second.due};
}

bool Messenger::is_late(NodeId node) const {
  return prospect(node).last_late == Instant::max();
}

void Messenger::begin(std::string& frame, NodeId to, std::optional<unsigned> shard,
                      unsigned shards) const {
  Envelope envelope{
      standing_.cluster,  standing_.id,    standing_.address, to, standing_.epoch(), 0,
      standing_.strain(), standing_.shards};
  if (shard) envelope.to_shard = {*shard, shards};
  begin_frame(frame, envelope);
}

void Messenger::flush(Outbox& outbox, Lane lane) {
  std::string& frame = outbox.frames[index_of(lane)];
  if (frame.empty()) return;
  if (lane == Lane::small) {
    outbox.waiting_since = Instant::max();
    outbox.usual_bytes = std::max(std::min(frame.size(), kFullFrameBytes), outbox.usual_bytes / 2);
  }
  stamp_frame(frame, standing_.counter());
  network_.send(outbox.link.address, lane, std::exchange(frame, {}));
}

void Messenger::end_leisure_soon() {
  runtime_.after(kLeisure, [this] {
    const Instant overdue = runtime_.now() - kLeisure / 2;
    std::erase_if(watched_, [&](Outbox* outbox) {
      if (outbox->waiting_since <= overdue) flush(*outbox, Lane::small);
      outbox->watched = outbox->waiting_since != Instant::max();
      return !outbox->watched;
    });
    if (!watched_.empty()) end_leisure_soon();
  });
}

void Messenger::flush_soon() {
  if (std::exchange(flush_deferred_, true)) return;
  runtime_.defer([this] {
    flush_deferred_ = false;
    // Peers first, so that they work while this node does.
    for (Outbox* outbox : due_) {
      outbox->due = outbox->link.due = false;
      flush(*outbox, Lane::small);
      flush(*outbox, Lane::bulk);
    }
    due_.clear();
    own_in_delivery_.swap(own_);
    for (auto& message : own_in_delivery_) deliver_own_(message);
    own_in_delivery_.clear();
  });
}

}  // namespace gyre
