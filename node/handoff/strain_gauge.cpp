#include "node/handoff/strain_gauge.hpp"

#include <algorithm>
#include <bit>
#include <utility>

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

constexpr unsigned kStepBits = 4;
constexpr std::uint64_t kSteps = 1U << kStepBits;

}  // namespace

Duration rest_of_lull(const Standing& standing) {
  return std::max(kLull - Duration(standing.counter() % kLullPeriod.count()), Duration());
}

class StrainGauge::Timed final : public Operation {
 public:
  Timed(StrainGauge& gauge, std::unique_ptr<Operation> inner)
      : gauge_(gauge), inner_(std::move(inner)) {}

  Effect effect() const override { return inner_->effect(); }
  std::size_t size() const override { return inner_->size(); }
  void name_rows(std::vector<std::string>& names) const override { inner_->name_rows(names); }
  std::string execute(PartitionView& partition) const override {
    return inner_->execute(partition);
  }
  void finish(Outcome outcome, std::string result) override {
    gauge_.record(submitted_);
    inner_->finish(outcome, std::move(result));
  }

 private:
  StrainGauge& gauge_;
  std::unique_ptr<Operation> inner_;
  Instant submitted_ = gauge_.context_.runtime.now();
};

void StrainGauge::Histogram::add(Duration latency) {
  const auto micros = static_cast<std::uint64_t>(latency.count()) + kSteps;
  const auto doublings = static_cast<std::uint64_t>(std::bit_width(micros)) - kStepBits - 1;
  const auto bucket = doublings * kSteps + (micros >> doublings) - kSteps;
  ++counts_[std::min<std::size_t>(bucket, counts_.size() - 1)];
  ++total_;
}

void StrainGauge::Histogram::fade() {
  constexpr double kKept = 0.75;
  constexpr double kEnough = 1000;
  if (total_ < kEnough) return;
  for (auto& count : counts_) count *= kKept;
  total_ *= kKept;
}

Duration StrainGauge::Histogram::p99() const {
  constexpr double kLeast = 50;
  if (total_ < kLeast) return Duration::max();
  std::size_t above = counts_.size();
  for (double slower = 0; above > 1 && slower + counts_[above - 1] <= total_ / 100; --above) {
    slower += counts_[above - 1];
  }
  return Duration(((kSteps + above % kSteps) << (above / kSteps)) - kSteps);
}

std::unique_ptr<Operation> StrainGauge::timed(std::unique_ptr<Operation> operation) {
  unwatched_ = 0;
  return std::make_unique<Timed>(*this, std::move(operation));
}

void StrainGauge::record(Instant submitted) {
  const Instant now = context_.runtime.now();
  const Duration latency = now - submitted;
  const Duration lull = rest_of_lull(context_.standing);
  if (!moving_ || (lull > 0s && lull < kLull - kLullSettling)) {
    usual_.add(latency);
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
  context_.standing.set_strain(strain, now + kLongestWindow + 2 * kWindow);

  const Duration p99 = usual_.p99();
  slow_above_ = p99 == Duration::max() ? p99 : p99 + p99 / 5;
  if (now - faded_ < kLullPeriod) return;
  faded_ = now;
  usual_.fade();
}

}  // namespace gyre
