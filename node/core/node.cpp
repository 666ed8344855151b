#include "node/core/node.hpp"

#include <fmt/format.h>

#include <utility>

#include "node/core/admin.hpp"
#include "node/handoff/handoff.hpp"
#include "node/keyspaces/keyspace_service.hpp"
#include "node/keyspaces/lister.hpp"
#include "node/repair/repair.hpp"
#include "ring/support/invariant.hpp"
#include "ring/support/overloaded.hpp"

namespace gyre {
namespace {

constexpr Duration kProgressInterval = 500ms;
constexpr Duration kLoadInterval = 2s;

Standing initial_standing(Runtime& runtime, const Notes& notes, const std::string& address,
                          std::size_t workers) {
  Standing standing(runtime);
  standing.id = notes.identity.id;
  standing.boot = notes.identity.boot;
  standing.address = address;
  standing.shards = std::max(static_cast<unsigned>(workers), 1U);
  standing.observe(notes.ceiling.counter);
  return standing;
}

}  // namespace

// The parts that need the node's identity, and the routing of messages and requests among them.
class Node::Running final : public Backend,
                            private MembershipHost,
                            private RepairHost,
                            private ShardHost {
 public:
  Running(Node& node, const Notes& notes)
      : node_(node),
        standing_(
            initial_standing(node.runtime_, notes, node.settings_.address, node.workers_.size())),
        messenger_(node.runtime_, node.network_, standing_,
                   [this](Message& message) { dispatch(self_, standing_.shards, message); }),
        context_{{node.runtime_, standing_, messenger_}, node.store_},
        membership_(context_, notes, node.settings_.description, node.settings_.seeds, *this),
        shards_(context_, node.workers_, node.settings_.cache_bytes, notes, *this, *this),
        sync_(context_, shards_),
        handoff_(sync_, notes.handoff, [this] { publish_progress(); }),
        repair_(sync_, *this, node.settings_.tombstone_grace, node.settings_.most_hint_bytes) {}

  void start() {
    context_.store.watch_losses([this](const Loss& loss) {
      repair_.on_loss(loss);
      handoff_.on_loss();
      publish_progress();
    });
    membership_.start();
    shards_.start();
    repair_.start();
    repeat(context_.runtime, kProgressInterval, [this] { return publish_progress(), true; });
    repeat(context_.runtime, kLoadInterval, [this] {
      membership_.publish_load(context_.store.approximate_bytes());
      return true;
    });
  }

  void receive(std::string_view frame) {
    const auto envelope = take_envelope(frame);
    if (!envelope) return;
    const Peer from{envelope->from, envelope->from_address};
    const bool admitted = membership_.admit(*envelope);
    if (admitted) handoff_.hear(envelope->strain);
    if (admitted && shards_.try_deliver(*envelope, frame)) return;
    const bool for_this_node = !envelope->to || envelope->to == standing_.id;
    while (!frame.empty()) {
      const auto bytes_before = frame.size();
      auto message = take_message(frame);
      if (!message) return;
      if (std::holds_alternative<SyncMessage>(*message)) {
        sync_.exchange.count_received(bytes_before - frame.size());
      }
      if (std::holds_alternative<DiscoveryMessage>(*message)) {
        if (for_this_node) dispatch(from, envelope->shards, *message);
      } else if (admitted) {
        dispatch(from, envelope->shards, *message);
      } else {
        return membership_.on_foreign_message(*envelope);
      }
    }
  }

  Backend& backend_of(std::size_t thread) {
    return shards_.own() != nullptr ? *this : shards_.backend_of(thread);
  }

  Instant now() const override { return context_.runtime.now(); }
  bool has_keyspace(std::uint32_t db) const override { return standing_.has_keyspace(db); }

  void submit(std::uint32_t db, std::string_view partition,
              std::unique_ptr<Operation> operation) override {
    shards_.own()->submit(db, partition, std::move(operation));
  }

  void administer(const std::vector<std::string>& words, Callback<AdminReply> done) override {
    gyre::administer({context_, membership_, *this, sync_, repair_, node_.host_,
                      node_.settings_.cache_bytes, started_},
                     words, std::move(done));
  }

  WholeNode* whole_node() override { return &keyspaces_; }

 private:
  void dispatch(const Peer& from, unsigned its_shards, Message& message) {
    std::visit(Overloaded{
                   [&](ReplicaRequest&) { shards_.receive(from, its_shards, message); },
                   [&](ReplicaReply&) { shards_.receive(from, its_shards, message); },
                   [&](SyncMessage& sync) {
                     if (!lister_.try_serve(from.id, sync)) repair_.receive(from.id, sync);
                   },
                   [&](auto& other) { membership_.receive(from, other); },
               },
               message);
  }

  std::optional<WallTime> cluster_time() const override {
    const Gossiper* gossiper = membership_.gossiper();
    return gossiper != nullptr ? gossiper->cluster_time(context_.runtime.lately()) : std::nullopt;
  }

  std::optional<std::string> obstacle() const override {
    if (expelled()) return "this node was removed from its cluster";
    if (!standing_.topology) {
      return "this node has not joined a cluster yet; its log says what it waits for";
    }
    if (standing_.number == MemberNumber{}) {
      return "this node is waiting for its turn to join the ring";
    }
    if (!cluster_time()) {
      return "no majority: this node has not reached enough members since it started";
    }
    return std::nullopt;
  }

  bool expelled() const override { return membership_.identity().expelled.has_value(); }
  void on_missed(NodeId node, std::string key) override {
    repair_.hints().add(node, std::move(key));
  }
  void run_for_node(Task task) override { task(); }

  const NodeState* state_of(NodeId node) const override {
    return membership_.gossiper()->find(node);
  }

  void publish_progress() {
    membership_.publish_health(!shards_.doubts().empty(), repair_.is_stuck_mending(),
                               context_.store.room() != Room::ample);
    membership_.publish_sync(handoff_.synced_epoch(), handoff_.progress());
  }

  void on_ring_adopted() override {
    sync_.zones = Zones(*standing_.topology, standing_.number);
    handoff_.on_ring_adopted();
    shards_.share_standing();
    repair_.on_ring_adopted();
    publish_progress();
  }
  void on_stream_limit(std::uint64_t bytes_per_second) override {
    handoff_.set_limit(bytes_per_second);
  }
  void on_departed(Parting parting) override { node_.host_.on_departed(parting); }
  void fail(const std::string& message) override { node_.host_.on_failure(message); }

  Node& node_;
  Standing standing_;
  Peer self_{standing_.id, standing_.address};
  Messenger messenger_;
  Context context_;
  Membership membership_;
  Shards shards_;
  Sync sync_;
  Handoff handoff_;
  Repair repair_;
  KeyLister lister_{sync_};
  KeyspaceService keyspaces_{sync_, membership_, *this};
  Instant started_ = context_.runtime.now();
};

Node::Node(NodeSettings settings, Runtime& runtime, Network& network, Disk& disk, NodeHost& host,
           std::vector<Worker*> workers)
    : settings_(std::move(settings)),
      runtime_(runtime),
      network_(network),
      host_(host),
      workers_(std::move(workers)),
      store_(
          disk, settings_.segment_bytes, [&runtime](Task task) { runtime.defer(std::move(task)); },
          [&host](const std::string& cause) {
            host.on_failure(fmt::format(
                "the data directory cannot be used: {}. Nothing in doubt was acknowledged. Check "
                "the disk and its free space, then start the node again.",
                cause));
          }) {
  load_notes(store_, [this](Notes notes) { start(std::move(notes)); });
}

Node::~Node() = default;

// The boot number is synced before any message leaves, since ballots and requests rely on it.
void Node::start(Notes notes) {
  if (notes.identity.expelled) return host_.on_departed(*notes.identity.expelled);
  const Identity identity = next_identity(notes, settings_.description, settings_.fresh_id);
  if (const auto conflict = find_conflict(identity, notes)) return host_.on_failure(*conflict);
  notes.identity = identity;
  store_.when_synced(save(store_, identity), [this, notes = std::move(notes)] {
    runtime_.log(Severity::info, fmt::format("node {} at {}, rack {}", to_string(notes.identity.id),
                                             settings_.address, notes.identity.profile.rack));
    running_ = std::make_unique<Running>(*this, notes);
    running_->start();
    host_.on_started();
  });
}

void Node::receive(std::string_view frame) {
  if (running_) running_->receive(frame);
}

Backend& Node::backend(std::size_t thread) {
  INVARIANT(running_ != nullptr);
  return running_->backend_of(thread);
}

}  // namespace gyre
