#pragma once

#include <cstddef>
#include <memory>
#include <utility>

#include "ring/support/callback.hpp"

namespace gyre {

// Waits for steps that run side by side. Copies share one count.
class Join {
 public:
  // `done` hears whether every step succeeded. Beginning the steps is itself one, so end it too.
  explicit Join(Callback<bool> done) : state_(std::make_shared<State>(State{std::move(done)})) {}

  void begin() const { ++state_->steps; }

  void end(bool succeeded = true) const {
    const auto state = state_;
    state->succeeded = state->succeeded && succeeded;
    if (--state->steps == 0) state->done(state->succeeded);
  }

 private:
  struct State {
    Callback<bool> done;
    std::size_t steps = 1;
    bool succeeded = true;
  };

  std::shared_ptr<State> state_;
};

}  // namespace gyre
