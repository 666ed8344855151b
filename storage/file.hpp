#pragma once

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <stdexcept>
#include <string>
#include <string_view>

#include "ring/support/bytes.hpp"

// Everything here throws std::runtime_error, naming the file and the cause.
namespace gyre {

inline constexpr std::size_t kPageSize = 4096;

// The file system or the user's quota is full.
struct NoRoom : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Bytes are not what was written, or the device cannot read them.
struct Damage : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A read under NoWaiting would have had to wait.
struct WouldBlock : std::runtime_error {
  WouldBlock() : std::runtime_error("the read would have to wait") {}
};

// While one lives, this thread reads only from the page cache, and only so many bytes in all.
// Beyond that File::read() throws WouldBlock.
class NoWaiting {
 public:
  explicit NoWaiting(std::size_t bytes);
  ~NoWaiting();
  NoWaiting(const NoWaiting&) = delete;
  NoWaiting& operator=(const NoWaiting&) = delete;

  static bool active();

  // Throws if so many bytes are too many, before memory is spent on them.
  static void check_size(std::size_t bytes);

  // For whatever else may wait.
  static void check() {
    if (active()) throw WouldBlock();
  }
};

class File {
 public:
  // `flags` are those of open(2).
  File(std::filesystem::path path, int flags);
  ~File();
  File(const File&) = delete;
  File& operator=(const File&) = delete;

  std::uint64_t size() const;

  // Returns fewer than `count` only at the end of the file.
  std::size_t read(std::uint64_t offset, char* into, std::size_t count) const;

  // Gives zeros for pages that the device cannot read, and beyond the end.
  void read_what_is_left(std::uint64_t offset, char* into, std::size_t count) const;

  void write(std::uint64_t offset, std::initializer_list<std::string_view> parts);
  void allocate(std::uint64_t size);
  void truncate(std::uint64_t size);
  void sync();

  // Starts writing to the device, so that no sync() holds up the journal's with one long burst.
  void begin_sync();

 private:
  std::filesystem::path path_;
  int descriptor_;
};

// Empty if the file is missing, and with zeros for pages that the device cannot read.
std::string readable_content(const std::filesystem::path& path);

// Makes the directory's list of files survive power loss.
void sync_directory(const std::filesystem::path& directory);

// Not durable until the directory is synced.
void rename_file(const std::filesystem::path& from, const std::filesystem::path& to);

}  // namespace gyre
