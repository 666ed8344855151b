#include "node/wire/quorum.hpp"

#include <algorithm>
#include <tuple>

namespace gyre {

Quorum::Quorum(const Standing& standing, const ReplicaSet& current, const ReplicaSet& next)
    : needed_current_(majority_of(current.size())),
      needed_next_(next.empty() ? 0 : majority_of(next.size())) {
  const auto add = [&](MemberNumber number, bool in_current) {
    voters_.push_back(
        {standing.topology->member(number)->id,
         static_cast<std::uint32_t>(number) - static_cast<std::uint32_t>(standing.number),
         in_current, contains(next, number)});
  };
  for (const auto number : current) add(number, true);
  for (const auto number : next) {
    if (!contains(current, number)) add(number, false);
  }
}

template <typename Counts>
bool Quorum::majorities(Counts counts) const {
  std::size_t current = 0;
  std::size_t next = 0;
  for (const auto& voter : voters_) {
    if (!counts(voter)) continue;
    current += voter.in_current ? 1 : 0;
    next += voter.in_next ? 1 : 0;
  }
  return current >= needed_current_ && next >= needed_next_;
}

void Quorum::ask_all(Messenger& messenger, const Message& request) {
  for (auto& voter : voters_) {
    if (voter.state != State::unasked) continue;
    voter.state = State::asked;
    messenger.send(voter.id, request);
  }
}

void Quorum::ask_same_again(Messenger& messenger, const Message& request) {
  for (auto& voter : voters_) {
    if (voter.state == State::unasked) continue;
    voter.state = State::asked;
    messenger.send(voter.id, request);
  }
}

void Quorum::ask_rest_at_leisure(Messenger& messenger, const Message& request) {
  for (auto& voter : voters_) {
    if (voter.state != State::unasked) continue;
    voter.state = State::asked;
    voter.at_leisure = true;
    messenger.send(voter.id, request, Lane::small, Haste::leisurely);
  }
}

void Quorum::start_over() {
  for (auto& voter : voters_) voter.state = State::unasked;
}

bool Quorum::rests_on_leisure() const {
  return std::any_of(voters_.begin(), voters_.end(), [](const Voter& voter) {
    return voter.state == State::granted && voter.at_leisure;
  });
}

// A frame costs far more than a message, so nodes that get one anyway come first. Then each node
// prefers its successors, so that no node is everyone's choice.
void Quorum::ask_fewest(const Messenger& messenger, absl::FunctionRef<void(NodeId)> send) {
  for (auto& voter : voters_) {
    const auto prospect = messenger.prospect(voter.id);
    voter.last_late = prospect.last_late;
    voter.costs_frame = prospect.costs_frame;
  }
  // A replica that is still being filled would differ from the others, and turn a read into a
  // round.
  const auto rank = [](const Voter& voter) {
    return std::tuple(voter.last_late, !voter.in_both(), voter.costs_frame, voter.distance);
  };
  std::sort(voters_.begin(), voters_.end(),
            [&](const Voter& a, const Voter& b) { return rank(a) < rank(b); });
  std::size_t current = 0;
  std::size_t next = 0;
  for (auto& voter : voters_) {
    if ((voter.in_current && current < needed_current_) || (voter.in_next && next < needed_next_)) {
      current += voter.in_current ? 1 : 0;
      next += voter.in_next ? 1 : 0;
      voter.state = State::asked;
      send(voter.id);
    }
  }
}

void Quorum::widen(Messenger& messenger, const Message& request) {
  for (const auto& voter : voters_) {
    if (voter.state == State::asked) messenger.mark_late(voter.id);
  }
  ask_all(messenger, request);
}

void Quorum::repeat(Messenger& messenger, const Message& request) {
  for (const auto& voter : voters_) {
    if (voter.state == State::asked) messenger.send(voter.id, request);
  }
}

bool Quorum::settle(NodeId node, State state) {
  for (auto& voter : voters_) {
    if (voter.id != node || voter.state != State::asked) continue;
    voter.state = state;
    return true;
  }
  return false;
}

bool Quorum::reached() const {
  return majorities([](const Voter& voter) { return voter.state == State::granted; });
}

bool Quorum::possible() const {
  return majorities([](const Voter& voter) { return voter.state != State::refused; });
}

bool Quorum::has_granted(NodeId node) const {
  return std::any_of(voters_.begin(), voters_.end(), [&](const Voter& voter) {
    return voter.id == node && voter.state == State::granted;
  });
}

void Quorum::set_aside(NodeId node) {
  for (auto& voter : voters_) {
    if (voter.id == node) voter.state = State::refused;
  }
}

void Quorum::forget_refusals() {
  for (auto& voter : voters_) {
    if (voter.state == State::refused) voter.state = State::unasked;
  }
}

bool Quorum::likely(const Messenger& messenger) const {
  return majorities([&](const Voter& voter) {
    return voter.state == State::granted ||
           (voter.state != State::refused && !messenger.is_late(voter.id));
  });
}

bool Quorum::heard_since(const Messenger& messenger, Instant since) const {
  return majorities([&](const Voter& voter) { return messenger.last_heard(voter.id) >= since; });
}

std::size_t Quorum::count(State state) const {
  return static_cast<std::size_t>(std::count_if(voters_.begin(), voters_.end(),
                                                [&](const Voter& v) { return v.state == state; }));
}

}  // namespace gyre
