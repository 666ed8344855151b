#pragma once

#include <filesystem>
#include <string_view>

namespace gyre {

// A node's data directory, created if need be and locked for as long as this lives.
class DataDirectory {
 public:
  // Throws std::runtime_error with the cause and the remedy.
  explicit DataDirectory(std::filesystem::path path);
  ~DataDirectory();
  DataDirectory(const DataDirectory&) = delete;
  DataDirectory& operator=(const DataDirectory&) = delete;

  std::filesystem::path database() const { return path_ / "db"; }

  // Marks the directory as that of a decommissioned node, and deletes the closed database.
  void retire();

  // Leaves a file for people and scripts to find.
  void mark(const char* name, std::string_view text);

 private:
  std::filesystem::path path_;
  int descriptor_ = -1;
};

}  // namespace gyre
