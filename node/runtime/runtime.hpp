#pragma once

#include <cstdint>
#include <string>
#include <utility>

#include "ring/support/callback.hpp"
#include "ring/support/random.hpp"
#include "ring/support/time.hpp"

namespace gyre {

enum class Severity : std::uint8_t { debug, info, warning };

// All that protocol code knows of time, chance and its event loop. Each of a node's threads has its
// own.
// No task runs after the node has stopped, so tasks may refer to the node's parts.
class Runtime {
 public:
  virtual ~Runtime() = default;

  virtual Instant now() const = 0;

  // A recent now(), from this loop turn. Much cheaper, for what is done for every command.
  virtual Instant lately() { return now(); }

  virtual WallTime wall_time() const = 0;
  virtual Random& random() = 0;

  virtual void after(Duration delay, Task task) = 0;

  // Runs `task` at the end of this loop turn, in the order given. That is how work is batched.
  virtual void defer(Task task) = 0;

  virtual void log(Severity severity, const std::string& message) = 0;
};

// Runs `step` at the end of this turn, and then every `interval` for as long as it returns true.
template <typename Step>
void repeat(Runtime& runtime, Duration interval, Step step) {
  struct Repeater {
    Runtime& runtime;
    Duration interval;
    Step step;

    void operator()() {
      if (step()) runtime.after(interval, std::move(*this));
    }
  };
  runtime.defer(Repeater{runtime, interval, std::move(step)});
}

}  // namespace gyre
