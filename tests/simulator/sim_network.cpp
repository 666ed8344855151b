#include "tests/simulator/sim_network.hpp"

#include "node/wire/frame.hpp"
#include "ring/support/invariant.hpp"

namespace gyre {

void SimNetwork::send(int from, int to, Lane lane, std::string frame) {
  INVARIANT(frame.size() <= kMaxFrameBytes);
  Random& random = scheduler_.random();
  const auto happens = [&](double chance) { return chance > 0 && random.chance(chance); };
  Link& link = links_[{from, to}];
  if (link.cut || happens(loss)) return;
  if (drop_if || alter) frame = filter(from, to, frame);

  const auto deliver_after = [&](Duration delay, std::string copy) {
    scheduler_.after(
        delay, [this, to, copy = std::move(copy)]() mutable { deliver_(to, std::move(copy)); });
  };
  if (happens(lateness)) {
    const Duration delay = random.between(1s, 7s);
    last_late_arrival_ = std::max(last_late_arrival_, scheduler_.now() + delay);
    deliver_after(delay, frame);
    if (random.chance(0.5)) return;
  }
  if (happens(duplication)) deliver_after(random.between(0us, 50ms), frame);
  if (happens(straggling)) return deliver_after(random.between(0us, 500ms), std::move(frame));
  Duration& arrival = link.last_arrival.at(static_cast<std::size_t>(lane));
  arrival = std::max(arrival, scheduler_.now() + random.between(50us, 400us));
  deliver_after(arrival - scheduler_.now(), std::move(frame));
}

std::string SimNetwork::filter(int from, int to, std::string_view frame) {
  std::string kept;
  begin_frame(kept, take_envelope(frame).value());
  const std::string envelope = kept;
  while (!frame.empty()) {
    Message message = take_message(frame).value();
    if (alter) alter(from, to, message);
    const bool dropped = drop_if && drop_if(from, to, message);
    append_message(dropped ? dropped_.emplace_back(to, envelope).second : kept, message);
  }
  return kept;
}

void SimNetwork::deliver_dropped() {
  for (auto& [to, frame] : std::exchange(dropped_, {})) deliver_(to, std::move(frame));
}

void SimNetwork::heal() {
  for (auto& [ends, link] : links_) link.cut = false;
  loss = duplication = straggling = lateness = 0;
  drop_if = nullptr;
  alter = nullptr;
}

}  // namespace gyre
