#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

#include "storage/keys.hpp"

namespace gyre {

// A set of keys, as ascending spans that do not overlap.
class SpanSet {
 public:
  void add(const KeySpan& span) {
    if (span.empty()) return;
    remove(span);
    ++additions_;
    spans_.insert(first_ending_after(span.begin), span);
  }

  void remove(const KeySpan& span) {
    if (!overlaps(span)) return;
    const auto first = first_ending_after(span.begin);
    const auto last = std::find_if(first, spans_.cend(),
                                   [&](const KeySpan& held) { return held.begin >= span.end; });
    const KeySpan before{first->begin, span.begin};
    const KeySpan after{span.end, std::prev(last)->end};
    auto at = spans_.erase(first, last);
    if (!after.empty()) at = spans_.insert(at, after);
    if (!before.empty()) spans_.insert(at, before);
  }

  // Null if the key is not in the set.
  const KeySpan* find(std::string_view key) const {
    const auto at = first_ending_after(key);
    return at != spans_.end() && at->begin <= key ? &*at : nullptr;
  }

  bool contains(std::string_view key) const { return find(key) != nullptr; }

  // The part of `span` below every key of the set that lies in it.
  KeySpan clear_front(const KeySpan& span) const {
    const auto at = first_ending_after(span.begin);
    return at == spans_.end() ? span : KeySpan{span.begin, std::min(span.end, at->begin)};
  }

  bool overlaps(const KeySpan& span) const {
    return !span.empty() && clear_front(span).end != span.end;
  }

  const std::vector<KeySpan>& spans() const { return spans_; }
  std::uint64_t additions() const { return additions_; }
  bool empty() const { return spans_.empty(); }

 private:
  std::vector<KeySpan>::const_iterator first_ending_after(std::string_view key) const {
    return std::partition_point(spans_.begin(), spans_.end(),
                                [&](const KeySpan& span) { return span.end <= key; });
  }

  std::vector<KeySpan> spans_;
  std::uint64_t additions_ = 0;
};

}  // namespace gyre
