#include "node/sync/exchange.hpp"

#include <algorithm>

namespace gyre {

void Exchange::open(std::vector<NodeId> nodes, SyncRequest request, Duration patience,
                    Callback<Replies> done) {
  const RequestId id = context_.standing.fresh_request(0);
  const Message message = SyncMessage(SyncCall{id, context_.standing.epoch(), std::move(request)});
  for (const auto node : nodes) sent_bytes_ += context_.messenger.send(node, message, Lane::bulk);
  Replies replies(nodes.size());
  calls_.emplace(id.serial, Call{std::move(nodes), std::move(replies), std::move(done)});
  context_.runtime.after(patience, [this, serial = id.serial] {
    const auto found = calls_.find(serial);
    if (found == calls_.end()) return;
    const Call& call = found->second;
    for (std::size_t i = 0; i < call.nodes.size(); ++i) {
      if (!call.replies[i]) context_.messenger.mark_late(call.nodes[i]);
    }
    close(serial);
  });
}

void Exchange::answer(const Caller& caller, SyncReply reply) {
  const Message message = SyncMessage(SyncAnswer{caller.id, std::move(reply)});
  sent_bytes_ += context_.messenger.send(caller.node, message, Lane::bulk);
}

void Exchange::receive(NodeId from, SyncAnswer& answer) {
  const auto found = calls_.find(answer.id.serial);
  if (found == calls_.end()) return;
  Call& call = found->second;
  const auto node = std::find(call.nodes.begin(), call.nodes.end(), from);
  if (node == call.nodes.end()) return;
  const bool declined = std::holds_alternative<Declined>(answer.reply);
  call.replies[static_cast<std::size_t>(node - call.nodes.begin())] = std::move(answer.reply);
  if (declined || std::all_of(call.replies.begin(), call.replies.end(),
                              [](const auto& reply) { return reply.has_value(); })) {
    close(answer.id.serial);
  }
}

void Exchange::close(std::uint64_t serial) {
  auto entry = calls_.extract(serial);
  entry.mapped().done(std::move(entry.mapped().replies));
}

}  // namespace gyre
