#include "node/sync/records.hpp"

#include <xxhash.h>

#include <algorithm>
#include <array>
#include <boost/endian/buffers.hpp>
#include <map>
#include <utility>

namespace gyre {

std::uint64_t digest_of(std::string_view key, const Ballot& version) {
  using Word = boost::endian::little_uint64_buf_t;
  const std::array words{Word(XXH3_64bits(key.data(), key.size())), Word(version.epoch),
                         Word(version.counter), Word(static_cast<std::uint64_t>(version.node)),
                         Word(version.boot)};
  return XXH3_64bits(words.data(), sizeof words);
}

std::uint64_t digest_of(const std::vector<KeyedRecord>& records) {
  std::uint64_t digest = 0;
  for (const auto& [key, record] : records) digest += digest_of(key, record.version);
  return digest;
}

bool Finding::unanimous() const {
  return std::all_of(versions.begin(), versions.end(),
                     [&](const Ballot& version) { return version == record.version; });
}

std::vector<Finding> line_up(std::vector<Page> pages, const KeySpan& span) {
  std::map<std::string, Finding> by_key;
  for (std::size_t i = 0; i < pages.size(); ++i) {
    for (auto& [key, record] : pages[i].records) {
      if (!span.contains(key)) continue;
      Finding& finding = by_key.try_emplace(by_key.end(), std::move(key))->second;
      finding.versions.resize(pages.size());
      finding.versions[i] = record.version;
      if (record.version > finding.record.version) finding.record = std::move(record);
    }
  }
  std::vector<Finding> findings;
  findings.reserve(by_key.size());
  while (!by_key.empty()) {
    auto entry = by_key.extract(by_key.begin());
    Finding& finding = findings.emplace_back(std::move(entry.mapped()));
    finding.key = std::move(entry.key());
    for (std::size_t i = 1; i < pages.size(); ++i) {
      if (pages[i].kind == Page::Kind::same) finding.versions[i] = finding.versions.front();
    }
  }
  return findings;
}

std::optional<std::string> common_end(const std::vector<Page>& pages, const KeySpan& span) {
  if (pages.empty()) return std::nullopt;
  std::string end = span.end;
  for (const auto& page : pages) {
    if (page.kind == Page::Kind::damaged || page.end <= span.begin || page.end > span.end)
      return std::nullopt;
    end = std::min(end, page.end);
  }
  return end;
}

}  // namespace gyre
