#include "tests/history/search.hpp"

#include <algorithm>
#include <boost/container_hash/hash.hpp>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <numeric>
#include <queue>
#include <set>
#include <string_view>
#include <unordered_map>

// The search of Wing and Gong with Lowe's memo of visited points, made best-first so that optional
// calls, which never leave the window of candidates, are tried only where nothing else works.
namespace gyre::model {
namespace {

using Verb = Command::Verb;
using Verdict = SearchResult::Verdict;

// Using an optional call ranks like being this many writes behind.
constexpr std::int64_t kOptionalPenalty = 16;

// Bounds on the steps tried without getting further, and on memory.
constexpr std::size_t kMaxStalledSteps = 1'000'000;
constexpr std::size_t kMaxPoints = 6'000'000;

bool shows_value(const Command& command) {
  return command.verb == Verb::get || command.verb == Verb::getdel || command.returns_old;
}

bool is_error(const Value& reply) {
  return reply && reply->starts_with("ERR");
}

bool explains(const Step& step, const Call& call) {
  return step.error ? is_error(call.reply) : step.reply == call.reply;
}

// Its reply shows that it changed nothing, wherever it belongs in the order.
bool is_inert(const ParsedCall& parsed) {
  const Command& command = parsed.command;
  const Value& reply = parsed.call->reply;
  switch (command.verb) {
    case Verb::set:
      if (command.if_absent) return reply.has_value() == command.returns_old;
      return command.if_present && !reply;
    case Verb::del:
      return reply == "0";
    case Verb::getdel:
      return !reply;
    case Verb::incr:
      return is_error(reply);
    default:
      return command.only_reads();
  }
}

// Text that is no part of a number or of any reply matters only by its length. Replacing it with
// filler merges the many orders of writes that nobody saw.
class Blur {
 public:
  explicit Blur(const std::vector<ParsedCall>& calls) {
    for (const ParsedCall& parsed : calls) {
      const Value& reply = parsed.call->reply;
      if (!parsed.optional && shows_value(parsed.command) && reply) seen_.insert(*reply);
    }
    usable_ = !is_seen_within({&kFiller, 1});
  }

  void apply_to_value(std::string& value) const {
    if (!usable_ || is_numeric(value)) return;
    const auto next = seen_.lower_bound(value);
    if (next == seen_.end() || !next->starts_with(value)) std::ranges::fill(value, kFiller);
  }

  void apply_to_suffix(std::string& suffix) const {
    if (usable_ && !is_numeric(suffix) && !is_seen_within(suffix)) {
      std::ranges::fill(suffix, kFiller);
    }
  }

 private:
  static constexpr char kFiller = '\x1f';

  static bool is_numeric(std::string_view text) {
    return text.find_first_not_of("-0123456789") == std::string_view::npos;
  }

  bool is_seen_within(std::string_view part) const {
    return std::ranges::any_of(
        seen_, [&](std::string_view seen) { return seen.find(part) != std::string_view::npos; });
  }

  std::set<std::string_view> seen_;
  bool usable_ = false;
};

// Guesses when each call took effect, which only steers the search. Take a SET of a unique value
// together with the reads of it: the middle between their last invocation and their first return
// orders a plain register's writes correctly.
std::vector<std::int64_t> guess_times(const std::vector<const ParsedCall*>& calls) {
  struct Span {
    int writers = 0;
    std::int64_t last_invoked = std::numeric_limits<std::int64_t>::min();
    std::int64_t first_returned = std::numeric_limits<std::int64_t>::max();

    void add(const Call& call) {
      last_invoked = std::max(last_invoked, call.invoked);
      first_returned = std::min(first_returned, call.returned);
    }
  };
  std::map<std::string_view, Span> spans;
  for (const ParsedCall* parsed : calls) {
    const Value& reply = parsed->call->reply;
    if (parsed->command.verb == Verb::set) ++spans[parsed->command.text].writers;
    if (shows_value(parsed->command) && reply) spans[*reply].add(*parsed->call);
  }
  std::vector<std::int64_t> times;
  for (const ParsedCall* parsed : calls) {
    Span span = spans[parsed->command.text];
    if (parsed->command.verb != Verb::set || span.writers > 1) span = {};
    span.add(*parsed->call);
    times.push_back(std::midpoint(span.last_invoked, span.first_returned));
  }
  return times;
}

// Optional calls that do the same. It never hurts to use the earliest first.
struct OptionalGroup {
  Command command;
  std::vector<std::int64_t> invoked;
};

// How many calls of each group an order has used.
using Usage = std::shared_ptr<const std::vector<std::uint32_t>>;

// Where an order stands: of the first `admitted` calls, all but the `open` ones are placed.
struct Point {
  const Value* value = nullptr;  // Interned.
  std::uint32_t admitted = 0;
  std::vector<std::uint32_t> open;

  bool operator==(const Point&) const = default;
  std::int64_t placed() const { return admitted - static_cast<std::int64_t>(open.size()); }
};

struct PointHash {
  std::size_t operator()(const Point& point) const {
    std::size_t hash = boost::hash_range(point.open.begin(), point.open.end());
    boost::hash_combine(hash, point.value);
    boost::hash_combine(hash, point.admitted);
    return hash;
  }
};

struct Branch {
  std::int64_t rank = 0;  // The writes placed, less penalties. The highest and newest goes first.
  std::size_t serial = 0;
  const Point* point = nullptr;
  Usage usage;
  bool by_optional = false;  // Which kind of call is to be placed next.

