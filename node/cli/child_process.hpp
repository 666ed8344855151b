#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

namespace gyre {

// A program that never outlives this object, nor the thread that started it. It has a process
// group of its own, so a terminal's Ctrl-C reaches only the parent.
class ChildProcess {
 public:
  // The child's standard output and error. -1 is /dev/null, as its input always is.
  struct Streams {
    int out = -1;
    int err = -1;
  };

  // `command` starts with the program's path. Of this process's environment the child gets all but
  // the variables named in `unset`.
  ChildProcess(std::vector<std::string> command, Streams streams,
               const std::vector<std::string>& unset);
  ~ChildProcess();
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;

  pid_t pid() const { return pid_; }

  // Does nothing once the child has ended.
  void signal(int number);

  // The exit status, or minus the signal that ended the child. Absent while it runs.
  std::optional<int> result();

 private:
  pid_t pid_ = -1;
  std::optional<int> result_;
};

}  // namespace gyre
