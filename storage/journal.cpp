#include "storage/journal.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <xxhash.h>

#include <algorithm>
#include <boost/endian/buffers.hpp>
#include <chrono>
#include <cstring>
#include <thread>

namespace gyre {
namespace {

namespace fs = std::filesystem;
using Word = boost::endian::little_uint64_buf_t;

// Zeros are written ahead of the groups, so that small writes outlast a disk that fills abruptly.
constexpr std::uint64_t kLeastAhead = std::uint64_t{128} << 10U;
constexpr std::uint64_t kUsualAhead = std::uint64_t{192} << 10U;
constexpr std::uint64_t kMostGrowth = std::uint64_t{1} << 20U;
constexpr std::uint64_t kZerosAtOnce = std::uint64_t{64} << 10U;

// Appends wait while a file is shortened, so a long one is shortened in steps.
constexpr std::uint64_t kTrimStep = std::uint64_t{16} << 20U;

// Begins a file. No power cut leaves the file shorter than this says.
struct Label {
  Word size;
  Word checksum;
};

// Precedes a group. With no group it is a seal, which shows that all before it was synced.
struct Header {
  Word tag;
  Word length;
  Word checksum;
};

std::string name_of(std::uint64_t segment) {
  return fmt::format("journal-{}", segment % 2);
}

Word hash_of(std::string_view bytes, std::uint64_t seed) {
  return Word(XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed));
}

Word tag_of(std::uint64_t segment, std::uint64_t salt) {
  return hash_of(bytes_of(Word(segment)), salt);
}

Label label_of(std::uint64_t size) {
  return {Word(size), hash_of(bytes_of(Word(size)), 0)};
}

Header header_of(std::string_view group, Word tag) {
  return {tag, Word(group.size()), hash_of(group, tag.value())};
}

// Reads a file from front to back, a part at a time. A missing one is empty.
class Reader {
 public:
  explicit Reader(const fs::path& path) {
    if (fs::exists(path)) size_ = file_.emplace(path, O_RDONLY).size();
  }

  std::uint64_t size() const { return size_; }

  // Fewer bytes at the end of the file. The view lasts until the next call.
  std::string_view at(std::uint64_t offset, std::uint64_t count) {
    if (!file_ || offset >= size_) return {};
    count = std::min(count, size_ - offset);
    if (offset < start_ || offset + count > start_ + part_.size()) {
      start_ = offset;
      part_.resize(std::clamp(kPartBytes, count, std::max(count, size_ - offset)));
      file_->read_what_is_left(offset, part_.data(), part_.size());
    }
    return std::string_view(part_).substr(offset - start_, count);
  }

  // Where `tag` is next, or else size().
  std::uint64_t find(Word tag, std::uint64_t from) {
    if (at(from, sizeof tag) == bytes_of(tag)) return from;
    for (;;) {
      const auto part = at(from, kPartBytes / 16);
      if (part.size() < sizeof tag) return size_;
      if (const void* found = ::memmem(part.data(), part.size(), &tag, sizeof tag)) {
        return from + static_cast<std::uint64_t>(static_cast<const char*>(found) - part.data());
      }
      from += part.size() - (sizeof tag - 1);
    }
  }

  // Of a Label or a Header. Zeros where the file ends.
  template <typename Plain>
  Plain plain_at(std::uint64_t offset) {
    Plain plain{};
    at(offset, sizeof plain).copy(reinterpret_cast<char*>(&plain), sizeof plain);
    return plain;
  }

 private:
  static constexpr std::uint64_t kPartBytes = std::uint64_t{512} << 10U;

  std::optional<File> file_;
  std::uint64_t size_ = 0;
  std::uint64_t start_ = 0;
  std::string part_;
};

// The group whose header is at `offset`, if it is whole and has this tag.
std::optional<std::string_view> group_at(Reader& file, std::uint64_t offset, Word tag) {
  const auto header = file.plain_at<Header>(offset);
  offset += sizeof header;
  if (offset > file.size() || header.length.value() > file.size() - offset) return std::nullopt;
  const auto group = file.at(offset, header.length.value());
  return bytes_of(header) == bytes_of(header_of(group, tag)) ? std::optional(group) : std::nullopt;
}

bool has_labelled_size(Reader& file) {
  const auto label = file.plain_at<Label>(0);
  return bytes_of(label) == bytes_of(label_of(label.size.value())) &&
         file.size() >= label.size.value();
}

// Passes on the whole groups of the segment that `end` names, moves `end` past them, and returns
// what is wrong with the file.
std::optional<std::string> read_segment(Reader file, Word tag, JournalPosition& end,
                                        Journal::OnGroup on_group) {
  std::optional<std::string> flaw;
  bool sealed = false;
  for (auto at = file.find(tag, sizeof(Label)); at < file.size();) {
    const auto group = group_at(file, at, tag);
    if (group) {
      if (at != sizeof(Label) + end.offset && !flaw) {
        flaw = fmt::format("is damaged at byte {}", sizeof(Label) + end.offset);
      }
      sealed = group->empty();
      end.offset = at - sizeof(Label) + (sealed ? 0 : sizeof(Header) + group->size());
      if (!sealed) on_group(*group, end);
    }
    at = file.find(tag, group && !sealed ? sizeof(Label) + end.offset : at + 1);
  }
  if (flaw || sealed || has_labelled_size(file)) return flaw;
  return file.size() == 0 ? "is missing or empty" : "is cut short, or its label is damaged";
}

std::string_view zeros(std::uint64_t at_most) {
  static const std::string all(kZerosAtOnce, '\0');
  return std::string_view(all).substr(0, at_most);
}

// Fills the last page that a group and its seal touch, if they are the first in it. The kernel
// would otherwise read the rest from the device, where the page cache no longer has it.
std::string_view padding(std::uint64_t start, std::uint64_t stop, std::uint64_t file_size) {
  const auto page_end = [](std::uint64_t end) {
    return (end + sizeof(Header) + kPageSize - 1) / kPageSize * kPageSize;
  };
  const bool wanted = page_end(stop) > page_end(start) && page_end(stop) <= file_size;
  return zeros(wanted ? page_end(stop) - stop : 0);
}

// For writes that only help.
template <typename Write>
void if_room(Write write) {
  try {
    write();
  } catch (const NoRoom&) {
    return;
  }
}

}  // namespace

