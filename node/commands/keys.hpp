#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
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
// then a body. That of a string is the value; or only its size (4 bytes), if it is large enough to
// be kept in chunk rows. For the other types, see collection.hpp.
namespace gyre {

inline constexpr std::size_t kMaxInlineValueBytes = 16 * kKiB;
inline constexpr std::size_t kChunkBytes = 64 * kKiB;

// Of a hash's field, or a member of a set or sorted set.
inline constexpr std::size_t kMaxMemberBytes = 64 * kKiB;

constexpr std::size_t chunks_for(std::size_t bytes) {
  return (bytes + kChunkBytes - 1) / kChunkBytes;
}

// Milliseconds since 1970, above zero. A key lives through that millisecond.
using Expiry = std::optional<std::int64_t>;

enum class KeyType : std::uint8_t { string, hash, set, zset, list };

// As TYPE gives it.
std::string_view type_name(KeyType type);

// The row that holds the key's entry; empty if the head does.
std::string key_row_name(std::string_view key);

// When the key with this entry is first seen as expired, if ever.
std::optional<WallTime> expiry_of_entry(std::string_view entry);

// "none" if the bytes are not an entry.
std::string_view type_name_of_entry(std::string_view entry);

class Keys;

// One key as it was when opened. A change spends the handle: open the key again to see the result.
class Key {
 public:
  Keys& keys() const { return keys_; }
  bool exists() const { return exists_; }
  KeyType type() const { return type_; }  // An absent key's is `string`.
  Expiry expiry() const { return expiry_; }

  // An expiry that is not in the future erases the key. These take a key of any type.
  void assign(std::string_view value, Expiry expiry);
  void set_expiry(Expiry expiry);
  void erase();

  // Moves the value and expiry to an absent key. Only a string in chunks has to be copied.
  void move_to(Key& target);

  // Of a string.
  std::size_t size() const { return size_; }

  // The value, unless the key is absent or the value is in chunks.
  std::optional<std::string_view> small_value() const;

  // The bytes from `index` * kChunkBytes on, at most that many. Empty past the end.
  std::string_view chunk(std::size_t index) const;

  // Part of the value, which must lie within it. Empty after a fault.
  std::string read(std::size_t offset, std::size_t size) const;

  // Replies with the value, or null. The first reserves the memory for it.
  void reply_value(Reply& reply) const;
  void reply_reserved_value(Reply& reply) const;

  // Grows the string to `size`, with zeros, and replaces the chunks given, which have the sizes
  // that they will then need.
  void patch(std::size_t size, std::map<std::size_t, std::string> chunks);

  // For a collection, which sees to its rows itself. Its body is appended to begin_entry().
  std::string_view body() const { return body_; }
  std::string begin_entry(KeyType type, std::size_t likely_bytes) const;
  void set_entry(std::string entry);
  void erase_entry();

 private:
  friend class Keys;
  Key(Keys& keys, std::string_view name);

  bool decode(std::string_view entry);
  void forget();
  bool is_due(Expiry expiry) const;
  void free_rows(std::size_t chunks_kept);
  void write_entry(KeyType type, std::size_t size, Expiry expiry, std::string_view body);

  Keys& keys_;
  std::string_view name_;
  std::string row_;
  bool exists_ = false;
  KeyType type_ = KeyType::string;
  std::size_t size_ = 0;
  Expiry expiry_;
  std::string_view body_;  // Empty for a string in chunks.
};

// On whose behalf a command runs.
class CommandCaller {
 public:
  virtual ~CommandCaller() = default;

  virtual std::uint32_t db() const = 0;

  // Whether the run may hold so many bytes in all.
  virtual bool grant(std::size_t bytes) const = 0;
};

// The keys of one partition, for one run of a command. Changes are held back until it is destroyed.
// If the run has a fault by then, they are dropped and its reply is void, so commands need not
// check. A row that has yet to be fetched is a fault too.
class Keys {
 public:
  enum class Fault : std::uint8_t {
    none,
    undecodable,
    over_allowance,
    wrong_type,
    member_too_large,
  };

  // `allowance` is the most bytes of values that the run may gather.
  Keys(PartitionView& partition, std::size_t allowance, const CommandCaller* caller = nullptr)
      : partition_(partition), allowance_(allowance), caller_(caller) {}
  ~Keys();
  Keys(const Keys&) = delete;
  Keys& operator=(const Keys&) = delete;

  // Deletes the key if it has expired. `name` outlives the handle.
  Key open(std::string_view name);

  // A key of another type is a fault, and seems absent.
  Key open(std::string_view name, KeyType type);

  // Deletes the key, and opens it.
  Key open_anew(std::string_view name);

  // Asks for memory for so many more bytes, before they are fetched. A refusal is a fault.
  bool reserve(std::size_t bytes);

  // All that was asked for, refused or not.
  std::size_t wanted() const { return wanted_; }

  std::int64_t now_ms() const;
  std::uint32_t db() const { return caller_->db(); }

  std::uint64_t random_number() { return partition_.random_number(); }

  // Rows other than entries. Reads do not see this run's writes, and last until its end.
  std::optional<std::string_view> read_row(std::string_view name, std::size_t likely_bytes) {
    return partition_.row(name, likely_bytes);
  }
  void write_row(std::string_view name, std::optional<std::string> content);

  // The row with one chunk of a value of `size` bytes. Empty, with a fault, if it does not fit.
  std::string_view read_chunk(std::string_view name, std::size_t size, std::size_t index);

  // The first fault counts.
  void fail(Fault fault);
  Fault fault() const { return fault_; }
  bool failed() const { return fault_ != Fault::none; }

 private:
  friend class Key;

  // An empty `row` is the head.
  std::optional<std::string_view> read_entry(std::string_view row);
  void write_entry(std::string_view row, std::optional<std::string> entry);

  PartitionView& partition_;
  std::size_t allowance_;
  const CommandCaller* caller_;
  std::size_t wanted_ = 0;
  bool refused_ = false;
  Fault fault_ = Fault::none;

  bool head_changed_ = false;
  std::optional<std::string> head_;
  std::map<std::string, std::optional<std::string>, std::less<>> rows_;
};

}  // namespace gyre
