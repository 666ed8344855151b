#include "storage/journal_index.hpp"

#include <xxhash.h>

#include <algorithm>
#include <bitset>
#include <boost/endian/conversion.hpp>
#include <cstring>

#include "ring/support/bytes.hpp"
#include "ring/support/invariant.hpp"

namespace gyre {
namespace {

constexpr std::size_t kLeafEntries = 128;
constexpr std::size_t kLeafBytes = std::size_t{32} << 10U;  // Every entry begins below this.
constexpr std::size_t kCacheLine = 64;

struct [[gnu::packed]] PackedSpot {
  std::uint32_t size;
  std::uint32_t checksum;
  std::uint32_t low_offset;
  std::uint8_t high_offset_and_file;
};

PackedSpot pack(const Spot& spot) {
  INVARIANT(spot.offset >> 39U == 0);
  return {spot.size, spot.checksum, static_cast<std::uint32_t>(spot.offset),
          static_cast<std::uint8_t>((spot.offset >> 32U) * 2 + spot.file)};
}

Spot unpack(const PackedSpot& packed) {
  const unsigned both = packed.high_offset_and_file;
  return {std::uint64_t{both / 2} << 32U | packed.low_offset, packed.size, packed.checksum,
          both % 2};
}

std::uint64_t head_of(std::string_view key) {
  std::array<unsigned char, sizeof(std::uint64_t)> bytes{};
  if (key.size() >= bytes.size()) {
    std::memcpy(bytes.data(), key.data(), bytes.size());
  } else {
    std::ranges::copy(key, bytes.begin());
  }
  return boost::endian::load_big_u64(bytes.data());
}

std::size_t common_prefix(std::string_view a, std::string_view b) {
  return static_cast<std::size_t>(std::ranges::mismatch(a, b).in1 - a.begin());
}

// Never zero, so that an erasure of the empty key counts.
std::uint64_t weight(std::string_view key, const Spot& spot) {
  return 1 + key.size() + spot.value_bytes();
}

}  // namespace

// Holds the keys from its fence up to the next leaf's. An entry is a spot and the rest of a key.
class JournalIndex::Leaf {
 public:
  Leaf(std::string fence, const std::optional<std::string>& next)
      : shared_(next ? common_prefix(fence, *next) : 0), fence_(std::move(fence)) {}

  const std::string& fence() const { return fence_; }
  std::string_view prefix() const { return {fence_.data(), shared_}; }
  std::size_t size() const { return size_; }
  bool full() const { return size_ == kLeafEntries || entries_.size() >= kLeafBytes; }
  std::size_t memory() const { return sizeof(Leaf) + fence_.size() + entries_.capacity(); }

  std::string_view suffix(std::size_t i) const {
    const std::size_t end = i + 1 < size_ ? starts_[i + 1] : entries_.size();
    return {entries_.data() + starts_[i] + sizeof(PackedSpot), entries_.data() + end};
  }

  Spot spot(std::size_t i) const {
    PackedSpot packed{};
    std::memcpy(&packed, &entries_[starts_[i]], sizeof packed);
    return unpack(packed);
  }

  void set_spot(std::size_t i, const Spot& spot) {
    const PackedSpot packed = pack(spot);
    std::memcpy(&entries_[starts_[i]], &packed, sizeof packed);
  }

  // Calls `visit` with each entry's number and key.
  template <typename Visit>
  void for_each(Visit visit) const {
    std::string key(prefix());
    for (std::size_t i = 0; i < size_; ++i) {
      key.resize(shared_);
      visit(i, std::string_view(key.append(suffix(i))));
    }
  }

  // Returns size() if it has none.
  std::size_t find(std::string_view key, unsigned char print) const {
    std::size_t i = next_with(print, 0);
    while (i < size_ && suffix(i) != key.substr(shared_)) i = next_with(print, i + 1);
    return i;
  }

  void add(std::string_view key, unsigned char print, const Spot& spot) {
    const std::size_t needed = entries_.size() + sizeof(PackedSpot) + key.size() - shared_;
    // Doubling would leave a quarter of the memory unused.
    if (needed > entries_.capacity()) entries_.reserve(needed + entries_.size() / 8);
    append(print, pack(spot), key.substr(shared_));
  }

