#pragma once

#include <arpa/inet.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <string>

#include "node/config/address.hpp"

// Files, variables and ports that a test borrows and gives back.
namespace gyre {

inline std::string read_file(const std::filesystem::path& path) {
  std::ostringstream content;
  content << std::ifstream(path, std::ios::binary).rdbuf();
  return content.str();
}

class ScratchDirectory {
 public:
  ScratchDirectory() : path_(std::filesystem::temp_directory_path() / "gyre-test-XXXXXX") {
    if (mkdtemp(path_.data()) == nullptr) throw std::runtime_error("cannot create " + path_);
  }
  ~ScratchDirectory() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }
  ScratchDirectory(const ScratchDirectory&) = delete;
  ScratchDirectory& operator=(const ScratchDirectory&) = delete;

  std::string operator/(const std::string& name) const { return path_ + '/' + name; }

  // Returns the file's path.
  std::string write(const std::string& name, const std::string& content) const {
    std::ofstream(*this / name, std::ios::binary) << content;
    return *this / name;
  }

 private:
  std::string path_;
};

class ScopedVariable {
 public:
  ScopedVariable(const char* name, const std::string& value) : name_(name) {
    setenv(name, value.c_str(), 1);
  }
  ~ScopedVariable() { unsetenv(name_); }
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;

 private:
  const char* name_;
};

// The developer's own settings, such as GYRE_NODE, must not aim a test at a real cluster. Those
// of the fault run mean nothing to gyre.
inline const bool kEnvironmentCleared = [] {
  for (char** entry = environ; *entry != nullptr;) {
    const std::string text = *entry;
    const bool is_setting = text.starts_with("GYRE_") && !text.starts_with("GYRE_FAULT_");
    if (!is_setting || unsetenv(text.substr(0, text.find('=')).c_str()) != 0) ++entry;
  }
  return true;
}();

inline sockaddr_in loopback(unsigned port) {
  return {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
}

// Occupies a loopback port, if it is free.
class Listener {
 public:
  explicit Listener(unsigned port) {
    const int on = 1;
    setsockopt(socket_, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    const sockaddr_in local = loopback(port);
    listening_ = bind(socket_, reinterpret_cast<const sockaddr*>(&local), sizeof local) == 0 &&
                 listen(socket_, SOMAXCONN) == 0;
  }
  ~Listener() { close(socket_); }
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;

  bool listening() const { return listening_; }
  int descriptor() const { return socket_; }

 private:
  int socket_ = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  bool listening_ = false;
};

// The first of `count` consecutive ports that are free, as are their other ports. All lie below
// Linux's ephemeral range, so no outgoing connection takes one while its node is down.
inline std::uint16_t free_ports(unsigned count = 1) {
  constexpr unsigned kFirst = 12000;
  constexpr unsigned kSpan = kClusterPortOffset;  // So no node's port is another's second.
  static unsigned next = static_cast<unsigned>(getpid()) * 211;  // Apart from other test programs.
  for (unsigned run = 0, tried = 0; tried < kSpan; ++tried) {
    const unsigned port = kFirst + next++ % kSpan;
    if (port == kFirst) run = 0;
    const auto is_free = [&](unsigned offset) { return Listener(port + offset).listening(); };
    run = is_free(0) && is_free(kClusterPortOffset) && is_free(kPeerPortOffset) ? run + 1 : 0;
    if (run == count) return static_cast<std::uint16_t>(port + 1 - count);
  }
  throw std::runtime_error("no free loopback ports");
}

inline Address free_address() {
  return {"127.0.0.1", free_ports()};
}

}  // namespace gyre
