#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <tuple>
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

  // If set, messages for which it returns true are lost.
  std::function<bool(int from, int to, const Message&)> drop_if;

  // The messages that `drop_if` has taken arrive after all.
  void deliver_dropped();

  void send(int from, int to, Lane lane, std::string frame);

  // One direction only.
  void cut(int from, int to) { cuts_.emplace(from, to); }
  void heal();

 private:
  std::string filter(int from, int to, std::string_view frame);

  Scheduler& scheduler_;
  std::function<void(int, std::string)> deliver_;
  std::set<std::pair<int, int>> cuts_;
  std::vector<std::pair<int, std::string>> dropped_;
  std::map<std::tuple<int, int, Lane>, Duration> last_arrival_;
};

// Whether the message is an `Inner` among the alternatives of `Group`.
template <typename Group, typename Inner>
bool is(const Message& message) {
  const auto* group = std::get_if<Group>(&message);
  return group != nullptr && std::holds_alternative<Inner>(*group);
}

}  // namespace gyre