  // Takes those of the other leaf's entries that are `chosen`.
  template <typename Chosen>
  void take_from(const Leaf& other, Chosen chosen) {
    std::array<bool, kLeafEntries> taken{};
    std::size_t bytes = entries_.size();
    other.for_each([&](std::size_t i, std::string_view key) {
      taken[i] = chosen(i, key);
      if (taken[i]) bytes += sizeof(PackedSpot) + key.size() - shared_;
    });
    entries_.reserve(bytes);
    other.for_each([&](std::size_t i, std::string_view key) {
      if (taken[i]) append(other.prints_[i], pack(other.spot(i)), key.substr(shared_));
    });
  }

  // In place. Were each leaf allocated anew by the thread that erases, the index would be held
  // twice, since an allocator keeps freed memory for the thread that first asked for it.
  template <typename Unwanted>
  void erase_if(Unwanted unwanted) {
    std::bitset<kLeafEntries> erased;
    for_each([&](std::size_t i, std::string_view key) { erased[i] = unwanted(i, key); });
    std::uint32_t kept = 0;
    std::size_t end = 0;
    for (std::size_t i = 0; i < size_; ++i) {
      if (erased[i]) continue;
      const std::size_t bytes = sizeof(PackedSpot) + suffix(i).size();
      std::memmove(&entries_[end], &entries_[starts_[i]], bytes);
      prints_[kept] = prints_[i];
      starts_[kept++] = static_cast<std::uint16_t>(end);
      end += bytes;
    }
    size_ = kept;
    entries_.resize(end);
    if (end < entries_.capacity() / 4 * 3) entries_.shrink_to_fit();
  }

  // What its entries would take in a leaf with a prefix of only `shared` bytes.
  std::size_t bytes_with(std::size_t shared) const {
    return entries_.size() + size_ * (shared_ - shared);
  }

  // GCC drops the call of a function that only prefetches, unless it is inlined.
  [[gnu::always_inline]] void prefetch() const {
    for (std::size_t at = 0; at < sizeof(Leaf); at += kCacheLine) {
      __builtin_prefetch(reinterpret_cast<const char*>(this) + at);
    }
  }

  // Those that a key with this print may be, and the place for a new one.
  [[gnu::always_inline]] void prefetch_entries(unsigned char print) const {
    std::size_t i = next_with(print, 0);
    if (i == size_) __builtin_prefetch(entries_.data() + entries_.size());
    for (; i < size_; i = next_with(print, i + 1)) {
      __builtin_prefetch(&entries_[starts_[i]]);
      __builtin_prefetch(suffix(i).data() + suffix(i).size());
    }
  }

 private:
  std::size_t next_with(unsigned char print, std::size_t from) const {
    const auto* found =
        static_cast<const unsigned char*>(std::memchr(prints_.data() + from, print, size_ - from));
    return found == nullptr ? size_ : static_cast<std::size_t>(found - prints_.data());
  }

  void append(unsigned char print, const PackedSpot& spot, std::string_view suffix) {
    INVARIANT(!full());
    prints_[size_] = print;
    starts_[size_++] = static_cast<std::uint16_t>(entries_.size());
    for (const auto part : {bytes_of(spot), suffix}) {
      entries_.insert(entries_.end(), part.begin(), part.end());
    }
  }

