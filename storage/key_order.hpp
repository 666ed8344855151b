#pragma once

#include <leveldb/comparator.h>
#include <leveldb/slice.h>

#include <algorithm>
#include <string>

namespace gyre {

// Bytewise order, with short keys for a table's index. LevelDB's own keeps a whole key when the
// next differs from it by one in a byte, so a compaction of long keys could outgrow its input.
class KeyOrder final : public leveldb::Comparator {
 public:
  const char* Name() const override { return leveldb::BytewiseComparator()->Name(); }

  int Compare(const leveldb::Slice& a, const leveldb::Slice& b) const override {
    return a.compare(b);
  }

  void FindShortestSeparator(std::string* start, const leveldb::Slice& limit) const override {
    const auto differs =
        std::mismatch(start->begin(), start->end(), limit.data(), limit.data() + limit.size());
    // Raising any later byte keeps it below the limit.
    const auto at = start->find_first_not_of(
        '\xFF', static_cast<std::size_t>(differs.first - start->begin()) + 1);
    if (at == std::string::npos) return;
    start->resize(at + 1);
    start->back() = static_cast<char>(static_cast<unsigned char>(start->back()) + 1);
  }

  void FindShortSuccessor(std::string* key) const override {
    leveldb::BytewiseComparator()->FindShortSuccessor(key);
  }
};

}  // namespace gyre