Replay Journal::read(const fs::path& directory, std::uint64_t salt, std::uint64_t first,
                     JournalPosition witnessed, OnGroup on_group) {
  Replay replay;
  for (const auto segment : {first, first + 1}) {
    replay.end = {segment, 0};
    auto flaw = read_segment(Reader(directory / name_of(segment)), tag_of(segment, salt),
                             replay.end, on_group);
    if (!flaw && witnessed.segment == segment && replay.end < witnessed) {
      flaw = "has lost its last groups";
    }
    if (flaw) replay.damage = fmt::format("{} {}", name_of(segment), *flaw);
  }
  return replay;
}

Journal::Journal(const fs::path& directory, std::uint64_t salt, JournalPosition end)
    : salt_(salt), end_(end), first_needed_(end.segment - 1) {
  for (const auto segment : {first_needed_, end.segment}) {
    Half& half = half_of(segment);
    File& file = half.file.emplace(directory / name_of(segment), O_RDWR | O_CREAT);
    extend(half, std::max<std::uint64_t>(file.size(), sizeof(Label)), kUsualAhead);
    file.sync();
    label(half, file.size());
    file.sync();
  }
  sync_directory(directory);
  if (end_.offset > 0) seal();
}

void Journal::extend(Half& half, std::uint64_t from, std::uint64_t to) {
  if_room([&] {
    for (; from < to; from += kZerosAtOnce) half.file->write(from, {zeros(to - from)});
  });
}

void Journal::label(Half& half, std::uint64_t size) {
  half.file->write(0, {bytes_of(label_of(size))});
  half.size = size;
}

// Not synced, and overwritten by the next group.
void Journal::seal() {
  const auto header = header_of({}, tag_of(end_.segment, salt_));
  if_room(
      [&] { half_of(end_.segment).file->write(sizeof(Label) + end_.offset, {bytes_of(header)}); });
}

JournalPosition Journal::append(const Group& group) {
  const std::lock_guard lock(mutex_);
  Half& half = half_of(end_.segment);
  const auto header = header_of(group.bytes(), tag_of(end_.segment, salt_));
  const std::uint64_t start = sizeof(Label) + end_.offset;
  const std::uint64_t stop = start + sizeof header + group.bytes().size();
  try {
    half.file->write(start, {bytes_of(header), group.bytes(), padding(start, stop, half.size)});
  } catch (const NoRoom&) {
    // The tables may need the space that the written part took, to make room for the whole.
    half.file->truncate(std::max(start, half.size));
    throw;
  }
  const bool grows = stop + kLeastAhead > half.size;
  if (grows) {
    // More zeros would spare large groups few growths, and have their space written twice.
    const bool large = stop - start > kUsualAhead - kLeastAhead;
    extend(half, std::max(stop, half.size),
           stop + kUsualAhead + (large ? 0 : std::min(stop, kMostGrowth)));
  }
  half.file->sync();
  if (grows) if_room([&] { label(half, half.file->size()); });
  end_.offset += stop - start;
  seal();
  return end_;
}

bool Journal::read_back(unsigned file, std::uint64_t offset, std::string& into) const {
  try {
    return halves_[file].file->read(sizeof(Label) + offset, into.data(), into.size()) ==
           into.size();
  } catch (const Damage&) {
    return false;
  }
}

bool Journal::close_segment_at(JournalPosition end) {
  const std::lock_guard lock(mutex_);
  if (end_ != end || first_needed_ < end_.segment) return false;
  end_ = {end_.segment + 1, 0};
  return true;
}

void Journal::release_before(std::uint64_t segment) {
  const std::lock_guard lock(mutex_);
  first_needed_ = segment;
}

// Returns whether there is more to trim.
bool Journal::trim_some(Half& half, std::uint64_t used) {
  const std::uint64_t least = used + kUsualAhead;
  if (half.size <= least) return false;
  label(half, half.size - std::min(half.size - least, kTrimStep));
  half.file->sync();
  half.file->truncate(half.size);
  return half.size > least;
}

void Journal::trim(absl::FunctionRef<bool()> some) {
  for (;; std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
    const std::lock_guard lock(mutex_);
    if (!some()) return;
  }
}

void Journal::trim_idle_file() {
  trim([&] { return first_needed_ == end_.segment && trim_some(half_of(end_.segment + 1), 0); });
}

void Journal::trim_open_file() {
  trim([&] { return trim_some(half_of(end_.segment), end_.offset); });
}

std::uint64_t Journal::file_bytes() const {
  return halves_[0].file->size() + halves_[1].file->size();
}

}  // namespace gyre
