#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <string>

#include "storage/group.hpp"

namespace gyre {

// Makes the directory's list of files survive power loss. Throws std::system_error.
void sync_directory(const std::filesystem::path& directory);

// Groups in two files, for numbered segments in turn. Starting a segment overwrites the one before
// the last in place, since an fsync that changes no file's size is much cheaper.
//
// Each group follows a header: the segment's tag, the group's length and a checksum. Methods throw
// std::runtime_error naming the file and the cause. One thread at a time.
class Journal {
 public:
  // `salt` is fixed for the directory, and keeps stored values from passing for headers.
  Journal(const std::filesystem::path& directory, std::uint64_t salt);
  ~Journal();
  Journal(const Journal&) = delete;
  Journal& operator=(const Journal&) = delete;

  // Returns once the group survives power loss. Segment numbers only grow, and a segment is
  // written only by the Journal that began it.
  void append(std::uint64_t segment, const Group& group);

  // A last group that is incomplete was never acknowledged, and is left out. Damage that is
  // followed by a whole group is an error.
  Segment read(std::uint64_t segment) const;

 private:
  struct File {
    std::filesystem::path path;
    int descriptor = -1;
    std::uint64_t size = 0;
  };

  std::uint64_t tag_of(std::uint64_t segment) const;

  std::uint64_t salt_;
  std::array<File, 2> files_;
  std::uint64_t segment_ = 0;
  std::uint64_t offset_ = 0;
};

}  // namespace gyre
