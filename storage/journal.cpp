#include "storage/journal.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <xxhash.h>

#include <algorithm>
#include <boost/endian/buffers.hpp>
#include <cstring>

namespace gyre {
namespace {

namespace fs = std::filesystem;
using Word = boost::endian::little_uint64_buf_t;

// Zeros are written ahead of the groups, so that small writes outlast a disk that fills abruptly.
constexpr std::uint64_t kLeastAhead = std::uint64_t{128} << 10U;
constexpr std::uint64_t kUsualAhead = std::uint64_t{192} << 10U;
constexpr std::uint64_t kMostGrowth = std::uint64_t{1} << 20U;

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

// The group whose header is at the front of `bytes`, if it is whole and has this tag.
std::optional<std::string_view> group_at(std::string_view bytes, Word tag) {
  Header header{};
  if (bytes.size() < sizeof header) return std::nullopt;
  std::memcpy(&header, bytes.data(), sizeof header);
  const auto group = bytes.substr(sizeof header, header.length.value());
  return bytes.starts_with(bytes_of(header_of(group, tag))) ? std::optional(group) : std::nullopt;
}

bool has_labelled_size(std::string_view content) {
  Word size{};
  if (content.size() < sizeof(Label)) return false;
  std::memcpy(&size, content.data(), sizeof size);
  return content.starts_with(bytes_of(label_of(size.value()))) && content.size() >= size.value();
}

// Adds a segment's whole groups to `replay`, and returns what is wrong with it.
std::optional<std::string> read_segment(std::string_view content, std::uint64_t segment, Word tag,
                                        Replay& replay) {
  std::optional<std::string> flaw;
  const auto body = content.substr(std::min(content.size(), sizeof(Label)));
  replay.end = {segment, 0};
  bool sealed = false;
  for (auto at = body.find(bytes_of(tag)); at != std::string_view::npos;) {
    const auto group = group_at(body.substr(at), tag);
    if (group) {
      if (at != replay.end.offset && !flaw) {
        flaw = fmt::format("is damaged at byte {}", sizeof(Label) + replay.end.offset);
      }
      sealed = group->empty();
      replay.end.offset = sealed ? at : at + sizeof(Header) + group->size();
      if (!sealed) {
        replay.groups.push_back(std::make_shared<Group>(std::string(*group)));
        replay.ends.push_back(replay.end);
      }
    }
    at = body.find(bytes_of(tag), group && !sealed ? replay.end.offset : at + 1);
  }
  if (flaw || sealed || has_labelled_size(content)) return flaw;
  return content.empty() ? "is missing or empty" : "is cut short, or its label is damaged";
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
                     JournalPosition witnessed) {
  Replay replay;
  for (const auto segment : {first, first + 1}) {
    auto flaw = read_segment(readable_content(directory / name_of(segment)), segment,
                             tag_of(segment, salt), replay);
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
    File& file = half.file.emplace(directory / name_of(segment), O_WRONLY | O_CREAT);
    extend(half, std::max<std::uint64_t>(file.size(), sizeof(Label)), kUsualAhead);
    file.sync();
    label(half, file.size());
    file.sync();
  }
  sync_directory(directory);
  if (end_.offset > 0) seal();
}

void Journal::extend(Half& half, std::uint64_t from, std::uint64_t to) {
  if (from < to) if_room([&] { half.file->write(from, {std::string(to - from, '\0')}); });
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
    half.file->write(start, {bytes_of(header), group.bytes()});
  } catch (const NoRoom&) {
    // The tables may need the space that the written part took, to make room for the whole.
    half.file->truncate(std::max(start, half.size));
    throw;
  }
  const bool grows = stop + kLeastAhead > half.size;
  if (grows) {
    extend(half, std::max(stop, half.size), stop + kUsualAhead + std::min(stop, kMostGrowth));
  }
  half.file->sync();
  if (grows) if_room([&] { label(half, half.file->size()); });
  end_.offset += stop - start;
  seal();
  return end_;
}

bool Journal::begin_next_segment() {
  if (first_needed_ < end_.segment) return false;
  end_ = {end_.segment + 1, 0};
  return true;
}

JournalPosition Journal::close_segment() {
  const std::lock_guard lock(mutex_);
  begin_next_segment();
  return end_;
}

bool Journal::close_segment_at(JournalPosition end) {
  const std::lock_guard lock(mutex_);
  return end_ == end && begin_next_segment();
}

void Journal::release_before(std::uint64_t segment) {
  const std::lock_guard lock(mutex_);
  first_needed_ = segment;
}

void Journal::trim(Half& half, std::uint64_t used) {
  const std::uint64_t size = used + kUsualAhead;
  if (half.size <= size) return;
  label(half, size);
  half.file->sync();
  half.file->truncate(size);
}

void Journal::trim_idle_file() {
  const std::lock_guard lock(mutex_);
  if (first_needed_ == end_.segment) trim(half_of(end_.segment + 1), 0);
}

void Journal::trim_open_file() {
  const std::lock_guard lock(mutex_);
  trim(half_of(end_.segment), end_.offset);
}

}  // namespace gyre
