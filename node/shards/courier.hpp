#pragma once

#include <utility>
#include <vector>

#include "node/runtime/runtime.hpp"

namespace gyre {

// Takes items from one thread to another, in order, and all those of a loop turn at once.
template <typename Item>
class Courier {
 public:
  // `post` passes a task to the other thread, where `receive` is called.
  Courier(Runtime& runtime, Callback<Task> post, Callback<Item&> receive)
      : runtime_(runtime), post_(std::move(post)), receive_(std::move(receive)) {}
  Courier(const Courier&) = delete;
  Courier& operator=(const Courier&) = delete;

  void send(Item item) {
    if (items_.empty()) runtime_.defer([this] { depart(); });
    items_.push_back(std::move(item));
  }

 private:
  void depart() {
    post_([this, items = std::exchange(items_, {})]() mutable {
      for (Item& item : items) receive_(item);
    });
  }

  Runtime& runtime_;
  Callback<Task> post_;
  Callback<Item&> receive_;
  std::vector<Item> items_;
};

}  // namespace gyre
