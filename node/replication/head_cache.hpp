#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/functional/function_ref.h>

#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "ring/support/time.hpp"
#include "storage/record.hpp"

namespace gyre {

// A hash table of heads within a fixed number of bytes. Entries lie end to end in blocks, in the
// order of their arrival, so that a key costs about 100 bytes more than its own, the allocator
// fragments nothing, and eviction reads memory in sequence.
class HeadCache {
 public:
  class Entry {
   public:
    std::string_view key() const { return {bytes(), key_size_}; }

    // The disk has the head if this does not.
    bool has_head() const { return has_head_; }
    RecordView head() const;

    Ballot promise() const { return promise_.get(); }
    void set_promise(const Ballot& ballot) { promise_.set(ballot); }

    // An entry moves when its head changes size. Until the next trim(), this finds it.
    Entry& latest() { return moved_ ? next_->latest() : *this; }

    std::uint64_t last_write = 0;
    Instant held_until;
    std::uint32_t line = 0;

   private:
    friend HeadCache;

    struct [[gnu::packed]] PackedBallot {
      std::uint64_t counter = 0;
      Epoch epoch = 0;
      MemberNumber node{};
      std::uint32_t boot = 0;

      Ballot get() const { return {epoch, counter, node, boot}; }
      void set(const Ballot& from) { *this = {from.counter, from.epoch, from.node, from.boot}; }
    };

    // The key and then the body follow it in memory.
    const char* bytes() const { return reinterpret_cast<const char*>(this + 1); }
    char* bytes() { return reinterpret_cast<char*>(this + 1); }
    std::size_t footprint() const { return sizeof(Entry) + key_size_ + room_; }

    std::uint32_t key_size_ : 28 = 0;
    bool has_head_ : 1 = false;
    bool has_body_ : 1 = false;
    bool recently_used_ : 1 = false;
    bool moved_ : 1 = false;
    Entry* next_ = nullptr;  // In its bucket, or where it has moved to.
    std::uint32_t body_size_ = 0;
    std::uint32_t room_ = 0;  // For the body.
    PackedBallot promise_;
    PackedBallot version_;
  };

  explicit HeadCache(std::size_t capacity_bytes);

  // Null if it is absent.
  Entry* find(std::string_view key) const { return link_to(key); }
  Entry* use(std::string_view key);

  // `key` is absent.
  Entry& add(std::string_view key);

  // None drops it. `head` does not lie in the cache.
  void set_head(Entry& entry, const std::optional<RecordView>& head);

  // Brings these entries into the processor's cache. Fetching many at once overlaps the misses,
  // which otherwise are most of a replica's work.
  void prefetch(std::span<const std::string_view> keys) const;

  void for_each(absl::FunctionRef<void(const Entry&)> visit) const;

  bool needs_trim() const { return bytes_ > capacity_bytes_ || !vacated_.empty(); }

  // Evicts the oldest entries, with a second chance for those used since, and moves others.
  // `release` hears of each that is to go, and may refuse.
  void trim(absl::FunctionRef<bool(const Entry&)> release);

  std::size_t bytes() const { return bytes_; }

 private:
  struct Block {
    std::unique_ptr<char[]> memory;
    std::size_t size = 0;
    std::size_t used = 0;
  };
  using Blocks = std::list<Block>;

  Entry*& bucket_of(std::string_view key) const;
  Entry*& link_to(std::string_view key) const;
  Entry& place(const Entry& model, std::string_view key, std::size_t room);
  Blocks::iterator add_block(std::size_t size);
  Entry& move(Entry& entry, std::size_t room);
  void empty_oldest_block(bool second_chances, absl::FunctionRef<bool(const Entry&)> release);

  std::size_t capacity_bytes_;
  std::size_t block_bytes_;
  // Sized once from the capacity, since growing a table this large would stall the loop.
  mutable std::vector<Entry*> buckets_;
  std::size_t bytes_;
  Blocks blocks_;  // Oldest first.
  Blocks::iterator open_ = blocks_.end();
  std::unique_ptr<char[]> spare_;
  absl::flat_hash_map<const Entry*, Blocks::iterator> lone_;  // Large ones have a block each.
  Blocks vacated_;
  std::size_t usual_room_ = 0;  // A guess that spares most new entries a move.
};

}  // namespace gyre
