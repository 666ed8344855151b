#include "node/repair/leaves.hpp"

#include <utility>

namespace gyre {
namespace {

// More than one audit takes at a time.
constexpr int kLongestRun = 64;

bool includes(ReplicaMask all, ReplicaMask some) {
  return (all & some) == some;
}

}  // namespace

Leaves::Map::iterator Leaves::first_ending_after(std::string_view key) {
  const auto after = leaves_.upper_bound(key);
  return after != leaves_.begin() && std::prev(after)->second.end > key ? std::prev(after) : after;
}

std::pair<const std::string, Leaf>* Leaves::find(std::string_view key) {
  const auto at = first_ending_after(key);
  return at != leaves_.end() && at->first <= key ? &*at : nullptr;
}

const std::string& Leaves::end_of_gap(const KeySpan& span) const {
  const auto next = leaves_.upper_bound(span.begin);
  return next == leaves_.end() ? span.end : std::min(next->first, span.end);
}

void Leaves::add(std::string begin, Leaf leaf) {
  const auto next = first_ending_after(begin);
  if (next != leaves_.end() && next->first < leaf.end) return;
  leaves_.emplace_hint(next, std::move(begin), std::move(leaf));
}

void Leaves::drop(std::string_view key) {
  const auto at = first_ending_after(key);
  if (at != leaves_.end() && at->first <= key) leaves_.erase(at);
}

void Leaves::drop(const KeySpan& span) {
  if (!span.empty()) leaves_.erase(first_ending_after(span.begin), leaves_.lower_bound(span.end));
}

void Leaves::coalesce(const KeySpan& span, std::uint64_t most_bytes) {
  for (auto at = leaves_.lower_bound(span.begin); at != leaves_.end();) {
    const auto next = std::next(at);
    if (next == leaves_.end() || next->second.end > span.end) return;
    Leaf& leaf = at->second;
    Leaf& other = next->second;
    if (leaf.end != next->first || leaf.compared_among != other.compared_among ||
        leaf.tally.bytes + other.tally.bytes > most_bytes) {
      at = next;
      continue;
    }
    leaf.end = std::move(other.end);
    leaf.tally.add(other.tally);
    leaf.scanned = std::min(leaf.scanned, other.scanned);
    leaves_.erase(next);
  }
}

Summary Leaves::sum(const KeySpan& span) const {
  Tally total;
  for (auto at = leaves_.lower_bound(span.begin); at != leaves_.end() && at->second.end <= span.end;
       ++at) {
    total.add(at->second.tally);
  }
  return total.summary;
}

void Leaves::mark_compared(const KeySpan& span, ReplicaMask among) {
  for (auto at = leaves_.lower_bound(span.begin); at != leaves_.end() && at->second.end <= span.end;
       ++at) {
    if (!includes(at->second.compared_among, among)) at->second.compared_among = among;
  }
}

void Leaves::mark_uncompared(const KeySpan& span) {
  for (auto at = first_ending_after(span.begin); at != leaves_.end() && at->first < span.end;
       ++at) {
    at->second.compared_among = 0;
  }
}

Leaves::Owed Leaves::first_owed(const KeySpan& span, const Standard& standard) {
  const auto is_done = [&](const Leaf& leaf) {
    return includes(leaf.compared_among, standard.compared_among) &&
           !standard.deadline.is_due(leaf.tally.due);
  };
  const auto is_owed = [&](const Leaf& leaf) {
    return !is_done(leaf) || leaf.scanned < standard.scanned_since;
  };
  Owed owed;
  const std::string* begin = &span.begin;
  auto at = first_ending_after(span.begin);
  for (; *begin < span.end && at != leaves_.end() && at->first <= *begin && !is_owed(at->second);
       ++at) {
    owed.bytes_before += at->second.tally.bytes;
    begin = &at->second.end;
  }
  if (*begin >= span.end) return owed;

  const std::string* reached = begin;
  for (int count = 0; at != leaves_.end() && at->first < span.end; ++at) {
    if (++count > kLongestRun || !is_owed(at->second)) break;
    owed.only_old = owed.only_old && at->first <= *reached && is_done(at->second);
    reached = &at->second.end;
  }
  owed.span = {*begin, at == leaves_.end() ? span.end : std::min(at->first, span.end)};
  owed.only_old = owed.only_old && *reached >= owed.span.end;
  return owed;
}

}  // namespace gyre
