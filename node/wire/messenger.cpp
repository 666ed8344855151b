#include "node/wire/messenger.hpp"

#include <algorithm>
#include <utility>

#include "node/wire/frame.hpp"

namespace gyre {
namespace {

// Sending a long turn's messages in parts lets the peer start on them.
constexpr std::size_t kFullFrameBytes = std::size_t{128} << 10U;

constexpr Duration kLeisure = 10ms;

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

void Messenger::send(NodeId to, Message&& message) {
  if (to != standing_.id) {
    send(to, message);
    return;
  }
  own_.push_back(std::move(message));
  flush_soon();
}

std::size_t Messenger::send(NodeId to, const Message& message, Lane lane) {
  if (to == standing_.id) {
    send(to, Message(message));
    return 0;
  }
  const auto found = links_.find(to);
  if (found == links_.end()) return 0;
  Link& link = found->second;
  const auto open_frame = [&](Lane in) -> std::string& {
    auto& frame = link.frames[index_of(in)];
    if (frame.empty()) {
      begin(frame, to);
      unflushed_.push_back(&link);
      flush_soon();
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
  if (link.frames[index_of(lane)].size() >= kFullFrameBytes) flush(link, lane);
  return bytes;
}

void Messenger::send_at_leisure(NodeId to, const Message& message) {
  const auto found = links_.find(to);
  if (to == standing_.id || found == links_.end()) {
    send(to, message);
    return;
  }
  Link& link = found->second;
  if (link.leisurely_frame.empty()) {
    begin(link.leisurely_frame, to);
    // All nodes send at the same moments, so the receiver needs one fsync for them.
    runtime_.after(kLeisure - Duration(standing_.counter() % kLeisure.count()),
                   [this, &link] { flush(link, Lane::small, link.leisurely_frame); });
  }
  append_message(link.leisurely_frame, message);
  if (link.leisurely_frame.size() >= kFullFrameBytes)
    flush(link, Lane::small, link.leisurely_frame);
}

void Messenger::send_directly(const Peer& to, const Message& message) {
  std::string frame;
  begin(frame, to.id);
  append_message(frame, message);
  const auto lane = frame.size() >= kBulkMessageBytes ? Lane::bulk : Lane::small;
  network_.send(to.address, lane, std::move(frame));
}

void Messenger::set_address(NodeId node, const std::string& address) {
  if (!address.empty()) links_[node].address = address;
}

void Messenger::heard_from(NodeId node, const std::string& address) {
  auto& link = links_[node];
  if (link.address != address) link.address = address;
  const Instant now = runtime_.now();
  if (link.late && link.last_heard != Instant::min() && link.last_heard + kAbsence < now) {
    link.last_late = now + kRecovery;
  }
  link.late = false;
  link.last_heard = now;
  if (link.last_late + kLatenessMemory < link.last_heard) link.last_late = Instant::min();
}

void Messenger::mark_late(NodeId node) {
  const auto found = links_.find(node);
  if (found == links_.end()) return;
  found->second.late = true;
  found->second.last_late = std::max(found->second.last_late, runtime_.now());
}

Instant Messenger::last_heard(NodeId node) const {
  if (node == standing_.id) return Instant::max();
  const auto found = links_.find(node);
  return found == links_.end() ? Instant::min() : found->second.last_heard;
}

Instant Messenger::last_late(NodeId node) const {
  if (node == standing_.id) return Instant::min();
  const auto found = links_.find(node);
  if (found == links_.end() || found->second.late) return Instant::max();
  return found->second.last_late;
}

bool Messenger::is_late(NodeId node) const {
  return last_late(node) == Instant::max();
}

void Messenger::begin(std::string& frame, NodeId to) const {
  frame.reserve(1024);
  begin_frame(frame, {standing_.cluster, standing_.id, standing_.address, to, standing_.epoch(),
                      standing_.counter(), standing_.strain()});
}

void Messenger::flush(Link& link, Lane lane) {
  flush(link, lane, link.frames[index_of(lane)]);
}

void Messenger::flush(const Link& link, Lane lane, std::string& frame) {
  if (!frame.empty()) network_.send(link.address, lane, std::exchange(frame, {}));
}

void Messenger::flush_soon() {
  if (std::exchange(flush_deferred_, true)) return;
  runtime_.defer([this] {
    flush_deferred_ = false;
    // Peers first, so that they work while this node does.
    for (Link* link : unflushed_) {
      flush(*link, Lane::small);
      flush(*link, Lane::bulk);
    }
    unflushed_.clear();
    own_in_delivery_.swap(own_);
    for (auto& message : own_in_delivery_) deliver_own_(message);
    own_in_delivery_.clear();
  });
}

}  // namespace gyre
