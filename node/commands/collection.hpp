#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "node/commands/keys.hpp"
#include "node/commands/tree/page_store.hpp"
#include "node/commands/tree/tree.hpp"

namespace gyre {

// A hash, set, sorted set or list, for one run of a command. An absent key is an empty one, and a
// key of another type is a fault.
//
// Its entry holds the id and the last number of its rows, and the height and root of each tree.
class Collection {
 public:
  Collection(Keys& keys, std::string_view name, KeyType type)
      : Collection(keys.open(name, type), type) {}

  // `key` is absent or of that type.
  Collection(Key key, KeyType type);

  std::uint64_t size() const { return items.size(); }
  bool empty() const { return size() == 0; }
  KeyType type() const { return type_; }

  // What it takes in its entry and its rows, roughly.
  std::uint64_t stored_bytes() const;
  bool has_pages() const { return items.height() != 0 || by_score.height() != 0; }

  // A member's key in `items`: its 64-bit hash, big-endian, and then itself.
  std::string_view key_of(std::string_view member);
  const Item* find(std::string_view member) { return items.find(key_of(member)); }

  // Reads some of `items`, with the values that lie outside.
  std::vector<Item> read_values(Ranks ranks);

  void clear();

  // Writes the changes, if any, and deletes the key if nothing is left. Spends the handle.
  void save();

  PageStore store;

  // Of a list, the elements as values without keys. Otherwise the members, with their values or
  // scores.
  Tree items{store};

  // Of a sorted set only: each key is a score and its member.
  Tree by_score{store};

 private:
  bool decode(std::string_view body);

  Key key_;
  KeyType type_;
};

// Keys in both trees begin with a number of 8 bytes, which the member follows.
std::uint64_t number_of(std::string_view key);
std::string_view member_of(std::string_view key);

}  // namespace gyre
