#include "tests/history/queue.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

namespace gyre {
namespace {

struct Element {
  const Call* push = nullptr;
  const Call* pop = nullptr;

  bool was_in_by(std::int64_t time) const {
    return push->status == Call::Status::replied && push->returned < time;
  }
};

using Elements = std::map<std::string, Element>;

// A pop that found nothing, or an element pushed later, needs all of these out of the way.
std::optional<std::string> find_overlooked(const Elements& elements, const Call& pop,
                                           const std::vector<std::int64_t>& doubtful_pops) {
  const std::int64_t since = pop.reply ? elements.at(*pop.reply).push->invoked : pop.invoked;
  auto unexplained = -std::ranges::count_if(
      doubtful_pops, [&](std::int64_t invoked) { return invoked <= pop.returned; });
  for (const auto& [name, element] : elements) {
    if (!element.was_in_by(since)) continue;
    if (element.pop != nullptr ? element.pop->invoked > pop.returned : ++unexplained > 0) {
      return fmt::format("the pop at {} gave {} and overlooked {}", pop.invoked,
                         pop.reply.value_or("nil"), name);
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> find_queue_violation(const std::vector<Call>& calls) {
  Elements elements;
  std::vector<const Call*> pops;
  std::vector<std::int64_t> doubtful_pops;
  for (const Call& call : calls) {
    if (call.status == Call::Status::not_applied) continue;
    if (call.command.at(0) == "RPUSH") {
      elements[call.command.at(2)].push = &call;
    } else if (call.status == Call::Status::unknown) {
      doubtful_pops.push_back(call.invoked);
    } else {
      pops.push_back(&call);
    }
  }
  for (const Call* pop : pops) {
    if (!pop->reply) continue;
    const auto found = elements.find(*pop->reply);
    if (found == elements.end() || found->second.push->invoked > pop->returned) {
      return fmt::format("{} was popped, but not pushed", *pop->reply);
    }
    if (found->second.pop != nullptr) return fmt::format("{} was popped twice", *pop->reply);
    found->second.pop = pop;
  }
  for (const Call* pop : pops) {
    if (auto violation = find_overlooked(elements, *pop, doubtful_pops)) return violation;
  }
  return std::nullopt;
}

}  // namespace gyre
