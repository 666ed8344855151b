#include "storage/salvage.hpp"

#include <leveldb/comparator.h>
#include <leveldb/env.h>
#include <leveldb/table_builder.h>

#include <algorithm>
#include <bit>
#include <boost/endian/conversion.hpp>

#include "storage/crc32c.hpp"
#include "storage/disk.hpp"
#include "storage/key_order.hpp"

// A table is data blocks, a filter block, a block that names the filter, an index block and a
// footer. Each block is followed by a compression type (always zero here) and a checksum of both.
namespace gyre {
namespace {

constexpr std::size_t kTrailerBytes = 5;
constexpr std::size_t kSequenceBytes = 8;  // They end each key in a table.
constexpr std::string_view kTableMagic = "\x57\xFB\x80\x8B\x24\x75\x47\xDB";
constexpr char kLastByteOfFilter = 11;

std::uint32_t stored_form(std::uint32_t crc) {
  return std::rotr(crc, 15) + 0xA282EAD8U;
}

std::uint32_t checksum_of(std::string_view bytes) {
  return stored_form(leveldb::crc32c::Extend(0, bytes.data(), bytes.size()));
}

template <std::size_t Bytes = 4>
std::uint32_t word_at(std::string_view bytes, std::size_t offset) {
  return boost::endian::endian_load<std::uint32_t, Bytes, boost::endian::order::little>(
      reinterpret_cast<const unsigned char*>(bytes.data() + offset));
}

// One that is malformed comes out larger than any file.
std::uint64_t take_varint(std::string_view& bytes) {
  std::uint64_t value = 0;
  for (unsigned shift = 0; shift < 56 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<unsigned char>(bytes.front());
    bytes.remove_prefix(1);
    value |= std::uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return value;
  }
  return std::uint64_t{1} << 56U;
}

struct Handle {
  std::uint64_t offset = 0;
  std::uint64_t size = 0;