  std::uint32_t size_ = 0;
  std::uint32_t shared_;
  std::vector<char> entries_;
  std::string fence_;
  std::array<unsigned char, kLeafEntries> prints_{};
  std::array<std::uint16_t, kLeafEntries> starts_{};
};

struct JournalIndex::Probe {
  std::uint64_t head;
  std::size_t leaf;
  unsigned char print;
};

JournalIndex::JournalIndex() : heads_{0} {
  memory_ = leaves_.emplace_back(std::make_unique<Leaf>("", std::nullopt))->memory();
}

JournalIndex::~JournalIndex() = default;

// The searches go in step, so that they wait for memory together, and without branches, half of
// which would be mispredicted.
void JournalIndex::search(std::span<Probe> probes) const {
  for (std::size_t count = heads_.size(); count > 1; count -= count / 2) {
    const std::size_t half = count / 2;
    for (Probe& probe : probes) {
      probe.leaf += half * static_cast<std::size_t>(heads_[probe.leaf + half] <= probe.head);
    }
  }
}

std::size_t JournalIndex::leaf_of(std::string_view key) const {
  Probe probe{.head = head_of(key)};
  search({&probe, 1});
  return leaf_of(key, probe);
}

std::size_t JournalIndex::leaf_of(std::string_view key, const Probe& searched) const {
  const std::uint64_t head = searched.head;
  const std::size_t last = searched.leaf;
  if (heads_[last] != head) return last;
  const auto first = std::ranges::lower_bound(heads_, head) - heads_.begin();
  const auto after = std::upper_bound(
      leaves_.begin() + first, leaves_.begin() + static_cast<std::ptrdiff_t>(last) + 1, key,
      [](std::string_view key, const auto& leaf) { return key < leaf->fence(); });
  return static_cast<std::size_t>(after - leaves_.begin()) - 1;
}

void JournalIndex::aim(std::span<const std::string_view> keys, std::span<Probe> probes) const {
  INVARIANT(keys.size() <= probes.size());
  probes = probes.first(keys.size());
  for (std::size_t i = 0; i < keys.size(); ++i) {
    const auto print = static_cast<unsigned char>(XXH3_64bits(keys[i].data(), keys[i].size()));
    probes[i] = {head_of(keys[i]), 0, print};
  }
  search(probes);
  for (std::size_t i = 0; i < keys.size(); ++i) probes[i].leaf = leaf_of(keys[i], probes[i]);
  for (const Probe& probe : probes) leaves_[probe.leaf]->prefetch();
  for (const Probe& probe : probes) leaves_[probe.leaf]->prefetch_entries(probe.print);
}

void JournalIndex::put(std::span<const std::string_view> keys, std::span<const Spot> spots) {
  std::array<Probe, kBatch> probes;
  aim(keys, probes);
  const std::size_t leaves_at_aim = leaves_.size();
  for (std::size_t i = 0; i < keys.size(); ++i) {
    const auto key = keys[i];
    auto [head, at, print] = probes[i];
    if (leaves_.size() != leaves_at_aim) at = leaf_of(key);
    live_bytes_[spots[i].file] += weight(key, spots[i]);
    if (const auto found = leaves_[at]->find(key, print); found < leaves_[at]->size()) {
      const Spot former = leaves_[at]->spot(found);
      live_bytes_[former.file] -= weight(key, former);
      leaves_[at]->set_spot(found, spots[i]);
      continue;
    }
    for (; leaves_[at]->full(); at = leaf_of(key)) split(at, key);
    memory_ -= leaves_[at]->memory();
    leaves_[at]->add(key, print, spots[i]);
    memory_ += leaves_[at]->memory();
  }
}

void JournalIndex::find(std::span<const std::string_view> keys,
                        std::span<std::optional<Spot>> spots) const {
  std::array<Probe, kBatch> probes;
  aim(keys, probes);
  for (std::size_t i = 0; i < keys.size(); ++i) {
    const Leaf& leaf = *leaves_[probes[i].leaf];
    const auto found = leaf.find(keys[i], probes[i].print);
    spots[i] = found < leaf.size() ? std::optional(leaf.spot(found)) : std::nullopt;
  }
}

std::optional<std::string> JournalIndex::fence_after(std::size_t at) const {
  return at + 1 < leaves_.size() ? std::optional(leaves_[at + 1]->fence()) : std::nullopt;
}

std::optional<std::string> JournalIndex::list(std::string_view from, Filter wanted,
                                              std::vector<Entry>& ascending) const {
  const std::size_t at = leaf_of(from);
  const Leaf& leaf = *leaves_[at];
  std::vector<std::pair<std::uint64_t, std::size_t>> order;
  leaf.for_each([&](std::size_t i, std::string_view key) {
    if (key >= from && wanted(key, leaf.spot(i))) order.emplace_back(head_of(leaf.suffix(i)), i);
  });
  std::ranges::sort(order, [&](const auto& a, const auto& b) {
    return a.first != b.first ? a.first < b.first : leaf.suffix(a.second) < leaf.suffix(b.second);
  });
  for (const auto& [head, i] : order) {
    std::string& key = ascending.emplace_back(Entry{.spot = leaf.spot(i)}).key;
    key.reserve(leaf.prefix().size() + leaf.suffix(i).size());
    key.append(leaf.prefix()).append(leaf.suffix(i));
  }
  return fence_after(at);
}

std::optional<std::string> JournalIndex::erase(std::string_view from, Filter unwanted) {
  const std::size_t at = leaf_of(from);
  Leaf& leaf = *leaves_[at];
  auto next = fence_after(at);
  memory_ -= leaf.memory();
  leaf.erase_if([&](std::size_t i, std::string_view key) {
    const Spot spot = leaf.spot(i);
    if (key < from || !unwanted(key, spot)) return false;
    live_bytes_[spot.file] -= weight(key, spot);
    return true;
  });
  memory_ += leaf.memory();
  if (at > 0) merge_with_previous(at);
  return next;
}

// In the middle, counting the newcomer: a leaf may be full with one long key.
void JournalIndex::split(std::size_t at, std::string_view newcomer) {
  const Leaf& leaf = *leaves_[at];
  std::vector<std::pair<std::uint64_t, std::string_view>> suffixes;
  suffixes.reserve(leaf.size() + 1);
  for (std::size_t i = 0; i <= leaf.size(); ++i) {
    const auto suffix = i < leaf.size() ? leaf.suffix(i) : newcomer.substr(leaf.prefix().size());
    suffixes.emplace_back(head_of(suffix), suffix);
  }
  const auto middle = suffixes.begin() + std::ssize(suffixes) / 2;
  std::nth_element(suffixes.begin(), middle, suffixes.end());
  const auto below = std::max_element(suffixes.begin(), middle)->second;
  std::string fence(leaf.prefix());
  fence += middle->second.substr(0, common_prefix(below, middle->second) + 1);

  auto lower = std::make_unique<Leaf>(leaf.fence(), fence);
  auto upper = std::make_unique<Leaf>(fence, fence_after(at));
  lower->take_from(leaf, [&](std::size_t, std::string_view key) { return key < fence; });
  upper->take_from(leaf, [&](std::size_t, std::string_view key) { return key >= fence; });
  replace(at, std::move(lower));
  memory_ += upper->memory();
  const auto after = static_cast<std::ptrdiff_t>(at) + 1;
  heads_.insert(heads_.begin() + after, head_of(fence));
  leaves_.insert(leaves_.begin() + after, std::move(upper));
}

// Only if the result is at most half full.
void JournalIndex::merge_with_previous(std::size_t at) {
  const Leaf& lower = *leaves_[at - 1];
  const Leaf& upper = *leaves_[at];
  if (lower.size() + upper.size() > kLeafEntries / 2) return;
  auto both = std::make_unique<Leaf>(lower.fence(), fence_after(at));
  const std::size_t shared = both->prefix().size();
  if (lower.bytes_with(shared) + upper.bytes_with(shared) > kLeafBytes / 2) return;
  for (const Leaf* leaf : {&lower, &upper}) {
    both->take_from(*leaf, [](std::size_t, std::string_view) { return true; });
  }
  memory_ -= upper.memory();
  replace(at - 1, std::move(both));
  heads_.erase(heads_.begin() + static_cast<std::ptrdiff_t>(at));
  leaves_.erase(leaves_.begin() + static_cast<std::ptrdiff_t>(at));
}

void JournalIndex::replace(std::size_t at, std::unique_ptr<Leaf> replacement) {
  memory_ = memory_ - leaves_[at]->memory() + replacement->memory();
  leaves_[at] = std::move(replacement);
}

}  // namespace gyre
