#include "node/commands/pool.hpp"

#include <algorithm>
#include <utility>

namespace gyre {

void Pool::serve_line() {
  while (true) {
    if (overdrawer_ != nullptr && (fits(0) || overdrawer_->charged_ == 0)) overdrawer_ = nullptr;
    if (line_.empty()) return;
    Claim& next = *line_.front();
    if (!fits(next.wanted_)) {
      if (overdrawer_ != nullptr) return;
      overdrawer_ = &next;
    }
    line_.pop_front();
    next.place_.reset();
    next.granted_ = next.wanted_;
    next.charge();
    next.wake_();
  }
}

Claim::~Claim() {
  bytes_ = 0;
  stop_waiting();
  recharge();
}

bool Claim::await(std::size_t more) {
  if (granted_ >= more || has_room(more) || pool_->overdrawer_ == this) {
    bytes_ += more;
    stop_waiting();
    recharge();
    return true;
  }
  wanted_ = more;
  if (place_) return false;
  // Finishing what is half done frees memory soonest.
  auto& line = pool_->line_;
  place_ = line.insert(bytes_ > pool_->own_ ? line.begin() : line.end(), this);
  granted_ = 0;
  recharge();
  return !place_ && await(more);
}

void Claim::stop_waiting() {
  if (!place_ && granted_ == 0) return;
  if (place_) pool_->line_.erase(*place_);
  place_.reset();
  granted_ = 0;
  recharge();
}

bool Claim::move_to(Pool& pool) {
  if (charged_ == 0 && granted_ == 0 && !place_) pool_ = &pool;
  return pool_ == &pool;
}

bool Claim::is_waited_for() const {
  return charged_ != 0 && pool_->line_.size() > (place_ ? 1U : 0U);
}

bool Claim::is_in_the_way() const {
  return is_waited_for() || (charged_ != 0 && pool_->used_ - charged_ > pool_->limit_ / 4 * 3);
}

void Claim::recharge() {
  charge();
  pool_->serve_line();
}

void Claim::charge() {
  const std::size_t due = std::max(bytes_ + granted_, pool_->own_) - pool_->own_;
  pool_->used_ = pool_->used_ - std::exchange(charged_, due) + due;
}

}  // namespace gyre
