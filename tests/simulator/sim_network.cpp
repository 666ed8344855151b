#include "tests/simulator/sim_network.hpp"

#include "node/wire/frame.hpp"
#include "ring/support/invariant.hpp"

namespace gyre {

void SimNetwork::send(int from, int to, Lane lane, std::string frame) {
  INVARIANT(frame.size() <= kMaxFrameBytes);
  Random& random = scheduler_.random();
  if (cuts_.contains({from, to}) || random.chance(loss)) return;
  if (drop_if) frame = filter(from, to, frame);

  const auto deliver_after = [&](Duration delay, std::string copy) {
    scheduler_.after(
        delay, [this, to, copy = std::move(copy)]() mutable { deliver_(to, std::move(copy)); });
  };
  if (random.chance(duplication)) deliver_after(random.between(0us, 50ms), frame);
  if (random.chance(straggling)) return deliver_after(random.between(0us, 500ms), std::move(frame));
  Duration& arrival = last_arrival_[{from, to, lane}];
  arrival = std::max(arrival, scheduler_.now() + random.between(50us, 400us));
  deliver_after(arrival - scheduler_.now(), std::move(frame));
}

std::string SimNetwork::filter(int from, int to, std::string_view frame) {
  std::string kept;
  begin_frame(kept, take_envelope(frame).value());
  const std::string envelope = kept;
  while (!frame.empty()) {
    const Message message = take_message(frame).value();
    append_message(drop_if(from, to, message) ? dropped_.emplace_back(to, envelope).second : kept,
                   message);
  }
  return kept;
}

void SimNetwork::deliver_dropped() {
  for (auto& [to, frame] : std::exchange(dropped_, {})) deliver_(to, std::move(frame));
}

void SimNetwork::heal() {
  cuts_.clear();
  loss = duplication = straggling = 0;
  drop_if = nullptr;
}

}  // namespace gyre
