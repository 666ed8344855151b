#pragma once

#include "node/runtime/network.hpp"
#include "node/runtime/runtime.hpp"

namespace gyre {

// A thread of a node beside its main one, with its own event loop and links to peers.
class Worker {
 public:
  virtual ~Worker() = default;

  // For use on it, or while it is paused.
  virtual Runtime& runtime() = 0;
  virtual Network& network() = 0;

  // From any thread. The tasks that one thread posts run in that order.
  virtual void post(Task task) = 0;
  virtual void post_to_main(Task task) = 0;

  // From the main thread. Between await_pause() and resume() it runs nothing, and what is its own
  // may be used in its place.
  virtual void request_pause() = 0;
  virtual void await_pause() = 0;
  virtual void resume() = 0;
};

}  // namespace gyre
