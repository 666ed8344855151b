#pragma once

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

namespace gyre {

inline std::string content_of(const std::filesystem::path& path) {
  std::ostringstream content;
  content << std::ifstream(path, std::ios::binary).rdbuf();
  return content.str();
}

// In place, so that whoever has the file open sees it.
inline void overwrite(const std::filesystem::path& path, std::size_t at, const std::string& bytes) {
  std::fstream(path, std::ios::in | std::ios::out | std::ios::binary)
      .seekp(static_cast<std::streamoff>(at))
      .write(bytes.data(), std::ssize(bytes));
}

inline void flip_bit(const std::filesystem::path& path, std::size_t at, std::size_t bit = 0) {
  const int byte =
      std::ifstream(path, std::ios::binary).seekg(static_cast<std::streamoff>(at)).get();
  overwrite(path, at, {static_cast<char>(byte ^ (1 << bit))});
}

// The files under `directory` whose names contain `part`, in order of name.
inline std::vector<std::filesystem::path> files_named(const std::filesystem::path& directory,
                                                      const std::string& part) {
  std::vector<std::filesystem::path> paths;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(directory)) {
    if (entry.path().filename().string().find(part) != std::string::npos) paths.push_back(entry);
  }
  std::sort(paths.begin(), paths.end());
  return paths;
}

inline std::uintmax_t bytes_under(const std::filesystem::path& directory) {
  std::uintmax_t bytes = 0;
  for (const auto& path : files_named(directory, "")) {
    std::error_code gone_or_directory;
    const auto size = std::filesystem::file_size(path, gone_or_directory);
    if (!gone_or_directory) bytes += size;
  }
  return bytes;
}

}  // namespace gyre
