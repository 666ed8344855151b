#pragma once

#include <absl/functional/function_ref.h>

#include <boost/container/small_vector.hpp>
#include <cstdint>

#include "node/wire/messenger.hpp"

namespace gyre {

// Collects answers to one request until a majority of a replica set agrees: of both sets, if the
// range is moving. Each node counts once.
class Quorum {
 public:
  Quorum() = default;
  Quorum(const Standing& standing, const ReplicaSet& current, const ReplicaSet& next = {});

  void ask_all(Messenger& messenger, const Message& request);

  // These begin a further request to the same nodes. The first asks those that were asked for the
  // last one, which have reached a majority.
  void ask_same_again(Messenger& messenger, const Message& request);
  void ask_rest_at_leisure(Messenger& messenger, const Message& request);
  void start_over();

  // Whether a node that was asked at leisure has granted.
  bool rests_on_leisure() const;

  // Asks just enough nodes: those in both sets first, then this one, and those recently late last.
  void ask_fewest(const Messenger& messenger, absl::FunctionRef<void(NodeId)> send);

  // Asks those not asked yet, and marks as late those that have not answered.
  void widen(Messenger& messenger, const Message& request);

  // Asks again those that have not answered.
  void repeat(Messenger& messenger, const Message& request);

  // Each returns whether the answer counted: it was the first from a node that was asked.
  bool grant(NodeId node) { return settle(node, State::granted); }
  bool refuse(NodeId node) { return settle(node, State::refused); }

  // Counts its grant as a refusal.
  void set_aside(NodeId node);

  // They count as not asked.
  void forget_refusals();
  bool has_granted(NodeId node) const;
  bool any_refused() const { return count(State::refused) > 0; }

  bool reached() const;
  bool possible() const;

  // Whether it can still be reached without the nodes that refused or are late.
  bool likely(const Messenger& messenger) const;

  // Whether enough of its nodes have sent anything at all since then.
  bool heard_since(const Messenger& messenger, Instant since) const;

  std::size_t granted() const { return count(State::granted); }
  std::size_t size() const { return voters_.size(); }

  template <typename Visit>
  void for_each_asked(Visit visit) const {
    for (const auto& voter : voters_) {
      if (voter.state != State::unasked) visit(voter.id);
    }
  }

  template <typename Visit>
  void for_each_not_granting(Visit visit) const {
    for (const auto& voter : voters_) {
      if (voter.state != State::granted) visit(voter.id);
    }
  }

 private:
  enum class State : std::uint8_t { unasked, asked, granted, refused };

  struct Voter {
    NodeId id;
    std::uint32_t distance = 0;  // In member numbers, onward from this node.
    bool in_current = false;
    bool in_next = false;
    State state = State::unasked;
    bool at_leisure = false;
    bool costs_frame = false;
    Instant last_late;

    bool in_both() const { return in_current && in_next; }
  };

  bool settle(NodeId node, State state);
  std::size_t count(State state) const;
  template <typename Counts>
  bool majorities(Counts counts) const;

  boost::container::small_vector<Voter, 4> voters_;
  std::size_t needed_current_ = 0;
  std::size_t needed_next_ = 0;
};

}  // namespace gyre
