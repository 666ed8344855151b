#pragma once

#include <cstddef>
#include <utility>

#include "node/commands/pool.hpp"

namespace gyre {

// From this size on, the coordinator paces requests itself, and lets smaller ones pass them.
inline constexpr std::size_t kLeastBulkBytes = 64 * kKiB;

// What all of a thread's clients may hold together. Each kind of use has a pool of its own, so that
// clients stuck in one way do not hold up those that need another.
struct ClientBudget {
  static constexpr std::size_t kUsualUnit = kMiB;

  // Tests choose a smaller unit.
  explicit ClientBudget(std::size_t unit = kUsualUnit) : unit(unit) {}

  // For reports.
  std::size_t used() const;

  std::size_t unit;

  // Requests larger than kOwnBytes, from their arrival until their commands end.
  std::size_t least_huge_request = 4 * unit;
  Pool large_requests{32 * unit};
  Pool huge_requests{128 * unit};
  Pool unauthenticated_requests{4 * unit};

  Pool unparsed_input{64 * unit};
  Pool pipeline_slots{64 * unit};

  // From when their size is known until they are sent.
  Pool lone_replies{64 * unit};
  Pool pipelined_replies{64 * unit};

  // Large values on their way from the replicas, which copy them several times. More at once would
  // only delay them until they look lost.
  Pool fetches{8 * unit};

  // Likewise the requests on their way to them, if they are too heavy for every connection to have
  // one under way, and too light for the coordinator to pace.
  Pool medium_requests{4 * unit, /*own=*/0};

  // The commands under way: enough to keep the replicas busy, and so few that none waits past its
  // deadline. They end by themselves, so no client can hold on to this.
  std::size_t work_limit = 16 * unit;
  std::size_t work = 0;
  std::size_t working_connections = 0;
};

// The memory for the values that one command returns.
struct ReplyRoom {
  std::size_t wanted = 0;
  std::size_t held = 0;
  std::size_t fetching = 0;
};

// One connection's part of the budget.
class Account {
 public:
  // `wake` asks the connection to go on, and is not repeated until rearm().
  Account(ClientBudget& budget, Task wake);
  ~Account();
  Account(const Account&) = delete;
  Account& operator=(const Account&) = delete;

  void wake() {
    if (!std::exchange(woken_, true)) wake_();
  }
  void rearm() { woken_ = false; }

  // A connection may always run one command, and on a busy node up to an equal share.
  bool may_work() const {
    return work_ == 0 || budget.work < budget.work_limit ||
           (budget.work < 2 * budget.work_limit &&
            work_ * budget.working_connections < budget.work_limit);
  }
  bool is_working() const { return work_ != 0; }
  void begin_work(std::size_t request_bytes);
  void end_work(std::size_t request_bytes);

  // These make `room` hold what it wants. The first always does, the second if there is memory to
  // spare, and the third waits as Claim::await does.
  void reserve(ReplyRoom& room);
  bool try_reserve(ReplyRoom& room);
  bool await_reserve(ReplyRoom& room);
  void release(ReplyRoom& room);

  // Its next replies draw on the pool for this kind of client.
  void set_pipelined(bool pipelined) {
    replies.move_to(pipelined ? budget.pipelined_replies : budget.lone_replies);
  }

  void stop_waiting_for_replies();
  bool is_in_the_way() const;

  ClientBudget& budget;

 private:
  std::size_t fetch_needed(const ReplyRoom& room) const;
  bool may_fetch(const ReplyRoom& room) const;

  // Before the claims, whose end may use them.
  Task wake_;
  bool woken_ = false;
  std::size_t work_ = 0;
  Claim fetches_;

 public:
  Claim requests;
  Claim input;
  Claim slots;
  Claim replies;
  Claim medium_requests;
};

}  // namespace gyre
