#include <sys/syscall.h>
#include <unistd.h>

struct itimerspec;

// Preloaded ahead of libfaketime, whose own version shifts every absolute deadline as if it were on
// the wall clock. Asio arms an overdue timer for the first nanosecond of the monotonic clock; once
// shifted, that is refused or far away, and no timer of the node ever fires again.
extern "C" int timerfd_settime(int timer, int flags, const itimerspec* value, itimerspec* old) {
  return static_cast<int>(syscall(SYS_timerfd_settime, timer, flags, value, old));
}
