#pragma once

#include <absl/functional/function_ref.h>

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace gyre {

// Where the journal has an edit's value.
struct Spot {
  static constexpr std::uint32_t kErasure = 0xFFFFFFFF;

  std::uint64_t offset = 0;
  std::uint32_t size = kErasure;
  std::uint32_t checksum = 0;
  unsigned file = 0;  // 0 or 1.

  bool erases() const { return size == kErasure; }
  std::size_t value_bytes() const { return erases() ? 0 : size; }
  bool operator==(const Spot&) const = default;
};

// An ordered map from keys to spots that takes about 14 bytes more than each key. It is a sorted
// list of leaves. A leaf stores its keys without their common prefix and in no order, and finds
// them by a byte of their hash: only a listing or a split pays for sorting.
class JournalIndex {
 public:
  // The cache misses of so many keys overlap.
  static constexpr std::size_t kBatch = 32;

  struct Entry {
    std::string key;
    Spot spot;
  };

  JournalIndex();
  ~JournalIndex();

  // At most kBatch keys, with a spot for each.
  void put(std::span<const std::string_view> keys, std::span<const Spot> spots);
  void find(std::span<const std::string_view> keys, std::span<std::optional<Spot>> spots) const;

  // These two work on the keys from `from` to the end of its leaf, so that each call is short.
  // They return the key to go on from, unless that leaf was the last.
  using Filter = absl::FunctionRef<bool(std::string_view key, const Spot&)>;
  std::optional<std::string> list(std::string_view from, Filter wanted,
                                  std::vector<Entry>& ascending) const;
  std::optional<std::string> erase(std::string_view from, Filter unwanted);

  // Of the keys and values whose spots are in `file`.
  std::uint64_t live_bytes(unsigned file) const { return live_bytes_[file]; }

  std::size_t memory() const { return memory_; }

 private:
  class Leaf;
  struct Probe;

  void search(std::span<Probe> probes) const;
  std::size_t leaf_of(std::string_view key) const;
  std::size_t leaf_of(std::string_view key, const Probe& searched) const;
  void aim(std::span<const std::string_view> keys, std::span<Probe> probes) const;
  std::optional<std::string> fence_after(std::size_t at) const;
  void split(std::size_t at, std::string_view newcomer);
  void merge_with_previous(std::size_t at);
  void replace(std::size_t at, std::unique_ptr<Leaf> replacement);

  std::vector<std::unique_ptr<Leaf>> leaves_;
  std::vector<std::uint64_t> heads_;  // The first bytes of each leaf's fence, as a number.
  std::array<std::uint64_t, 2> live_bytes_{};
  std::size_t memory_ = 0;
};

}  // namespace gyre
