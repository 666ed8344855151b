#include "node/handoff/throttle.hpp"

#include <algorithm>
#include <utility>

#include "node/shards/strain_gauge.hpp"

namespace gyre {
namespace {

constexpr std::uint64_t kFirstRate = std::uint64_t{4} << 20U;

// However the clients fare, a move has to end.
constexpr std::uint64_t kLeastRate = std::uint64_t{2} << 20U;

// In each step the rate grows by up to this share, less in proportion to the strain, and at worst
// halves. So it settles where the mean strain is just bearable.
constexpr Duration kStep = 100ms;
constexpr double kGrowth = 0.15;

// Clients are taken to be gone once no frame has told of any for this long.
constexpr Duration kClientsGone = 400ms;

constexpr Duration kWaitForTables = 5ms;

// Each page holds up the commands that meet it, so among clients pages are small and frequent.
constexpr std::uint64_t kPagesPerSecond = 25;
constexpr std::uint64_t kPagesPerSecondAmongClients = 60;
constexpr std::uint64_t kLeastPacedBytes = std::uint64_t{4} << 10U;

}  // namespace

void Throttle::set_ceiling(std::uint64_t bytes_per_second) {
  if (bytes_per_second == ceiling_) return;
  rate_ = backing_off() ? std::min(rate_, bytes_per_second) : bytes_per_second;
  ceiling_ = bytes_per_second;
  limit_.set(rate_);
  run_waiting();
}

void Throttle::reset() {
  waiting_.clear();
  has_clients_ = false;
  steered_ = Instant::min();
  heard_strain_ = heard_ = 0;
}

void Throttle::steer() {
  const Instant now = context_.runtime.now();
  if (now < steered_ + kStep) return;
  steered_ = now;
  const Strain own = context_.standing.strain();
  const bool had_clients =
      std::exchange(has_clients_, ceiling_ != 0 && (own || now < last_heard_ + kClientsGone));
  if (!has_clients_) {
    rate_ = ceiling_;
  } else if (!had_clients) {
    rate_ = std::min(kFirstRate, ceiling_);
  } else if (own || heard_ > 0) {
    const double others = static_cast<double>(heard_strain_) /
                          static_cast<double>(std::max<std::uint64_t>(heard_, 1));
    const double strain = std::max<double>(others, own.value_or(0));
    const double factor = std::max(1 + kGrowth * (1 - strain / kBearableStrain), 0.5);
    const auto steered = static_cast<std::uint64_t>(static_cast<double>(rate_) * factor);
    rate_ = std::min(std::max(steered, kLeastRate), ceiling_);
  }
  heard_strain_ = heard_ = 0;
  limit_.set(rate_);
}

std::uint32_t Throttle::page_bytes() const {
  if (rate_ == 0) return kMostPageBytes;
  const auto bytes = rate_ / (has_clients_ ? kPagesPerSecondAmongClients : kPagesPerSecond);
  return static_cast<std::uint32_t>(
      std::clamp<std::uint64_t>(bytes, kLeastPacedBytes, kMostPageBytes));
}

void Throttle::when_free(Task task) {
  waiting_.push_back(std::move(task));
  run_waiting();
}

void Throttle::run_waiting() {
  timer_.reset();
  while (!waiting_.empty()) {
    steer();
    const Duration wait =
        std::max({limit_.wait(), backing_off() ? rest_of_lull(context_.standing) : Duration(),
                  context_.store.lagging() ? kWaitForTables : Duration()});
    if (wait > 0s) {
      return context_.runtime.after(std::min(wait, kStep), timer_.bind([this] { run_waiting(); }));
    }
    Task task = std::move(waiting_.front());
    waiting_.pop_front();
    task();
  }
}

}  // namespace gyre
