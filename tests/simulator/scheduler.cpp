#include "tests/simulator/scheduler.hpp"

namespace gyre {

void Scheduler::after(Duration delay, Process& process, Task&& task) {
  if (free_slots_.empty()) {
    free_slots_.push_back(slots_.size());
    slots_.emplace_back();
  }
  Slot& slot = slots_[free_slots_.back()];
  slot.task = std::move(task);
  slot.process = &process;
  slot.life = process.life;
  events_.push({now_ + delay, ++count_, free_slots_.back()});
  free_slots_.pop_back();
}

void Scheduler::run_for(Duration time) {
  run_until([] { return false; }, time);
}

bool Scheduler::run_next(Duration end) {
  if (events_.empty() || events_.top().time > end) {
    now_ = end;
    return false;
  }
  const Event event = events_.top();
  events_.pop();
  now_ = event.time;
  Slot slot = std::move(slots_[event.slot]);
  free_slots_.push_back(event.slot);
  if (slot.life != slot.process->life) return true;
  slot.process->frozen ? slot.process->held.push_back(std::move(slot.task)) : slot.task();
  return true;
}

}  // namespace gyre
