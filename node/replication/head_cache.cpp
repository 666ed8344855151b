#include "node/replication/head_cache.hpp"

#include <absl/hash/hash.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <boost/container/small_vector.hpp>
#include <new>
#include <utility>

namespace gyre {
namespace {

constexpr std::size_t kBytesPerBucket = 128;
constexpr std::size_t kLeastBlocks = 64;
constexpr std::size_t kMostBlockBytes = std::size_t{256} << 10U;
constexpr std::size_t kLeastEntriesPerBlock = 8;

// A head grows by a ballot for each node that writes to it.
constexpr std::size_t kRoomToGrow = 16;
constexpr std::size_t kMostGuessedRoom = 512;

// If a trim finds nothing but recently used entries in so many blocks, they go all the same.
constexpr std::size_t kMostSparedBlocks = 4;

void prefetch_entry(const void* start) {
  constexpr std::size_t kLine = 64;
  constexpr std::size_t kUsualEntryBytes = 256;
  for (std::size_t offset = 0; offset <= kUsualEntryBytes; offset += kLine) {
    __builtin_prefetch(static_cast<const char*>(start) + offset);
  }
  // g++ drops calls to a function that only prefetches, as having no effect.
  std::atomic_signal_fence(std::memory_order_seq_cst);
}

}  // namespace

RecordView HeadCache::Entry::head() const {
  RecordView view{version_.get()};
  if (has_body_) view.body.emplace(bytes() + key_size_, body_size_);
  return view;
}

HeadCache::HeadCache(std::size_t capacity_bytes)
    : capacity_bytes_(capacity_bytes),
      block_bytes_(std::min(capacity_bytes / kLeastBlocks, kMostBlockBytes)),
      buckets_(std::bit_floor(std::max<std::size_t>(capacity_bytes / kBytesPerBucket, 1))),
      bytes_(buckets_.size() * sizeof(void*)) {}

HeadCache::Entry*& HeadCache::bucket_of(std::string_view key) const {
  return buckets_[absl::Hash<absl::string_view>()({key.data(), key.size()}) &
                  (buckets_.size() - 1)];
}

// The pointer to the key's entry, or else the null one that ends its bucket.
HeadCache::Entry*& HeadCache::link_to(std::string_view key) const {
  Entry** link = &bucket_of(key);
  while (*link != nullptr && (*link)->key() != key) link = &(*link)->next_;
  return *link;
}

HeadCache::Entry* HeadCache::use(std::string_view key) {
  Entry* entry = find(key);
  if (entry != nullptr && !entry->recently_used_) entry->recently_used_ = true;
  return entry;
}

HeadCache::Entry& HeadCache::add(std::string_view key) {
  Entry& entry = place({}, key, usual_room_);
  entry.next_ = std::exchange(bucket_of(key), &entry);
  return entry;
}

HeadCache::Entry& HeadCache::place(const Entry& model, std::string_view key, std::size_t room) {
  const std::size_t size =
      (sizeof(Entry) + key.size() + room + alignof(Entry) - 1) / alignof(Entry) * alignof(Entry);
  const bool lone = size > block_bytes_ / kLeastEntriesPerBlock;
  if (!lone && (open_ == blocks_.end() || open_->used + size > open_->size)) {
    open_ = add_block(block_bytes_);
  }
  const auto block = lone ? add_block(size) : open_;
  Entry& entry = *new (&block->memory[block->used]) Entry(model);
  block->used += size;
  if (lone) lone_.emplace(&entry, block);
  entry.key_size_ = static_cast<std::uint32_t>(key.size());
  entry.room_ = static_cast<std::uint32_t>(size - sizeof(Entry) - key.size());
  key.copy(entry.bytes(), key.size());
  return entry;
}

HeadCache::Blocks::iterator HeadCache::add_block(std::size_t size) {
  bytes_ += size;
  auto memory = size == block_bytes_ && spare_ ? std::move(spare_)
                                               : std::make_unique_for_overwrite<char[]>(size);
  return blocks_.insert(blocks_.end(), {std::move(memory), size});
}

// Leaves the body behind.
HeadCache::Entry& HeadCache::move(Entry& entry, std::size_t room) {
  Entry& successor = place(entry, entry.key(), room);
  link_to(entry.key()) = &successor;
  entry.moved_ = true;
  entry.next_ = &successor;
  if (const auto lone = lone_.extract(&entry)) {
    bytes_ -= lone.mapped()->size;
    vacated_.splice(vacated_.end(), blocks_, lone.mapped());
  }
  return successor;
}

void HeadCache::set_head(Entry& entry, const std::optional<RecordView>& head) {
  const std::string_view body = head ? head->body.value_or("") : "";
  const bool fits = body.size() <= entry.room_ && entry.room_ <= 2 * body.size() + kMostGuessedRoom;
  Entry& home = fits ? entry : move(entry, body.size() + kRoomToGrow);
  if (!fits && home.room_ <= kMostGuessedRoom) usual_room_ = home.room_;
  home.has_head_ = head.has_value();
  home.has_body_ = head && head->body;
  home.body_size_ = static_cast<std::uint32_t>(body.size());
  if (head) home.version_.set(head->version);
  body.copy(home.bytes() + home.key_size_, body.size());
}

void HeadCache::prefetch(std::span<const std::string_view> keys) const {
  boost::container::small_vector<Entry* const*, 32> links;
  for (const auto key : keys) __builtin_prefetch(links.emplace_back(&bucket_of(key)));
  for (const auto* link : links) {
    if (*link != nullptr) prefetch_entry(*link);
  }
  for (const auto* link : links) {
    if (*link != nullptr && (*link)->next_ != nullptr) prefetch_entry((*link)->next_);
  }
}

void HeadCache::for_each(absl::FunctionRef<void(const Entry&)> visit) const {
  for (const Block& block : blocks_) {
    for (std::size_t offset = 0; offset < block.used;) {
      const auto& entry = *std::launder(reinterpret_cast<const Entry*>(&block.memory[offset]));
      offset += entry.footprint();
      if (!entry.moved_) visit(entry);
    }
  }
}

void HeadCache::trim(absl::FunctionRef<bool(const Entry&)> release) {
  // Once round at the most, since all may be in use.
  const std::size_t count = blocks_.size();
  for (std::size_t done = 0; bytes_ > capacity_bytes_ && done < count; ++done) {
    empty_oldest_block(done < kMostSparedBlocks, release);
  }
  vacated_.clear();
}

void HeadCache::empty_oldest_block(bool second_chances,
                                   absl::FunctionRef<bool(const Entry&)> release) {
  const auto block = blocks_.begin();
  if (block == open_) open_ = blocks_.end();
  boost::container::small_vector<Entry*, 16> entries;
  for (std::size_t offset = 0; offset < block->used;) {
    auto* entry = std::launder(reinterpret_cast<Entry*>(&block->memory[offset]));
    offset += entry->footprint();
    if (!entry->moved_) __builtin_prefetch(&bucket_of(entries.emplace_back(entry)->key()));
  }
  for (Entry* entry : entries) {
    const bool spared = entry->recently_used_ && second_chances;
    entry->recently_used_ = false;
    if (!spared && release(*entry)) {
      link_to(entry->key()) = entry->next_;
      lone_.erase(entry);
    } else if (lone_.contains(entry)) {
      return blocks_.splice(blocks_.end(), blocks_, block);
    } else {
      Entry& successor = move(*entry, entry->room_);
      std::copy_n(entry->bytes() + entry->key_size_, entry->body_size_,
                  successor.bytes() + entry->key_size_);
    }
  }
  bytes_ -= block->size;
  if (block->size == block_bytes_) spare_ = std::move(block->memory);
  blocks_.erase(block);
}

}  // namespace gyre
