#include "node/cli/child_process.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <string_view>
#include <system_error>

namespace gyre {
namespace {

constexpr int kCannotRun = 127;

// Runs between fork and exec, where it must not allocate.
[[noreturn]] void become(pid_t parent, char** arguments, char** environment,
                         ChildProcess::Streams streams) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(kCannotRun);
  setpgid(0, 0);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  const int null = open("/dev/null", O_RDWR);
  dup2(streams.out < 0 ? null : streams.out, STDOUT_FILENO);
  dup2(streams.err < 0 ? null : streams.err, STDERR_FILENO);
  dup2(null, STDIN_FILENO);
  closefrom(STDERR_FILENO + 1);
  execve(arguments[0], arguments, environment);
  _exit(kCannotRun);
}

}  // namespace

ChildProcess::ChildProcess(std::vector<std::string> command, Streams streams,
                           const std::vector<std::string>& unset) {
  std::vector<char*> arguments(command.size() + 1);
  std::ranges::transform(command, arguments.begin(), [](std::string& word) { return word.data(); });
  std::vector<char*> environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (std::ranges::count(unset, text.substr(0, text.find('='))) == 0) {
      environment.push_back(*entry);
    }
  }
  environment.push_back(nullptr);

  const pid_t parent = getpid();
  pid_ = fork();
  if (pid_ < 0) throw std::system_error(errno, std::generic_category(), "cannot start a process");
  if (pid_ == 0) become(parent, arguments.data(), environment.data(), streams);
}

ChildProcess::~ChildProcess() {
  if (result()) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

void ChildProcess::signal(int number) {
  if (!result()) kill(pid_, number);
}

std::optional<int> ChildProcess::result() {
  int status = 0;
  if (!result_ && waitpid(pid_, &status, WNOHANG) == pid_) {
    result_ = WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
  }
  return result_;
}

}  // namespace gyre
