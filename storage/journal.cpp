#include "storage/journal.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/uio.h>
#include <unistd.h>
#include <xxhash.h>

#include <boost/endian/buffers.hpp>
#include <cstring>
#include <fstream>
#include <span>
#include <system_error>

namespace gyre {
namespace {

namespace fs = std::filesystem;

// A file grows by zeros this far beyond the group that needs the room.
constexpr std::size_t kGrowth = std::size_t{1} << 20U;

struct Header {
  boost::endian::little_uint64_buf_t tag;
  boost::endian::little_uint64_buf_t length;
  boost::endian::little_uint64_buf_t checksum;
};

void check(bool succeeded, const char* action, const fs::path& path) {
  if (succeeded) return;
  const int error = errno;
  throw std::system_error(error, std::generic_category(),
                          fmt::format("cannot {} {}", action, path.string()));
}

bool write_all(int descriptor, std::span<iovec> parts, std::uint64_t offset) {
  while (!parts.empty()) {
    const auto written = ::pwritev(descriptor, parts.data(), static_cast<int>(parts.size()),
                                   static_cast<off_t>(offset));
    if (written < 0 && errno != EINTR) return false;
    auto done = static_cast<std::size_t>(std::max<ssize_t>(written, 0));
    offset += done;
    for (; !parts.empty() && done >= parts.front().iov_len; parts = parts.subspan(1)) {
      done -= parts.front().iov_len;
    }
    if (parts.empty()) break;
    parts.front() = {static_cast<char*>(parts.front().iov_base) + done,
                     parts.front().iov_len - done};
  }
  return true;
}

// The group whose header is at the front of `bytes`, if it is whole and has this tag.
std::optional<std::string_view> group_at(std::string_view bytes, std::uint64_t tag) {
  Header header{};
  if (bytes.size() < sizeof header) return std::nullopt;
  std::memcpy(&header, bytes.data(), sizeof header);
  const auto group = bytes.substr(sizeof header, header.length.value());
  const bool whole =
      header.tag.value() == tag && group.size() == header.length.value() &&
      XXH3_64bits_withSeed(group.data(), group.size(), tag) == header.checksum.value();
  return whole ? std::optional(group) : std::nullopt;
}

}  // namespace

void sync_directory(const fs::path& directory) {
  const int descriptor = ::open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  check(descriptor >= 0, "open", directory);
  const bool synced = ::fsync(descriptor) == 0;
  ::close(descriptor);
  check(synced, "sync", directory);
}

Journal::Journal(const fs::path& directory, std::uint64_t salt) : salt_(salt) {
  for (std::size_t i = 0; i < files_.size(); ++i) {
    auto& [path, descriptor, size] = files_[i];
    path = directory / fmt::format("journal-{}", i);
    descriptor = ::open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    check(descriptor >= 0, "open", path);
    size = fs::file_size(path);
  }
  sync_directory(directory);
}

Journal::~Journal() {
  for (const auto& file : files_) ::close(file.descriptor);
}

std::uint64_t Journal::tag_of(std::uint64_t segment) const {
  const boost::endian::little_uint64_buf_t number(segment);
  return XXH3_64bits_withSeed(&number, sizeof number, salt_);
}

void Journal::append(std::uint64_t segment, const Group& group) {
  if (segment != segment_) offset_ = 0;
  segment_ = segment;
  File& file = files_[segment % files_.size()];
  const std::string& bytes = group.bytes();
  Header header{};
  header.tag = tag_of(segment);
  header.length = bytes.size();
  header.checksum = XXH3_64bits_withSeed(bytes.data(), bytes.size(), header.tag.value());

  const std::uint64_t end = offset_ + sizeof header + bytes.size();
  std::string zeros(end > file.size && bytes.size() < kGrowth / 16 ? kGrowth : 0, '\0');
  std::array<iovec, 3> parts{{{&header, sizeof header},
                              {const_cast<char*>(bytes.data()), bytes.size()},
                              {zeros.data(), zeros.size()}}};
  check(write_all(file.descriptor, parts, offset_), "write", file.path);
  check(::fdatasync(file.descriptor) == 0, "sync", file.path);
  offset_ = end;
  file.size = std::max(file.size, end + zeros.size());
}

Segment Journal::read(std::uint64_t segment) const {
  const File& file = files_[segment % files_.size()];
  std::string content(file.size, '\0');
  std::ifstream in(file.path, std::ios::binary);
  check(in.read(content.data(), static_cast<std::streamsize>(content.size())).good(), "read",
        file.path);

  const boost::endian::little_uint64_buf_t tag(tag_of(segment));
  Segment groups;
  std::string_view rest = content;
  while (const auto group = group_at(rest, tag.value())) {
    groups.push_back(std::make_shared<Group>(std::string(*group)));
    rest.remove_prefix(sizeof(Header) + group->size());
  }
  const std::string_view tag_bytes(reinterpret_cast<const char*>(&tag), sizeof tag);
  for (auto at = rest.find(tag_bytes); at != std::string_view::npos;
       at = rest.find(tag_bytes, at + 1)) {
    if (!group_at(rest.substr(at), tag.value())) continue;
    throw std::runtime_error(
        fmt::format("{} is damaged at byte {}", file.path.string(), content.size() - rest.size()));
  }
  return groups;
}

}  // namespace gyre