  std::uint64_t end() const { return offset + size + kTrailerBytes; }
};

Handle take_handle(std::string_view& bytes) {
  return {take_varint(bytes), take_varint(bytes)};
}

// A block's content, or none if it is damaged.
using Block = std::optional<std::string_view>;

Block block_at(std::string_view table, Handle handle) {
  if (handle.end() > table.size()) return std::nullopt;
  const auto checked = table.substr(handle.offset, handle.size + 1);
  if (checksum_of(checked) != word_at(table, handle.end() - 4)) return std::nullopt;
  return checked.substr(0, handle.size);
}

// Finds a block's end by its checksum alone.
Block block_at_front(std::string_view bytes) {
  std::uint32_t crc = 0;
  for (std::size_t size = 0; size + kTrailerBytes <= bytes.size(); ++size) {
    crc = leveldb::crc32c::Extend(crc, &bytes[size], 1);
    if (bytes[size] == 0 && stored_form(crc) == word_at(bytes, size + 1)) {
      return bytes.substr(0, size);
    }
  }
  return std::nullopt;
}

struct Entry {
  std::string key;
  std::string_view value;
};

// Empty unless it is a data or index block.
std::vector<Entry> entries_of(Block block) {
  if (!block || block->size() < 4) return {};
  const auto restart_bytes = (std::uint64_t{word_at(*block, block->size() - 4)} + 1) * 4;
  if (restart_bytes > block->size()) return {};
  std::vector<Entry> entries;
  std::string key;
  for (auto rest = block->substr(0, block->size() - restart_bytes); !rest.empty();) {
    const auto shared = take_varint(rest);
    const auto fresh = take_varint(rest);
    const auto value_size = take_varint(rest);
    if (shared > key.size() || fresh + value_size > rest.size()) return {};
    key.resize(shared);
    key += rest.substr(0, fresh);
    if (key.size() < kSequenceBytes) return {};
    entries.push_back({key, rest.substr(fresh, value_size)});
    rest.remove_prefix(fresh + value_size);
  }
  return entries;
}

std::optional<Handle> index_handle(std::string_view table) {
  if (table.size() < kTableFooterBytes) return std::nullopt;
  auto footer = table.substr(table.size() - kTableFooterBytes);
  if (!is_plausible_footer(footer, table.size() - kTableFooterBytes)) return std::nullopt;
  take_handle(footer);
  return take_handle(footer);
}

Block index_of(std::string_view table) {
  const auto handle = index_handle(table);
  return handle ? block_at(table, *handle) : std::nullopt;
}

// Where a damaged index says that blocks begin, ascending. Some may be wrong or missing. An index
// ends with the offset of each of its entries, so one bad entry does not hide the next.
std::vector<std::size_t> likely_starts(std::string_view table) {
  const auto handle = index_handle(table);
  if (!handle || handle->size < 4) return {};
  const auto index = table.substr(handle->offset, handle->size);
  const auto count = std::min<std::size_t>(word_at(index, index.size() - 4), index.size() / 4 - 1);
  std::vector<std::size_t> starts;
  for (std::size_t i = 0; i < count; ++i) {
    auto entry =
        index.substr(std::min<std::size_t>(word_at(index, index.size() - 8 - 4 * i), index.size()));
    const auto shared = take_varint(entry);
    const auto key_size = take_varint(entry);
    const auto value_size = take_varint(entry);
    if (shared != 0 || key_size < kSequenceBytes || key_size + value_size > entry.size()) continue;
    auto value = entry.substr(key_size, value_size);
    const Handle block = take_handle(value);
    if (value.empty() && block.end() <= handle->offset) starts.push_back(block.offset);
  }
  std::ranges::sort(starts);
  starts.erase(std::unique(starts.begin(), starts.end()), starts.end());
  return starts;
}

std::optional<std::vector<Block>> blocks_by_index(std::string_view table) {
  const Block index = index_of(table);
  if (!index) return std::nullopt;
  std::vector<Block> blocks;
  for (auto& entry : entries_of(index)) blocks.push_back(block_at(table, take_handle(entry.value)));
  return blocks;
}

// After damage it goes on only where the index points: elsewhere, a stored value could pass for a
// block.
std::vector<Block> blocks_from_the_start(std::string_view table) {
  constexpr std::ptrdiff_t kMostFalseStarts = 2;  // Within a block. This keeps the time linear.
  const auto starts = likely_starts(table);
  std::vector<Block> blocks;
  for (std::size_t at = 0;;) {
    const auto next = std::ranges::upper_bound(starts, at);
    const auto end = starts.end() - next > kMostFalseStarts ? next[kMostFalseStarts] : table.size();
    const Block block = block_at_front(table.substr(at, end - at));
    if (block && block->ends_with(kLastByteOfFilter)) return blocks;
    if (block && !entries_of(block).empty()) {
      blocks.push_back(block);
      at += block->size() + kTrailerBytes;
      continue;
    }
    blocks.emplace_back();
    if (next == starts.end()) return blocks;
    at = *next;
  }
}

leveldb::Slice without_sequence(const leveldb::Slice& key) {
  return {key.data(), key.size() - kSequenceBytes};
}

// The order of keys within a table: ascending, and then newest first.
class TableOrder final : public leveldb::Comparator {
 public:
  const char* Name() const override { return "leveldb.InternalKeyComparator"; }

  int Compare(const leveldb::Slice& a, const leveldb::Slice& b) const override {
    if (const int order = without_sequence(a).compare(without_sequence(b))) return order;
    const auto sequence = [](const leveldb::Slice& key) {
      return boost::endian::load_little_u64(
          reinterpret_cast<const unsigned char*>(key.data() + key.size() - kSequenceBytes));
    };
    return static_cast<int>(sequence(a) < sequence(b)) -
           static_cast<int>(sequence(a) > sequence(b));
  }

