#pragma once

#include <deque>
#include <utility>
#include <vector>

#include "node/runtime/worker.hpp"
#include "ring/support/invariant.hpp"

namespace gyre {

// A further thread of a simulated machine. Its tasks interleave at random with those of the others,
// and it now and then falls behind, as one that has lost its core does.
class SimWorker final : public Worker, private Runtime {
 public:
  SimWorker(Runtime& main, Network& network) : main_(main), network_(network) {}

  Runtime& runtime() override { return *this; }
  Network& network() override { return network_; }
  void post(Task task) override { push(inbox_, std::move(task)); }
  void post_to_main(Task task) override { push(outbox_, std::move(task)); }

  void request_pause() override { INVARIANT(!paused_); }
  void await_pause() override { paused_ = true; }
  void resume() override {
    paused_ = false;
    run_soon(inbox_);
  }

 private:
  struct Queue {
    std::deque<Task> tasks;
    bool scheduled = false;
  };

  Instant now() const override { return main_.now(); }
  WallTime wall_time() const override { return main_.wall_time(); }
  Random& random() override { return main_.random(); }
  void log(Severity severity, const std::string& message) override { main_.log(severity, message); }

  void after(Duration delay, Task task) override {
    main_.after(delay, [this, task = std::move(task)]() mutable { post(std::move(task)); });
  }

  void defer(Task task) override { post(std::move(task)); }

  void push(Queue& queue, Task task) {
    queue.tasks.push_back(std::move(task));
    run_soon(queue);
  }

  void run_soon(Queue& queue) {
    if (queue.tasks.empty() || std::exchange(queue.scheduled, true)) return;
    main_.after(random().between(1us, random().chance(0.01) ? 3ms : 30us), [this, &queue] {
      queue.scheduled = false;
      if (&queue == &inbox_ && paused_) return;
      for (auto& task : std::exchange(queue.tasks, {})) task();
    });
  }

  Runtime& main_;
  Network& network_;
  Queue inbox_;
  Queue outbox_;  // To the main thread.
  bool paused_ = false;
};

}  // namespace gyre
