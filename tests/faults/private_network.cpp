#include "tests/faults/private_network.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sched.h>
#include <sys/mount.h>

#include <cerrno>
#include <cstring>
#include <mutex>
#include <system_error>

#include "tests/process/cluster.hpp"

namespace gyre {
namespace {

constexpr int kSkipped = 77;

// Reserved for documentation, so no real host has these addresses.
constexpr auto kSubnet = "192.0.2";

bool write_setting(const char* path, const std::string& text) {
  return static_cast<bool>(std::ofstream(path) << text << std::flush);
}

// The kernel allows this only while the process has one thread.
bool become_root_of_user_namespace() {
  const uid_t user = geteuid();
  const gid_t group = getegid();
  return unshare(CLONE_NEWUSER) == 0 && write_setting("/proc/self/setgroups", "deny") &&
         write_setting("/proc/self/uid_map", fmt::format("0 {} 1", user)) &&
         write_setting("/proc/self/gid_map", fmt::format("0 {} 1", group));
}

// A killed process leaves libfaketime's files in /dev/shm, so the tests get their own.
void leave_the_machine_or_skip() {
  if ((geteuid() == 0 || become_root_of_user_namespace()) &&
      unshare(CLONE_NEWNS | CLONE_NEWNET) == 0 &&
      mount("none", "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0 &&
      mount("tmpfs", "/dev/shm", "tmpfs", 0, nullptr) == 0) {
    return;
  }
  fmt::print(stderr,
             "The fault tests are skipped: they need network and mount namespaces, which are not "
             "allowed here ({}). Allow unprivileged user namespaces, or run as root with "
             "CAP_SYS_ADMIN.\n",
             std::strerror(errno));
  std::exit(kSkipped);
}

int check(int result, const char* what) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), what);
  return result;
}

int enter_new_network() {
  check(unshare(CLONE_NEWNET), "cannot create a network namespace");
  return check(open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC),
               "cannot open a network namespace");
}

// An ordinary user's PATH lacks ip and nft.
Words with_system_path() {
  return {"/usr/bin/env", "PATH=/usr/sbin:/usr/bin:/sbin:/bin"};
}

void run(const Words& command, const Words& launcher = with_system_path()) {
  Program tool(command, launcher);
  if (tool.await_exit() != 0) throw std::runtime_error(command[0] + " failed: " + tool.log());
}

}  // namespace

PrivateNetwork::PrivateNetwork(std::size_t hosts) {
  static std::once_flag left;
  std::call_once(left, leave_the_machine_or_skip);
  while (namespaces_.size() < hosts) namespaces_.push_back(enter_new_network());
  close(enter_new_network());

  // Without an address of its own, a bridge borrows one from its ports.
  std::string links = fmt::format(
      "link add name hub address 02:00:00:00:00:01 up type bridge\naddress add {}.254/24 dev hub\n",
      kSubnet);
  for (std::size_t host = 0; host < hosts; ++host) {
    links += fmt::format(
        "link add name port{0} type veth peer name eth0 netns {1}\n"
        "link set dev port{0} master hub up\n",
        host, namespace_path(host));
  }
  run({"ip", "-batch", files_.write("links", links)});
  for (std::size_t host = 0; host < hosts; ++host) {
    const std::string setup =
        fmt::format("address add {}/24 dev eth0\nlink set dev eth0 up\nlink set dev lo up\n",
                    address(host).host);
    run({"ip", "-batch", files_.write("setup", setup)}, launcher(host));
  }
}

PrivateNetwork::~PrivateNetwork() {
  for (const int descriptor : namespaces_) close(descriptor);
}

Address PrivateNetwork::address(std::size_t host) {
  return {fmt::format("{}.{}", kSubnet, host + 1), 7000};
}

Words PrivateNetwork::launcher(std::size_t host) const {
  Words words = with_system_path();
  words.insert(words.end(), {"nsenter", "--net=" + namespace_path(host)});
  return words;
}

std::string PrivateNetwork::namespace_path(std::size_t host) const {
  return fmt::format("/proc/{}/fd/{}", getpid(), namespaces_.at(host));
}

void PrivateNetwork::set_cuts(const std::vector<Cut>& cuts) {
  std::string script =
      "add table bridge faults\n"
      "add chain bridge faults cuts { type filter hook forward priority 0; }\n"
      "flush chain bridge faults cuts\n";
  for (const Cut& cut : cuts) {
    const Address to = address(cut.to);
    script += fmt::format("add rule bridge faults cuts ip saddr {} ip daddr {}",
                          address(cut.from).host, to.host);
    if (cut.own_connections_only) script += fmt::format(" tcp dport {}", to.peer_port());
    if (cut.percent < 100) script += fmt::format(" numgen random mod 100 < {}", cut.percent);
    script += " drop\n";
  }
  run({"nft", "--file", files_.write("cuts", script)});
}

}  // namespace gyre
