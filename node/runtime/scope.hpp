#pragma once

#include <memory>
#include <utility>

namespace gyre {

// Ties callbacks to a piece of work that may be given up before they come.
class Scope {
 public:
  Scope() = default;
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

  // Gives `callback` back as one that does nothing once this scope has been destroyed or reset.
  template <typename Function>
  auto bind(Function callback) const {
    return [alive = std::weak_ptr(alive_), callback = std::move(callback)](auto&&... args) mutable {
      if (!alive.expired()) callback(std::forward<decltype(args)>(args)...);
    };
  }

  void reset() { alive_ = std::make_shared<bool>(); }

 private:
  std::shared_ptr<bool> alive_ = std::make_shared<bool>();
};

}  // namespace gyre
