#include "node/membership/driver.hpp"

#include <algorithm>
#include <utility>

namespace gyre {
namespace {

// Wishes that come within this time of each other go into one transition, up to a limit.
constexpr Duration kGathering = 150ms;
constexpr Duration kLongestGathering = 2s;

constexpr Duration kStepInAfter = 1s;
constexpr Duration kFirstPatience = 1s;
constexpr Duration kMostPatience = 8s;

}  // namespace

Driver::Driver(const Context& context, const Gossiper& gossiper, RingVote& vote)
    : context_(context), gossiper_(gossiper), vote_(vote) {}

const Course& Driver::course() {
  if (!course_ || course_->epoch() != context_.standing.epoch()) {
    Course fresh(context_, gossiper_);
    if (course_) fresh.carry_on_from(*course_);
    course_.emplace(std::move(fresh));
    step_ = Course::Step::none;
  }
  course_->review(vote_);
  return *course_;
}

void Driver::tick() {
  const Member* self = context_.standing.topology->member(context_.standing.id);
  if (self == nullptr || !has_vote(*self)) return;
  const Course& ahead = course();
  const Instant now = context_.runtime.now();
  auto step = ahead.next_step();
  if (step == Course::Step::none && vote_.has_unfinished()) step = Course::Step::finish_vote;
  if (!ahead.has_quorum()) step = Course::Step::none;
  const bool is_new = step != std::exchange(step_, step);
  if (step == Course::Step::none) return vote_.withdraw();

  const bool has_news = step == Course::Step::begin && gathered_ != ahead.wishes();
  if (is_new || (held_ && has_news)) due_since_ = now;
  if (is_new || (has_news && now < due_since_ + kLongestGathering)) {
    gathered_ = ahead.wishes();
    held_ = false;
    propose_at_ = now + wait_before_proposing(step);
    patience_ = kFirstPatience;
  }
  if (held_) return;
  if (now < propose_at_ || vote_.is_yielding()) return vote_.repeat();
  auto next = step == Course::Step::finish_vote ? vote_.unfinished() : ahead.ring_after(step);
  if (!next) {
    gathered_ = ahead.wishes();
    held_ = true;
    return;
  }
  vote_.propose(std::move(*next), ahead.written_off());
  propose_at_ =
      context_.runtime.now() + context_.runtime.random().between(patience_, 2 * patience_);
  patience_ = std::min(2 * patience_, kMostPatience);
}

void Driver::nudge() {
  if (step_ == Course::Step::none) tick();
}

Duration Driver::wait_before_proposing(Course::Step step) const {
  const auto ahead =
      std::ranges::count_if(context_.standing.topology->ring().members, [&](const Member& member) {
        return member.number < context_.standing.number && has_vote(member) &&
               !course_->wishes().down.contains(member.id);
      });
  if (step == Course::Step::finish_vote) return (ahead + 2) * kStepInAfter;
  return (step == Course::Step::begin ? kGathering : 0ms) + ahead * kStepInAfter;
}

}  // namespace gyre
