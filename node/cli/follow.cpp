#include "node/cli/follow.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <thread>

#include "node/cli/progress.hpp"
#include "ring/support/time.hpp"

namespace gyre {
namespace {

using Clock = std::chrono::steady_clock;

constexpr auto kPollInterval = 200ms;
constexpr auto kLongestAnswer = 2s;
constexpr int kPatienceInTimeouts = 3;

struct Witness {
  Target target;
  std::string id;  // Empty until it is known.
};

class Witnesses {
 public:
  struct Answer {
    Json status;
    bool first_hand = false;
  };

  Witnesses(Target first, const Json& nodes, std::string_view keyspace) : keyspace_(keyspace) {
    first.timeout = std::min(first.timeout, kLongestAnswer);
    first_.target = first;
    for (const auto& node : nodes) {
      const auto address = node.at("address").get<std::string>();
      if (address.empty() || !node.at("up").get<bool>()) continue;
      Witness other{{parse_address(address), first.password, first.timeout}, node.at("id")};
      if (other.target.address != first.address) others_.push_back(std::move(other));
    }
  }

  // Tries the first node, then one other: the same as last time, if that answered.
  std::optional<Answer> ask() {
    if (auto status = ask(first_)) return Answer{std::move(*status), true};
    if (others_.empty()) return std::nullopt;
    if (auto status = ask(others_.front())) return Answer{std::move(*status), false};
    std::rotate(others_.begin(), others_.begin() + 1, others_.end());
    return std::nullopt;
  }

  const std::string& last_error() const { return last_error_; }

 private:
  std::optional<Json> ask(Witness& witness) {
    try {
      Json status = Connection(witness.target).admin({"status", keyspace_});
      if (witness.id.empty()) witness.id = status.at("self");
      if (status.at("self") == witness.id) return status;
      last_error_ = witness.target.address.text() + " now runs another node.";
    } catch (const std::runtime_error& error) {
      last_error_ = error.what();
    }
    return std::nullopt;
  }

  std::string_view keyspace_;
  Witness first_;
  std::vector<Witness> others_;
  std::string last_error_;
};

}  // namespace

Json follow(const Target& first, const Json& nodes, std::string_view keyspace, const Judge& judge,
            const Console& console) {
  Witnesses witnesses(first, nodes, keyspace);
  ChangeProgress progress(console);
  std::uint64_t highest_epoch = 0;
  for (auto heard = Clock::now(); Clock::now() < heard + kPatienceInTimeouts * first.timeout;
       std::this_thread::sleep_for(kPollInterval)) {
    const auto answer = witnesses.ask();
    if (!answer || answer->status.at("epoch") < highest_epoch) continue;
    highest_epoch = answer->status.at("epoch");
    const Sighting sighting = judge(answer->status, answer->first_hand);
    if (sighting == Sighting::done) return answer->status;
    if (sighting == Sighting::unheard_of) continue;
    heard = Clock::now();
    progress.show(answer->status.at("change"));
  }
  throw std::runtime_error(fmt::format(
      "no node that answers knows of the change. It may yet go on: see `gyre status`. Last error: "
      "{}",
      witnesses.last_error()));
}

bool aborted_since(const Json& earlier, const Json& status) {
  return status.at("aborted_epoch") > earlier.at("epoch");
}

void fail_if_aborted_since(const Json& earlier, const Json& status) {
  if (aborted_since(earlier, status)) {
    throw std::runtime_error("the change was cancelled by `gyre abort`.");
  }
}

}  // namespace gyre
