#pragma once

#include <cstddef>
#include <list>
#include <optional>

#include "node/resp/request.hpp"
#include "ring/support/callback.hpp"

namespace gyre {

// What a claim usually holds without drawing on its pool, so that small commands never wait for
// others.
inline constexpr std::size_t kOwnBytes = 16 * kKiB;

class Claim;

// Memory that a node's connections share, and a line of those that wait for it.
//
// Claims grow in steps, so they could all wait for each other's. One at a time may therefore
// overdraw the pool. It never waits, and the pool's bound is its limit plus one claim.
class Pool {
 public:
  explicit Pool(std::size_t limit, std::size_t own = kOwnBytes) : limit_(limit), own_(own) {}

  std::size_t used() const { return used_; }

 private:
  friend class Claim;

  bool fits(std::size_t bytes) const { return used_ + bytes <= limit_; }
  void serve_line();

  std::size_t limit_;
  std::size_t own_;
  std::size_t used_ = 0;
  std::list<Claim*> line_;
  const Claim* overdrawer_ = nullptr;
};

// What one connection holds of a pool, which outlives it.
class Claim {
 public:
  // `wake` runs when a wait is over, within a call on any claim, so it should only schedule work.
  Claim(Pool& pool, Task wake) : pool_(&pool), wake_(std::move(wake)) {}
  ~Claim();
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;

  std::size_t bytes() const { return bytes_; }

  // For memory that is already spent, whether or not the pool has room.
  void set(std::size_t bytes) {
    bytes_ = bytes;
    if (charged_ != 0 || bytes_ + granted_ > pool_->own_) recharge();
  }
  void add(std::size_t bytes) { set(bytes_ + bytes); }
  void remove(std::size_t bytes) { set(bytes_ - bytes); }

  // Never at the expense of those in line.
  bool has_room(std::size_t more) const {
    return bytes_ + more <= pool_->own_ || (pool_->line_.empty() && pool_->fits(more));
  }

  // Adds `more`, or joins the line and returns false: call again after `wake`. Use it only when
  // nothing that this claim holds would be freed without more.
  bool await(std::size_t more);
  void stop_waiting();

  // Moves to `pool`, unless it still draws on another or waits for it.
  bool move_to(Pool& pool);

  bool is_waiting() const { return place_.has_value(); }

  // It draws on a pool that others wait for; for the second, or soon will.
  bool is_waited_for() const;
  bool is_in_the_way() const;

 private:
  friend class Pool;

  void recharge();
  void charge();

  Pool* pool_;
  Task wake_;
  std::size_t bytes_ = 0;
  std::size_t wanted_ = 0;
  std::size_t granted_ = 0;  // Set aside at the end of a wait, until await() takes it.
  std::size_t charged_ = 0;  // Its part of the pool's total.
  std::optional<std::list<Claim*>::iterator> place_;
};

}  // namespace gyre
