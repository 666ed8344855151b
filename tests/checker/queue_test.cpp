#include "tests/history/queue.hpp"

#include "tests/catch.hpp"

namespace gyre {
namespace {

Call pushed(const char* element, std::int64_t time, Call::Status status = Call::Status::replied) {
  return {{"RPUSH", "q", element}, time, time + 1, status, "1"};
}

Call popped(std::optional<std::string> element, std::int64_t time,
            Call::Status status = Call::Status::replied) {
  return {{"LPOP", "q"}, time, time + 1, status, std::move(element)};
}

TEST_CASE("the queue's checker passes what concurrency and doubt explain") {
  constexpr auto kUnknown = Call::Status::unknown;
  CHECK_FALSE(
      find_queue_violation({pushed("a", 0), pushed("b", 1), popped("b", 4), popped("a", 6)}));
  CHECK_FALSE(find_queue_violation({pushed("a", 0), popped({}, 2, kUnknown), popped({}, 4)}));
  CHECK_FALSE(find_queue_violation({pushed("a", 0, kUnknown), popped({}, 2), popped("a", 4)}));
}

TEST_CASE("the queue's checker finds elements that are lost, repeated, invented or out of turn") {
  CHECK(find_queue_violation({pushed("a", 0), popped({}, 2)}));
  CHECK(find_queue_violation({pushed("a", 0), popped({}, 2), popped("a", 4)}));
  CHECK(find_queue_violation({pushed("a", 0), popped("a", 2), popped("a", 4)}));
  CHECK(find_queue_violation({pushed("a", 0, Call::Status::not_applied), popped("a", 2)}));
  CHECK(find_queue_violation({pushed("a", 0), pushed("b", 2), popped("b", 4), popped("a", 6)}));
  CHECK(find_queue_violation(
      {pushed("a", 0), pushed("b", 0), popped({}, 2, Call::Status::unknown), popped({}, 4)}));
}

}  // namespace
}  // namespace gyre
