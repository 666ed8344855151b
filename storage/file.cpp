#include "storage/file.hpp"

#include <absl/container/inlined_vector.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <optional>
#include <span>
#include <system_error>

namespace gyre {
namespace {

namespace fs = std::filesystem;

thread_local std::optional<std::size_t> bytes_left_without_waiting;

std::string describe(int error, const char* action, const fs::path& path) {
  return fmt::format("cannot {} {}: {}", action, path.string(),
                     std::generic_category().message(error));
}

void check(bool succeeded, const char* action, const fs::path& path) {
  if (succeeded) return;
  const int error = errno;
  if (error == ENOSPC || error == EDQUOT) throw NoRoom(describe(error, action, path));
  throw std::runtime_error(describe(error, action, path));
}

}  // namespace

NoWaiting::NoWaiting(std::size_t bytes) {
  bytes_left_without_waiting = bytes;
}

NoWaiting::~NoWaiting() {
  bytes_left_without_waiting.reset();
}

bool NoWaiting::active() {
  return bytes_left_without_waiting.has_value();
}

void NoWaiting::check_size(std::size_t bytes) {
  if (bytes > bytes_left_without_waiting.value_or(bytes)) throw WouldBlock();
}

File::File(fs::path path, int flags)
    : path_(std::move(path)), descriptor_(::open(path_.c_str(), flags | O_CLOEXEC, 0600)) {
  check(descriptor_ >= 0, "open", path_);
  // Noting the time of a read may wait for the device. Only the file's owner can turn that off.
  ::fcntl(descriptor_, F_SETFL, O_NOATIME);
}

File::~File() {
  ::close(descriptor_);
}

std::uint64_t File::size() const {
  struct stat status {};
  check(::fstat(descriptor_, &status) == 0, "examine", path_);
  return static_cast<std::uint64_t>(status.st_size);
}

std::size_t File::read(std::uint64_t offset, char* into, std::size_t count) const {
  if (auto& left = bytes_left_without_waiting) {
    const iovec part{into, count};
    if (count > *left || ::preadv2(descriptor_, &part, 1, static_cast<off_t>(offset), RWF_NOWAIT) !=
                             static_cast<ssize_t>(count)) {
      throw WouldBlock();
    }
    *left -= count;
    return count;
  }
  std::size_t done = 0;
  while (done < count) {
    const auto got =
        ::pread(descriptor_, into + done, count - done, static_cast<off_t>(offset + done));
    if (got == 0) break;
    // The last two are how file systems report their own failed checksums.
    if (got < 0 && (errno == EIO || errno == EBADMSG || errno == EUCLEAN)) {
      throw Damage(describe(errno, "read", path_));
    }
    check(got > 0 || errno == EINTR, "read", path_);
    done += static_cast<std::size_t>(std::max<ssize_t>(got, 0));
  }
  return done;
}

void File::read_what_is_left(std::uint64_t offset, char* into, std::size_t count) const {
  std::size_t got = 0;
  try {
    got = read(offset, into, count);
  } catch (const Damage&) {
    // The zeros fail the checksum of whatever was there.
    const std::size_t first_page = kPageSize - offset % kPageSize;
    if (count > first_page) {
      const std::size_t front = first_page + (count - first_page) / 2 / kPageSize * kPageSize;
      read_what_is_left(offset, into, front);
      return read_what_is_left(offset + front, into + front, count - front);
    }
  }
  std::fill(into + got, into + count, '\0');
}

void File::write(std::uint64_t offset, std::initializer_list<std::string_view> parts) {
  absl::InlinedVector<iovec, 3> all;
  for (const auto part : parts) all.push_back({const_cast<char*>(part.data()), part.size()});
  for (std::span<iovec> rest(all.data(), all.size()); !rest.empty();) {
    const auto written = ::pwritev(descriptor_, rest.data(), static_cast<int>(rest.size()),
                                   static_cast<off_t>(offset));
    check(written >= 0 || errno == EINTR, "write", path_);
    auto done = static_cast<std::size_t>(std::max<ssize_t>(written, 0));
    offset += done;
    for (; !rest.empty() && done >= rest.front().iov_len; rest = rest.subspan(1)) {
      done -= rest.front().iov_len;
    }
    if (rest.empty()) break;
    rest.front() = {static_cast<char*>(rest.front().iov_base) + done, rest.front().iov_len - done};
  }
}

void File::allocate(std::uint64_t size) {
  do {
    errno = ::posix_fallocate(descriptor_, 0, static_cast<off_t>(size));
  } while (errno == EINTR);
  check(errno == 0, "extend", path_);
}

void File::truncate(std::uint64_t size) {
  check(::ftruncate(descriptor_, static_cast<off_t>(size)) == 0, "shorten", path_);
}

// An error here is kept for sync() to report.
void File::begin_sync() {
  ::sync_file_range(descriptor_, 0, 0, SYNC_FILE_RANGE_WRITE);
}

void File::sync() {
  check(::fdatasync(descriptor_) == 0, "sync", path_);
}

std::string readable_content(const fs::path& path) {
  if (!fs::exists(path)) return {};
  const File file(path, O_RDONLY);
  std::string content(file.size(), '\0');
  file.read_what_is_left(0, content.data(), content.size());
  return content;
}

void sync_directory(const fs::path& directory) {
  File(directory, O_RDONLY | O_DIRECTORY).sync();
}

void rename_file(const fs::path& from, const fs::path& to) {
  check(::rename(from.c_str(), to.c_str()) == 0, "rename", from);
}

}  // namespace gyre
