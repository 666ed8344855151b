#include "node/sync/records.hpp"

#include <algorithm>
#include <span>
#include <utility>

namespace gyre {

bool Finding::unanimous() const {
  return std::all_of(versions.begin(), versions.end(),
                     [&](const Ballot& version) { return version == record.version; });
}

bool Listings::add(const std::vector<Page>& pages) {
  const KeySpan asked = span_;
  for (const auto& page : pages) {
    auto records = unpack(page);
    if (!records || page.end <= asked.begin || page.end > asked.end) return false;
    span_.end = std::min(span_.end, page.end);
    if (page.kind == Page::Kind::same && !lists_.empty()) {
      lists_.emplace_back();
    } else if (page.kind == Page::Kind::records) {
      lists_.push_back(std::move(records));
    } else {
      return false;
    }
  }
  return !pages.empty();
}

std::vector<Finding> Listings::line_up() && {
  auto lists = std::exchange(lists_, {});
  std::vector<std::span<KeyedRecord>> rests;
  for (auto& list : lists) {
    auto& rest = rests.emplace_back();
    if (!list) continue;
    rest = {std::ranges::lower_bound(*list, span_.begin, {}, &KeyedRecord::key),
            std::ranges::lower_bound(*list, span_.end, {}, &KeyedRecord::key)};
  }
  std::vector<Finding> findings;
  findings.reserve(rests.front().size());
  for (;;) {
    KeyedRecord* lowest = nullptr;
    for (const auto& rest : rests) {
      if (!rest.empty() && (lowest == nullptr || rest.front().key < lowest->key)) {
        lowest = &rest.front();
      }
    }
    if (lowest == nullptr) return findings;
    Finding& finding = findings.emplace_back();
    finding.key = std::move(lowest->key);
    for (std::size_t i = 0; i < rests.size(); ++i) {
      auto& rest = rests[i];
      Ballot version = lists[i] ? Ballot() : finding.versions.front();
      if (!rest.empty() && (&rest.front() == lowest || rest.front().key == finding.key)) {
        version = rest.front().record.version;
        if (version > finding.record.version) finding.record = std::move(rest.front().record);
        rest = rest.subspan(1);
      }
      finding.versions.push_back(version);
    }
  }
}

}  // namespace gyre
