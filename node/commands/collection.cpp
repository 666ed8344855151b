#include "node/commands/collection.hpp"

#include <xxhash.h>

#include <algorithm>
#include <boost/endian/buffers.hpp>
#include <utility>

#include "node/wire/varint.hpp"
#include "ring/support/bytes.hpp"

namespace gyre {

Collection::Collection(Key key, KeyType type)
    : store(key.keys()), key_(std::move(key)), type_(type) {
  if (key_.exists() && !decode(key_.body())) store.keys.fail(Keys::Fault::undecodable);
}

bool Collection::decode(std::string_view body) {
  varint::Reader reader(body);
  store.id = reader.number();
  store.last_number = reader.number();
  const auto decode_tree = [&](Tree& tree) {
    const std::uint64_t height = reader.number();
    return height <= kMaxTreeHeight && tree.decode_root(reader.text(), height);
  };
  if (!decode_tree(items)) return false;
  if (type_ == KeyType::zset && (!decode_tree(by_score) || by_score.size() != size())) return false;
  return reader.at_end();
}

std::uint64_t Collection::stored_bytes() const {
  return items.totals().bytes + items.totals().outside_bytes + by_score.totals().bytes;
}

std::string_view Collection::key_of(std::string_view member) {
  const boost::endian::big_uint64_buf_t hash(XXH3_64bits(member.data(), member.size()));
  return store.keep(bytes_of(hash), member);
}

std::vector<Item> Collection::read_values(Ranks ranks) {
  auto found = items.read(ranks);
  store.load_values(found);
  return found;
}

void Collection::clear() {
  items.clear();
  by_score.clear();
}

void Collection::save() {
  if (!items.changed() && !by_score.changed()) return;
  items.rebalance();
  by_score.rebalance();
  if (type_ == KeyType::zset && by_score.size() != size()) {
    store.keys.fail(Keys::Fault::undecodable);
  }
  if (store.keys.failed()) return;
  store.dispose();
  if (empty()) return key_.erase_entry();

  const std::string roots[] = {items.store(), type_ == KeyType::zset ? by_score.store() : ""};
  std::string entry = key_.begin_entry(type_, roots[0].size() + roots[1].size() + 32);
  varint::put(entry, store.id);
  varint::put(entry, store.last_number);
  const auto add_tree = [&](const Tree& tree, const std::string& root) {
    varint::put(entry, tree.height());
    varint::put(entry, root.size());
    entry += root;
  };
  add_tree(items, roots[0]);
  if (type_ == KeyType::zset) add_tree(by_score, roots[1]);
  key_.set_entry(std::move(entry));
}

std::uint64_t number_of(std::string_view key) {
  boost::endian::big_uint64_buf_t number(0);
  key.copy(reinterpret_cast<char*>(&number), sizeof number);
  return number.value();
}

std::string_view member_of(std::string_view key) {
  return key.substr(std::min(key.size(), sizeof(std::uint64_t)));
}

}  // namespace gyre
