#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "node/resp/reply.hpp"
#include "node/resp/request.hpp"
#include "node/runtime/operation.hpp"

// How keys are laid out in a partition.
//
// The key that equals its partition's name has its entry in the head; any other has it in a row.
// An entry is a byte for format and type, the expiry if there is one (8 bytes, big-endian), and
// then the value; or only its size (4 bytes), if it is large enough to be kept in chunk rows.
namespace gyre {

inline constexpr std::size_t kMaxInlineValueBytes = 16 * kKiB;
inline constexpr std::size_t kChunkBytes = 64 * kKiB;

// Milliseconds since 1970, above zero. A key lives through that millisecond.
using Expiry = std::optional<std::int64_t>;

// The row that holds the key's entry; empty if the head does.
std::string key_row_name(std::string_view key);

// When the key with this entry is first seen as expired, if ever.
std::optional<WallTime> expiry_of_entry(std::string_view entry);

class Keys;

// One key as it was when opened. A change spends the handle: open the key again to see the result.
class Key {
 public:
  bool exists() const { return exists_; }
  std::size_t size() const { return size_; }
  Expiry expiry() const { return expiry_; }

  // The value, unless the key is absent or the value is in chunks.
  std::optional<std::string_view> small_value() const;

  // Replies with the value, or null. This can fail the run, so it comes before any change.
  void reply_value(Reply& reply) const;

  // An expiry that is not in the future erases the key.
  void assign(std::string_view value, Expiry expiry);
  void set_expiry(Expiry expiry);

  void append(std::string_view suffix);
  void erase();

 private:
  friend class Keys;
  Key(Keys& keys, std::string_view name);

  bool decode(std::string_view entry);
  bool is_due(Expiry expiry) const;
  std::string_view read_chunk(std::size_t index) const;
  void write_chunks(std::size_t index, std::string_view start, std::string_view rest);
  void erase_chunks_from(std::size_t index);
  void write_entry(std::size_t size, Expiry expiry, std::string_view value);

  Keys& keys_;
  std::string_view name_;
  std::string row_;
  bool exists_ = false;
  std::size_t size_ = 0;
  Expiry expiry_;
  std::string_view inline_value_;
};

// The keys of one partition, for one run of a command. Once the run has a fault, changes are
// ignored and its reply is void, so commands need not check.
class Keys {
 public:
  enum class Fault : std::uint8_t { none, undecodable, over_allowance };

  // `allowance` is how many bytes of values the run may put in its reply.
  Keys(PartitionView& partition, std::size_t allowance)
      : partition_(partition), allowance_(allowance) {}

  // Deletes the key if it has expired. `name` outlives the handle.
  Key open(std::string_view name);

  std::int64_t now_ms() const;
  Fault fault() const { return fault_; }

 private:
  friend class Key;

  // An empty `row` is the head.
  void write(std::string_view row, std::optional<std::string> content);
  void fail(Fault fault);

  PartitionView& partition_;
  std::size_t allowance_;
  Fault fault_ = Fault::none;
};

}  // namespace gyre
