#include "storage/file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <span>
#include <system_error>
#include <vector>

namespace gyre {
namespace {

namespace fs = std::filesystem;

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

File::File(fs::path path, int flags)
    : path_(std::move(path)), descriptor_(::open(path_.c_str(), flags | O_CLOEXEC, 0600)) {
  check(descriptor_ >= 0, "open", path_);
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

void File::write(std::uint64_t offset, std::initializer_list<std::string_view> parts) {
  std::vector<iovec> all;
  all.reserve(parts.size());
  for (const auto part : parts) all.push_back({const_cast<char*>(part.data()), part.size()});
  for (std::span<iovec> rest = all; !rest.empty();) {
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
  constexpr std::size_t kPage = 4096;
  for (std::size_t at = 0; at < content.size(); at += kPage) {
    try {
      file.read(at, &content[at], std::min(kPage, content.size() - at));
    } catch (const Damage&) {
      continue;  // The zeros fail the checksum of whatever was there.
    }
  }
  return content;
}

void sync_directory(const fs::path& directory) {
  File(directory, O_RDONLY | O_DIRECTORY).sync();
}

void rename_file(const fs::path& from, const fs::path& to) {
  check(::rename(from.c_str(), to.c_str()) == 0, "rename", from);
}

}  // namespace gyre
