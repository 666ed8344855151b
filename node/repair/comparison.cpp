#include "node/repair/comparison.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "node/repair/laggards.hpp"
#include "node/sync/settle.hpp"

namespace gyre {
namespace {

// Listing these costs about as much as one more level of the tree.
constexpr std::uint64_t kFewRecords = 8;

// When all parts differ, differences are dense, and parts this small are listed at once.
constexpr std::uint64_t kFewRecordsIfDense = 256;

}  // namespace

Comparison::Comparison(Upkeep& upkeep, Plan plan, Callback<Result> done)
    : upkeep_(upkeep),
      sync_(upkeep.sync),
      plan_(std::move(plan)),
      done_(std::move(done)),
      steps_{{plan_.span, 1}} {
  next();
}

void Comparison::next() {
  if (steps_.empty()) return std::exchange(done_, nullptr)(Result(result_));
  const Step step = std::move(steps_.back());
  steps_.pop_back();
  step_began_ = sync_.context.runtime.now();
  if (step.parts == 0) {
    return sync_.exchange.call<Page>(
        plan_.replicas, Fetch{Fetch::Purpose::list, {step.span}}, plan_.patience,
        scope_.bind([this, span = step.span](const auto& pages) { on_listings(span, pages); }));
  }
  const auto max_age = std::min<std::int64_t>((step_began_ - plan_.scanned_since) / 1ms + 1,
                                              std::numeric_limits<std::uint32_t>::max());
  sync_.exchange.call<Summaries>(
      plan_.replicas,
      Summarize{step.span, step.parts, static_cast<std::uint32_t>(max_age),
                std::exchange(plan_.pledge, std::nullopt)},
      plan_.patience,
      scope_.bind([this, step](const auto& replies) { on_summaries(step, replies); }));
}

// Under load most differences are writes on their way, so only records found behind make haste.
void Comparison::rest_then_next() {
  upkeep_.pacer.rest(step_began_,
                     result_.differing_records > 0 ? Pacer::Urgency::needed : plan_.urgency,
                     scope_.bind([this] { next(); }));
}

void Comparison::on_summaries(const Step& step, const std::vector<Summaries>& replies) {
  const auto parts = split(step.span, step.parts);
  if (replies.empty() || std::any_of(replies.begin(), replies.end(), [&](const Summaries& reply) {
        return reply.parts.size() != parts.size();
      })) {
    return give_up();
  }
  std::vector<std::size_t> differing;
  for (auto i = parts.size(); i-- > 0;) {
    if (std::any_of(replies.begin(), replies.end(), [&](const Summaries& reply) {
          return reply.parts[i] != replies.front().parts[i];
        })) {
      differing.push_back(i);
    }
  }
  result_.summary = replies.front().parts.front();
  const auto few = differing.size() == kTreeFanout ? kFewRecordsIfDense : kFewRecords;
  for (const auto i : differing) {
    const auto [least, most] = std::minmax_element(replies.begin(), replies.end(),
                                                   [&](const Summaries& a, const Summaries& b) {
                                                     return a.parts[i].records < b.parts[i].records;
                                                   });
    const auto records = most->parts[i].records;
    const bool lopsided = records - least->parts[i].records > records / 8;
    const bool lists = records <= few || lopsided || parts.size() < step.parts;
    steps_.push_back({parts[i], lists ? 0 : kTreeFanout});
    result_.equal = false;
  }
  rest_then_next();
}

void Comparison::on_listings(const KeySpan& span, const std::vector<Page>& pages) {
  Listings listings(span);
  if (!listings.add(pages)) return give_up();
  const std::string& end = listings.span().end;
  if (end != span.end) steps_.push_back({{end, span.end}, 0});

  auto findings = std::move(listings).line_up();
  std::erase_if(findings, [&](const Finding& finding) {
    return finding.unanimous() || is_young(sync_.context.standing, finding.record.version);
  });
  result_.differing_records += findings.size();
  hint_laggards(sync_, plan_.replicas, findings, false, 2 * plan_.patience,
                scope_.bind([this, listed = sync_.context.runtime.now()](bool synced) {
                  // The replicas have paced their own part.
                  step_began_ += sync_.context.runtime.now() - listed;
                  synced ? rest_then_next() : give_up();
                }));
}

void Comparison::give_up() {
  result_.completed = false;
  steps_.clear();
  next();
}

}  // namespace gyre
