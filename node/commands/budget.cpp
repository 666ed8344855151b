#include "node/commands/budget.hpp"

#include <algorithm>

namespace gyre {
namespace {

std::size_t work_of(std::size_t request_bytes) {
  return 2 * kKiB + std::min(request_bytes, kLeastBulkBytes);
}

std::size_t lacking(std::size_t needed, std::size_t held) {
  return needed - std::min(needed, held);
}

}  // namespace

std::size_t ClientBudget::used() const {
  return large_requests.used() + huge_requests.used() + unauthenticated_requests.used() +
         unparsed_input.used() + pipeline_slots.used() + lone_replies.used() +
         pipelined_replies.used();
}

Account::Account(ClientBudget& budget, Task wake)
    : budget(budget),
      wake_(std::move(wake)),
      fetches_(budget.fetches, [this] { this->wake(); }),
      requests(budget.large_requests, [this] { this->wake(); }),
      input(budget.unparsed_input, [this] { this->wake(); }),
      slots(budget.pipeline_slots, [this] { this->wake(); }),
      replies(budget.lone_replies, [this] { this->wake(); }),
      medium_requests(budget.medium_requests, [this] { this->wake(); }) {}

Account::~Account() {
  budget.work -= work_;
  if (is_working()) --budget.working_connections;
}

void Account::begin_work(std::size_t request_bytes) {
  if (!is_working()) ++budget.working_connections;
  work_ += work_of(request_bytes);
  budget.work += work_of(request_bytes);
}

void Account::end_work(std::size_t request_bytes) {
  work_ -= work_of(request_bytes);
  budget.work -= work_of(request_bytes);
  if (!is_working()) --budget.working_connections;
}

// Small values come with their keys. A huge one counts for less, so that others pass it.
std::size_t Account::fetch_needed(const ReplyRoom& room) const {
  if (room.wanted <= kOwnBytes) return 0;
  return lacking(std::min(room.wanted, 2 * budget.unit), room.fetching);
}

void Account::reserve(ReplyRoom& room) {
  const std::size_t more = lacking(room.wanted, room.held);
  const std::size_t fetch = fetch_needed(room);
  replies.add(more);
  room.held += more;
  fetches_.add(fetch);
  room.fetching += fetch;
}

bool Account::try_reserve(ReplyRoom& room) {
  if (!replies.has_room(lacking(room.wanted, room.held)) || !may_fetch(room)) return false;
  reserve(room);
  return true;
}

bool Account::await_reserve(ReplyRoom& room) {
  const std::size_t more = lacking(room.wanted, room.held);
  if (!replies.await(more)) return false;
  room.held += more;
  // The end of its own commands wakes it, so it has no need to join the line.
  if (is_working() && !may_fetch(room)) return false;
  const std::size_t fetch = fetch_needed(room);
  if (!fetches_.await(fetch)) return false;
  room.fetching += fetch;
  return true;
}

bool Account::may_fetch(const ReplyRoom& room) const {
  const std::size_t fetch = fetch_needed(room);
  return fetch == 0 || fetches_.has_room(fetch);
}

void Account::release(ReplyRoom& room) {
  replies.remove(std::exchange(room.held, 0));
  fetches_.remove(std::exchange(room.fetching, 0));
}

void Account::stop_waiting_for_replies() {
  replies.stop_waiting();
  fetches_.stop_waiting();
}

bool Account::is_in_the_way() const {
  // A client that sends all before it reads cannot read while the node keeps it from sending. The
  // one that overdraws the input pool is not kept so, and either finishes or goes.
  if (input.is_waiting()) {
    return requests.is_waited_for() || slots.is_waited_for() || replies.is_waited_for();
  }
  return requests.is_in_the_way() || input.is_in_the_way() || slots.is_in_the_way() ||
         replies.is_in_the_way();
}

}  // namespace gyre
