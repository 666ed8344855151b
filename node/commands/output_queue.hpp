#pragma once

#include <cstddef>
#include <list>
#include <string>
#include <string_view>
#include <utility>

#include "node/resp/request.hpp"
#include "ring/support/invariant.hpp"

namespace gyre {

// Bytes not yet passed on, mostly replies. Small pieces are joined so that one write sends them;
// large ones are never copied. An empty queue holds little memory.
class OutputQueue {
 public:
  std::size_t size() const { return size_; }
  // Also counts what is consumed but not yet freed.
  std::size_t held() const { return size_ + sent_; }
  std::string_view front() const { return std::string_view(front_).substr(sent_); }

  void push(std::string reply) {
    size_ += reply.size();
    std::string& last = later_.empty() ? front_ : later_.back();
    if (last.size() + reply.size() <= kSegmentBytes) {
      last.append(reply);
    } else if (last.empty()) {
      last = std::move(reply);
    } else {
      later_.push_back(std::move(reply));
    }
  }

  void consume(std::size_t bytes) {
    INVARIANT(bytes <= front().size());
    size_ -= bytes;
    sent_ += bytes;
    if (sent_ < front_.size()) return;
    sent_ = 0;
    front_.clear();
    if (!later_.empty()) {
      front_.swap(later_.front());
      later_.pop_front();
    } else if (front_.capacity() > kIdleBytes) {
      front_.shrink_to_fit();
    }
  }

 private:
  static constexpr std::size_t kSegmentBytes = 256 * kKiB;
  static constexpr std::size_t kIdleBytes = 4 * kKiB;

  std::string front_;
  std::list<std::string> later_;
  std::size_t sent_ = 0;  // Of `front_`.
  std::size_t size_ = 0;
};

}  // namespace gyre
