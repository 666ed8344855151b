#include "tests/process/crowd.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <system_error>

#include "tests/process/scratch.hpp"

namespace gyre {

Crowd::Crowd(const Address& node, std::string script, std::size_t commands, Habits habits)
    : habits(habits), script_(std::move(script)) {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);

  const sockaddr_in address = loopback(node.port);
  for (std::size_t i = 0; i < habits.connections; ++i) {
    const int descriptor = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    // Here the clients share the kernel's memory for TCP with the nodes.
    const int buffer_bytes = 64 << 10;
    setsockopt(descriptor, SOL_SOCKET, SO_SNDBUF, &buffer_bytes, sizeof buffer_bytes);
    if (connect(descriptor, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
      throw std::system_error(errno, std::generic_category(), "cannot connect");
    }
    sockets_.push_back({descriptor, 0, 0});
    members_.push_back({.start = i * commands / habits.connections * (script_.size() / commands)});
  }
}

Crowd::~Crowd() {
  for (const pollfd& socket : sockets_) close(socket.fd);
}

void Crowd::step() {
  for (std::size_t i = 0; i < sockets_.size(); ++i) {
    sockets_[i].events = static_cast<short>((habits.reads ? POLLIN : 0) |
                                            (members_[i].sent < habits.bytes_each ? POLLOUT : 0));
  }
  poll(sockets_.data(), sockets_.size(), 10);
  for (std::size_t i = 0; i < sockets_.size(); ++i) {
    pollfd& socket = sockets_[i];
    Member& member = members_[i];
    if ((socket.revents & (POLLIN | POLLERR | POLLHUP)) != 0) {
      receive(socket, member);
    }
    if (socket.fd < 0 || (socket.revents & POLLOUT) == 0) continue;
    const auto rest = std::string_view(script_).substr(
        (member.start + member.sent) % script_.size(), habits.bytes_each - member.sent);
    const auto count = send(socket.fd, rest.data(), rest.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count > 0) member.sent += count;
    if (count < 0 && errno != EAGAIN) end(socket, false);
  }
}

void Crowd::receive(pollfd& socket, Member& member) {
  std::array<char, 1 << 16> block;
  const auto count = recv(socket.fd, block.data(), block.size(), MSG_DONTWAIT);
  if (count <= 0) return end(socket, count == 0);
  for (std::string_view text(block.data(), count); habits.reads && !text.empty();) {
    const auto line = text.substr(0, text.find('\n'));
    if (!member.within_line && text.front() == '-' && errors++ == 0) first_error = line;
    member.within_line = line.size() == text.size();
    if (member.within_line) break;
    ++replies;
    text.remove_prefix(line.size() + 1);
  }
}

void Crowd::end(pollfd& socket, bool cleanly) {
  ++(cleanly ? closed : reset);
  close(socket.fd);
  socket.fd = -1;
}

}  // namespace gyre
