#include "tests/differential/redis_server.hpp"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <stdexcept>
#include <thread>

namespace gyre {

RedisServer::RedisServer() {
  std::string name = std::filesystem::temp_directory_path() / "gyre-redis-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot make " + name);
  directory_ = name;
  const std::string path = directory_ / "socket";
  process_ = fork();
  if (process_ == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setenv("LC_ALL", "C", 1);
    // Debian's redis-server is only a link to this program of redis-tools, which goes by the name
    // that it is called. That package would also start a service.
    execlp("redis-check-rdb", "redis-server", "--port", "0", "--unixsocket", path.c_str(), "--dir",
           name.c_str(), "--save", "", "--logfile", "log", "--proto-max-bulk-len", "64mb",
           "--hash-max-listpack-entries", "128", nullptr);
    _exit(1);
  }
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  socket_ = socket(AF_UNIX, SOCK_STREAM, 0);
  const timeval patience{.tv_sec = 60};
  setsockopt(socket_, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  for (int tries = 0; tries < 3000; ++tries, std::this_thread::sleep_for(10ms)) {
    if (connect(socket_, reinterpret_cast<sockaddr*>(&address), sizeof address) == 0) return;
  }
}

RedisServer::~RedisServer() {
  close(socket_);
  if (process_ > 0 && kill(process_, SIGKILL) == 0) waitpid(process_, nullptr, 0);
  std::filesystem::remove_all(directory_);
}

ParsedReply RedisServer::call(const Words& words) {
  const std::string request = encode(words);
  std::string received;
  static char buffer[256 * kKiB];
  bool alive = send(socket_, request.data(), request.size(), MSG_NOSIGNAL) == std::ssize(request);
  while (alive) {
    const ssize_t size = recv(socket_, buffer, sizeof buffer, 0);
    alive = size > 0;
    std::string_view bytes = received.append(buffer, alive ? size : 0);
    if (auto reply = ParsedReply::take(bytes)) return std::move(*reply);
  }
  throw std::runtime_error("Redis does not answer. Is redis-tools installed?");
}

}  // namespace gyre
