#include "node/replication/draft.hpp"

#include <xxhash.h>

#include <algorithm>
#include <utility>

#include "ring/support/invariant.hpp"

namespace gyre {

std::optional<std::string_view> Draft::value() const {
  return value_set_ ? value_ : base_.head.value;
}

void Draft::set_value(std::optional<std::string> value) {
  ++writes_;
  value_set_ = true;
  value_ = std::move(value);
}

std::optional<std::string_view> Draft::row(std::string_view name, std::size_t likely_bytes) {
  if (const auto own = rows_.find(name); own != rows_.end()) return own->second;
  if (const auto known = base_.rows.find(name); known != base_.rows.end()) {
    return known->second.body;
  }
  INVARIANT(is_row_name(name));
  if (missing_rows_.emplace(name).second) missing_bytes_ += likely_bytes;
  return std::nullopt;
}

void Draft::set_row(std::string_view name, std::optional<std::string> content) {
  INVARIANT(is_row_name(name));
  ++writes_;
  written_bytes_ += name.size() + (content ? content->size() : 0);
  rows_.insert_or_assign(std::string(name), std::move(content));
}

std::uint64_t Draft::random_number() {
  if (!*seed_) *seed_ = random_.next();
  ++numbers_drawn_;
  return XXH3_64bits_withSeed(&numbers_drawn_, sizeof numbers_drawn_, **seed_);
}

Head Draft::into_head(const Ballot& ballot) {
  const Head& old = base_.head;
  Head head{.applied = old.applied, .forgot = old.forgot};
  if (value_set_) {
    head.value = std::move(value_);
  } else {
    head.value = old.value;
  }
  if (writes_ > 0) head.note_change(ballot);

  for (const auto& change : old.changes) {
    if (rows_.contains(change.name)) continue;
    const auto known = base_.rows.find(change.name);
    if (known == base_.rows.end()) {
      missing_rows_.insert(change.name);
    } else {
      head.changes.push_back({change.name, known->second});
    }
  }
  const auto carried = static_cast<std::ptrdiff_t>(head.changes.size());
  for (auto& [name, content] : rows_) head.changes.push_back({name, {ballot, std::move(content)}});
  std::inplace_merge(head.changes.begin(), head.changes.begin() + carried, head.changes.end(),
                     [](const RowChange& a, const RowChange& b) { return a.name < b.name; });
  return head;
}

}  // namespace gyre
