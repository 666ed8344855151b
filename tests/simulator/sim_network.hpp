#pragma once

#include <array>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "node/runtime/network.hpp"
#include "node/wire/messages.hpp"
#include "tests/simulator/scheduler.hpp"

namespace gyre {

// The links between simulated machines, which are numbered from 0.
class SimNetwork {
 public:
  SimNetwork(Scheduler& scheduler, std::function<void(int to, std::string frame)> deliver)
      : scheduler_(scheduler), deliver_(std::move(deliver)) {}

  // The chance for each frame. Otherwise a lane keeps its order, as TCP does.
  double loss = 0;
  double duplication = 0;
  double straggling = 0;  // It is delayed by up to half a second.
  double lateness = 0;    // It, or a copy, is delayed by seconds: long enough to outlive a purge.

  // If set, messages for which it returns true are lost.
  std::function<bool(int from, int to, const Message&)> drop_if;

  // If set, it may change each message.
  std::function<void(int from, int to, Message&)> alter;

  // The messages that `drop_if` has taken arrive after all.
  void deliver_dropped();

  void send(int from, int to, Lane lane, std::string frame);

  // One direction only.
  void cut(int from, int to) { links_[{from, to}].cut = true; }
  void heal();

  // Not positive once every frame that `lateness` delayed has arrived.
  Duration time_to_last_late_frame() const { return last_late_arrival_ - scheduler_.now(); }

 private:
  struct Link {
    bool cut = false;
    std::array<Duration, 2> last_arrival{};  // By lane.
  };

  std::string filter(int from, int to, std::string_view frame);

  Scheduler& scheduler_;
  std::function<void(int, std::string)> deliver_;
  std::map<std::pair<int, int>, Link> links_;
  std::vector<std::pair<int, std::string>> dropped_;
  Duration last_late_arrival_{};
};

// Whether the message is an `Inner` among the alternatives of `Group`.
template <typename Group, typename Inner>
bool is(const Message& message) {
  const auto* group = std::get_if<Group>(&message);
  return group != nullptr && std::holds_alternative<Inner>(*group);
}

}  // namespace gyre
