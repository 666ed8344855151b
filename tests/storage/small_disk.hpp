#pragma once

#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <string>

namespace gyre {

// A small file system on an existing directory, which only this process and its children see.
class SmallDisk {
 public:
  static constexpr const char* kSkipped = "skipped: mounting in a namespace is not allowed here";

  SmallDisk(std::filesystem::path directory, int mebibytes) : directory_(std::move(directory)) {
    static const bool isolated = enter_namespace();
    const auto options = "size=" + std::to_string(mebibytes) + "m";
    mounted_ = isolated && ::mount("tmpfs", directory_.c_str(), "tmpfs", 0, options.c_str()) == 0;
  }
  ~SmallDisk() {
    if (mounted_) ::umount2(directory_.c_str(), MNT_DETACH);
  }
  SmallDisk(const SmallDisk&) = delete;
  SmallDisk& operator=(const SmallDisk&) = delete;

  bool mounted() const { return mounted_; }

  // Takes all the free space, as another program might.
  void fill() const {
    if (!mounted_) return;
    std::ofstream filler(directory_ / "filler", std::ios::app);
    for (const std::string page(4096, 'x'); filler << page << std::flush;) continue;
  }

  void free() const { std::filesystem::remove(directory_ / "filler"); }

 private:
  static bool enter_namespace() {
    if (::unshare(CLONE_NEWNS) != 0) {
      const auto user = std::to_string(::geteuid());
      const auto group = std::to_string(::getegid());
      if (::unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0) return false;
      std::ofstream("/proc/self/setgroups") << "deny";
      std::ofstream("/proc/self/uid_map") << user + " " + user + " 1";
      std::ofstream("/proc/self/gid_map") << group + " " + group + " 1";
    }
    return ::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0;
  }

  std::filesystem::path directory_;
  bool mounted_ = false;
};

}  // namespace gyre
