#include "node/server/data_directory.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <fstream>
#include <stdexcept>
#include <system_error>
#include <utility>

#include "node/config/node_options.hpp"
#include "storage/file.hpp"

namespace gyre {
namespace {

namespace fs = std::filesystem;

// A directory's own entry is in its parent, and must survive power loss like the data in it.
void create_durably(const fs::path& directory) {
  if (fs::is_directory(directory)) return;
  create_durably(directory.parent_path());
  fs::create_directory(directory);
  sync_directory(directory.parent_path());
}

}  // namespace

DataDirectory::DataDirectory(fs::path path) : path_(std::move(path)) {
  try {
    if (fs::exists(path_ / kRetiredMark)) {
      throw std::runtime_error(fmt::format(
          "the node in {} was decommissioned, or its join was aborted, and it cannot rejoin. To "
          "add a node here, delete that directory first.",
          path_.string()));
    }
    create_durably(fs::absolute(database()));
    fs::permissions(database(), fs::perms::owner_all);
  } catch (const fs::filesystem_error& error) {
    throw std::runtime_error(fmt::format(
        "cannot use the data directory {}: {}. Give --data-dir a directory that this user can "
        "write to.",
        path_.string(), error.code().message()));
  }

  descriptor_ = ::open(database().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor_ >= 0 && ::flock(descriptor_, LOCK_EX | LOCK_NB) == 0) return;
  const int error = errno;
  if (descriptor_ >= 0) ::close(descriptor_);
  if (error != EWOULDBLOCK) {
    throw std::system_error(error, std::generic_category(), "cannot lock " + path_.string());
  }
  throw std::runtime_error(fmt::format(
      "the data directory {} is locked by another running node. Stop that node, or give this one "
      "its own --data-dir.",
      path_.string()));
}

DataDirectory::~DataDirectory() {
  ::close(descriptor_);
}

void DataDirectory::mark(const char* name, std::string_view text) {
  std::ofstream file(path_ / name);
  file << text << '\n';
  file.close();
  if (!file) throw std::runtime_error("cannot write " + (path_ / name).string());
  sync_directory(path_);
}

void DataDirectory::retire() {
  mark(kRetiredMark,
       "This node left its cluster. Delete this directory to start a new node in its place.");
  fs::remove_all(database());
}

}  // namespace gyre