  bool operator<(const Branch& other) const {
    return std::tie(rank, serial) < std::tie(other.rank, other.serial);
  }
};

class Search {
 public:
  explicit Search(const std::vector<ParsedCall>& calls) : blur_(calls) {
    std::map<Command, std::vector<std::int64_t>> groups;
    for (const ParsedCall& parsed : calls) {
      if (!parsed.optional) {
        required_.push_back(&parsed);
      } else if (!parsed.command.only_reads()) {
        groups[effect_of(parsed.command)].push_back(parsed.call->invoked);
      }
    }
    for (auto& [command, invoked] : groups) groups_.push_back({command, std::move(invoked)});
    likely_times_ = guess_times(required_);
  }

  SearchResult run(const Value& initial) {
    visit({}, initial, std::make_shared<std::vector<std::uint32_t>>(groups_.size()), 0);
    while (!furthest_->open.empty()) {
      if (branches_.empty()) return failure(Verdict::violated);
      if (stalled_ > kMaxStalledSteps || visited_.size() > kMaxPoints) {
        return failure(Verdict::too_large);
      }
      const Branch branch = branches_.top();
      branches_.pop();
      if (branch.by_optional) {
        place_optional(branch);
      } else {
        place_required(branch);
      }
    }
    return {};
  }

 private:
  Command effect_of(Command command) const {
    if (command.verb == Verb::getdel) command.verb = Verb::del;
    if (command.verb == Verb::set) blur_.apply_to_value(command.text);
    if (command.verb == Verb::append) blur_.apply_to_suffix(command.text);
    command.returns_old = false;
    return command;
  }

  const Call& call(std::uint32_t index) const { return *required_[index]->call; }

  // No call invoked after this can come next.
  std::int64_t deadline(const Point& point) const {
    return point.open.empty() ? std::numeric_limits<std::int64_t>::max()
                              : call(point.open.front()).returned;
  }

  // Keeps `open` sorted by the time of return.
  void admit_next(Point& point) const {
    const std::uint32_t index = point.admitted++;
    const auto returned = [this](std::uint32_t i) { return call(i).returned; };
    point.open.insert(std::ranges::upper_bound(point.open, returned(index), {}, returned), index);
  }

  // Admits every call that may come next. Inert calls that fit are placed without branching, since
  // placing them later could gain nothing.
  void advance(Point& point) const {
    const auto fits_as_inert = [&](std::uint32_t index) {
      const ParsedCall& parsed = *required_[index];
      return is_inert(parsed) && explains(model::apply(parsed.command, *point.value), *parsed.call);
    };
    std::erase_if(point.open, fits_as_inert);
    while (point.admitted < required_.size() && call(point.admitted).invoked <= deadline(point)) {
      if (fits_as_inert(point.admitted)) {
        ++point.admitted;
      } else {
        admit_next(point);
      }
    }
  }

  void visit(Point point, Value value, const Usage& usage, std::int64_t rank) {
    ++stalled_;
    if (value) blur_.apply_to_value(*value);
    point.value = &*values_.insert(std::move(value)).first;
    advance(point);

    // An earlier visit that had used no more optional calls had every choice that this one has.
    auto& [stored, usages] = *visited_.try_emplace(std::move(point)).first;
    for (const Usage& earlier : usages) {
      if (earlier == usage || std::ranges::equal(*earlier, *usage, std::less_equal{})) return;
    }
    usages.push_back(usage);

    if (furthest_ == nullptr || stored.placed() > furthest_->placed()) {
      furthest_ = &stored;
      stalled_ = 0;
    }
    branches_.push({rank, ++serial_, &stored, usage});
  }

  void place_required(const Branch& branch) {
    const Point& point = *branch.point;
    if (!groups_.empty()) {
      branches_.push({branch.rank - kOptionalPenalty, ++serial_, &point, branch.usage, true});
    }
    // The likeliest comes last, and so is followed first.
    std::vector<std::uint32_t> candidates = point.open;
    std::ranges::stable_sort(candidates, std::greater{},
                             [this](std::uint32_t i) { return likely_times_[i]; });
    for (const std::uint32_t index : candidates) {
      const ParsedCall& parsed = *required_[index];
      if (is_inert(parsed)) continue;
      Step step = model::apply(parsed.command, *point.value);
      if (!explains(step, *parsed.call)) continue;
      Point next = point;
      std::erase(next.open, index);
      visit(std::move(next), std::move(step.value), branch.usage, branch.rank + 1);
    }
  }

  void place_optional(const Branch& branch) {
    const Point& point = *branch.point;
    for (std::size_t i = 0; i < groups_.size(); ++i) {
      const OptionalGroup& group = groups_[i];
      const std::uint32_t used = (*branch.usage)[i];
      if (used == group.invoked.size() || group.invoked[used] > deadline(point)) continue;
      Step step = model::apply(group.command, *point.value);
      if (step.value == *point.value) continue;
      auto usage = std::make_shared<std::vector<std::uint32_t>>(*branch.usage);
      ++(*usage)[i];
      stalled_ += groups_.size() / 32;  // Long tallies cost memory too.
      visit(point, std::move(step.value), usage, branch.rank);
    }
  }

  SearchResult failure(Verdict verdict) const {
    return {verdict, &call(furthest_->open.front()), *furthest_->value};
  }

  Blur blur_;
  std::vector<const ParsedCall*> required_;
  std::vector<std::int64_t> likely_times_;
  std::vector<OptionalGroup> groups_;

  std::set<Value> values_;
  std::unordered_map<Point, std::vector<Usage>, PointHash> visited_;
  std::priority_queue<Branch> branches_;
  const Point* furthest_ = nullptr;
  std::size_t serial_ = 0;
  std::size_t stalled_ = 0;
};

}  // namespace

SearchResult search_order(const std::vector<ParsedCall>& calls, const Value& initial) {
  return Search(calls).run(initial);
}

}  // namespace gyre::model