  void FindShortestSeparator(std::string* start, const leveldb::Slice& limit) const override {
    std::string key = without_sequence(*start).ToString();
    KeyOrder().FindShortestSeparator(&key, without_sequence(limit));
    take_if_shorter(*start, key);
  }

  void FindShortSuccessor(std::string* start) const override {
    std::string key = without_sequence(*start).ToString();
    KeyOrder().FindShortSuccessor(&key);
    take_if_shorter(*start, key);
  }

 private:
  static void take_if_shorter(std::string& start, const std::string& key) {
    if (key.size() + kSequenceBytes < start.size())
      start = key + "\x01\xFF\xFF\xFF\xFF\xFF\xFF\xFF";
  }
};

struct StringFile final : leveldb::WritableFile {
  std::string bytes;

  leveldb::Status Append(const leveldb::Slice& data) override {
    bytes.append(data.data(), data.size());
    return {};
  }
  leveldb::Status Close() override { return {}; }
  leveldb::Status Flush() override { return {}; }
  leveldb::Status Sync() override { return {}; }
};

// With larger blocks than the original's and no filter, so that it takes less room.
Salvage rewrite(const std::vector<Block>& blocks) {
  const TableOrder order;
  leveldb::Options options;
  options.comparator = &order;
  options.compression = leveldb::kNoCompression;
  StringFile file;
  leveldb::TableBuilder builder(options, &file);

  Salvage salvage;
  std::string last_key;
  bool in_gap = false;
  for (const Block& block : blocks) {
    const auto entries = entries_of(block);
    if (entries.empty()) {
      if (!in_gap) salvage.lost.push_back({last_key, span_of_everything().end});
      in_gap = true;
      continue;
    }
    if (in_gap) salvage.lost.back().end = without_sequence(entries.front().key).ToString() + '\0';
    in_gap = false;
    for (const auto& [key, value] : entries) builder.Add(key, {value.data(), value.size()});
    last_key = without_sequence(entries.back().key).ToString();
  }
  builder.Finish();  // Only its file could fail it.
  salvage.table = std::move(file.bytes);
  return salvage;
}

}  // namespace

bool is_plausible_footer(std::string_view footer, std::uint64_t offset) {
  return footer.ends_with(kTableMagic) && take_handle(footer).end() <= offset &&
         take_handle(footer).end() <= offset;
}

std::optional<Salvage> salvage_table(std::string_view content) {
  const auto indexed = blocks_by_index(content);
  if (indexed && std::ranges::find(*indexed, Block()) == indexed->end()) return std::nullopt;
  Salvage salvage = rewrite(indexed ? *indexed : blocks_from_the_start(content));
  if (salvage.table.size() < content.size()) {
    salvage.table.insert(salvage.table.size() - kTableFooterBytes,
                         content.size() - salvage.table.size(), '\0');
  }
  return salvage;
}

bool is_empty_table(std::string_view content) {
  const auto index = index_of(content);
  return index && entries_of(index).empty();
}

// Records do not cross blocks. Each has a checksum, a length of two bytes, and a type.
std::string_view sound_part_of_manifest(std::string_view content) {
  constexpr std::size_t kBlockBytes = 32768;
  constexpr std::size_t kHeaderBytes = 7;
  std::size_t end = 0;
  for (;;) {
    const std::size_t left_in_block = kBlockBytes - end % kBlockBytes;
    const std::size_t at = left_in_block < kHeaderBytes ? end + left_in_block : end;
    if (at + kHeaderBytes > content.size()) break;
    const std::size_t length = word_at<2>(content, at + 4);
    if (at + kHeaderBytes + length > content.size() ||
        checksum_of(content.substr(at + kHeaderBytes - 1, length + 1)) != word_at(content, at)) {
      break;
    }
    end = at + kHeaderBytes + length;
  }
  return content.substr(0, end);
}

}  // namespace gyre
