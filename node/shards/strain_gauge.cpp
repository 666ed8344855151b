#include "node/shards/strain_gauge.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "node/runtime/relayed_operation.hpp"

namespace gyre {
namespace {

constexpr Duration kLullPeriod = 2s;
constexpr Duration kLull = 250ms;
constexpr Duration kLullSettling = 30ms;  // For the pages under way.

// A window ends once it has both the time and the samples, or else at the longest.
constexpr Duration kWindow = 100ms;
constexpr std::uint32_t kWindowSamples = 30;
constexpr Duration kLongestWindow = 1s;

// With fewer in a window, such as health checks, nobody is there to yield to.
constexpr std::uint32_t kLeastSamples = 10;

constexpr std::uint32_t kWantedSamples = 1000;  // In a window.
constexpr std::uint32_t kMostStride = 32;

// The usual p99 is the median of that of the last few periods, each of at least this much.
constexpr std::size_t kUsualPeriods = 5;
constexpr Duration kUsualPeriod = 500ms;
constexpr std::uint32_t kUsualSamples = 100;

constexpr unsigned kStepBits = 4;
constexpr std::uint64_t kSteps = 1U << kStepBits;

}  // namespace

Duration rest_of_lull(const Standing& standing) {
  return std::max(kLull - Duration(standing.counter() % kLullPeriod.count()), Duration());
}

class StrainGauge::Timed final : public RelayedOperation {
 public:
  Timed(StrainGauge& gauge, std::unique_ptr<Operation> inner)
      : RelayedOperation(std::move(inner)), gauge_(gauge) {}

  void finish(Outcome outcome, std::string result) override {
    gauge_.record(submitted_);
    inner_->finish(outcome, std::move(result));
  }

 private:
  StrainGauge& gauge_;
  Instant submitted_ = gauge_.context_.runtime.now();
};

void StrainGauge::Histogram::add(Duration latency) {
  const auto micros = static_cast<std::uint64_t>(latency.count()) + kSteps;
  const auto doublings = static_cast<std::uint64_t>(std::bit_width(micros)) - kStepBits - 1;
  const auto bucket = doublings * kSteps + (micros >> doublings) - kSteps;
  ++counts_[std::min<std::size_t>(bucket, counts_.size() - 1)];
  ++size_;
}

Duration StrainGauge::Histogram::p99() const {
  std::size_t above = counts_.size();
  for (std::uint32_t slower = 0; above > 1 && slower + counts_[above - 1] <= size_ / 100; --above) {
    slower += counts_[above - 1];
  }
  return Duration(((kSteps + above % kSteps) << (above / kSteps)) - kSteps);
}

std::unique_ptr<Operation> StrainGauge::timed(std::unique_ptr<Operation> operation) {
  if (operation->effect() == Effect::watches) return operation;  // It is slow by design.
  unwatched_ = 0;
  return std::make_unique<Timed>(*this, std::move(operation));
}

void StrainGauge::record(Instant submitted) {
  const Instant now = context_.runtime.now();
  const Duration latency = now - submitted;
  const Duration lull = rest_of_lull(context_.standing);
  if (!moving_ || (lull > 0s && lull < kLull - kLullSettling)) {
    undisturbed_.add(latency);
  } else {
    ++window_.judged;
    window_.slow += latency > slow_above_ ? 1 : 0;
  }
  const Duration age = now - window_.began;
  if (++window_.samples >= kWindowSamples ? age >= kWindow : age >= kLongestWindow) {
    close_window(now);
  }
}

void StrainGauge::close_window(Instant now) {
  const Window window = std::exchange(window_, {now});
  const std::int64_t commands = std::int64_t{window.samples} * stride_;
  stride_ = static_cast<std::uint32_t>(std::clamp<std::int64_t>(
      commands * kWindow / (now - window.began) / kWantedSamples, 1, kMostStride));

  Strain strain;
  if (commands >= kLeastSamples) {
    strain =
        static_cast<std::uint16_t>(1000 * window.slow / std::max(window.judged, kWindowSamples));
    // Until the next lull has shown what is usual, the pace should stay as it is.
    if (moving_ && slow_above_ == Duration::max()) strain = kBearableStrain;
  }
  context_.standing.set_strain(strain,
                               now + std::min(now - window.began, kLongestWindow) + 2 * kWindow);
  update_usual(now);
}

// A median soon forgets an earlier load, and takes no notice of one bad moment.
void StrainGauge::update_usual(Instant now) {
  if (now < undisturbed_since_ + kUsualPeriod || undisturbed_.size() < kUsualSamples ||
      (moving_ && rest_of_lull(context_.standing) > 0s)) {
    return;
  }
  undisturbed_since_ = now;
  if (recent_p99s_.size() == kUsualPeriods) recent_p99s_.pop_front();
  recent_p99s_.push_back(std::exchange(undisturbed_, {}).p99());
  auto sorted = recent_p99s_;
  std::ranges::sort(sorted);
  const Duration usual = sorted[(sorted.size() - 1) / 2];
  slow_above_ = usual + usual / 4;
}

}  // namespace gyre
