#include "ring/planner/handover.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <tuple>

#include "ring/support/random.hpp"

namespace gyre {
namespace {

// A node gets its share in about this many pieces. More pieces cost tokens, and make it likelier
// that a change can be met without moving anything twice.
constexpr double kPiecesPerShare = 32;

// Gainers drawn for each piece. The one furthest behind gets it.
constexpr int kDraws = 6;

struct Pass {
  bool neighbours_only = false;  // A gainer only lengthens what it holds, which removes tokens.
  bool past_aims = false;        // Anywhere within the band will do.
  bool cuts_to_fit = false;      // Otherwise only ranges longer than two pieces are cut.
  double smallest = 0;           // Leaves alone ranges under this part of the piece that is wanted.
  bool exhaustive = false;       // Tries every gainer if none of those drawn fits.
};

// Those that add fewest tokens come first.
constexpr std::array kThriftyPasses{
    Pass{.neighbours_only = true},
    Pass{.smallest = 0.25},
    Pass{.past_aims = true, .smallest = 0.25},
    Pass{.cuts_to_fit = true, .smallest = 0.5},
    Pass{.cuts_to_fit = true, .exhaustive = true},
};
constexpr auto kExactPasses = std::span(kThriftyPasses).last<2>();

class Handover {
 public:
  Handover(DraftTable& draft, std::span<const Quota> quotas)
      : draft_(draft), quotas_(quotas), random_(draft.ranges()) {}

  void vacate_crowded_places() {
    while (sweep([&](RangeIndex range) { return vacate_one(range); })) {
    }
  }

  void set_budget() {
    for (NodeIndex node = 0; node < quotas_.size(); ++node) {
      if (quotas_[node].losing) budget_ += draft_.load(node) - quotas_[node].aim;
    }
  }

  void run(const Pass& pass, bool vacancies) {
    pass_ = pass;
    const auto visit = [&](RangeIndex range) {
      return vacancies ? contains(draft_.holders(range), kVacancy) && give(range, kVacancy)
                       : give_surplus(range);
    };
    // A sweep can fill one place in every range. Later sweeps find little, and what they would find
    // is left to the next pass or to chains.
    for (std::size_t left = 2 * draft_.spread().replicas() + 1; left > 0; --left) {
      if ((!vacancies && budget_ <= kDust) || !list_gainers() || !sweep(visit)) return;
    }
  }

 private:
  // Visits the ranges in random order, long ones more often. Tells whether any visit made an edit.
  template <typename Visit>
  bool sweep(Visit visit) {
    const double visits_per_ring = kPiecesPerShare * static_cast<double>(quotas_.size()) /
                                   static_cast<double>(draft_.spread().replicas());
    std::vector<RangeIndex> order;
    for (RangeIndex range = 0; range < draft_.ranges(); ++range) {
      const double visits = std::ceil(draft_.size(range) * visits_per_ring);
      order.insert(order.end(), static_cast<std::size_t>(visits), range);
    }
    random_.shuffle(order);
    bool edited = false;
    for (const RangeIndex range : order) edited = visit(range) || edited;
    return edited;
  }

  double piece(NodeIndex node) const {
    return std::max(quotas_[node].start, quotas_[node].fair) / kPiecesPerShare;
  }

  // The part of the way from its start to its aim that the node has yet to go.
  double remaining(NodeIndex node) const {
    const Quota& quota = quotas_[node];
    return quota.aim == quota.start ? 0
                                    : (quota.aim - draft_.load(node)) / (quota.aim - quota.start);
  }

  // How much the node may still gain or lose in this pass.
  double allowance(NodeIndex node) const {
    const Quota& quota = quotas_[node];
    const double direction = quota.gaining ? 1 : -1;
    const double to_aim = direction * (quota.aim - draft_.load(node));
    const double to_edge = direction * (quota.fair - draft_.load(node)) + kBand * quota.fair;
    const bool lenient = pass_.past_aims || (pass_.neighbours_only && quota.aim == quota.start);
    return lenient ? std::max(to_aim, to_edge) : to_aim;
  }

  double room(NodeIndex node) const {
    return node != kVacancy && quotas_[node].gaining ? allowance(node) : 0;
  }

  double surplus(NodeIndex node) const {
    if (node == kVacancy) return 1;
    return quotas_[node].losing ? std::min(allowance(node), budget_) : 0;
  }

  // The nodes that hold the range, gainers first and those that have most to give last.
  NodeList by_surplus(RangeIndex range) const {
    NodeList nodes = draft_.holders(range);
    nodes.erase(std::remove(nodes.begin(), nodes.end(), kVacancy), nodes.end());
    std::ranges::sort(nodes, {}, [&](NodeIndex node) {
      const Quota& quota = quotas_[node];
      return std::tuple(!quota.gaining, quota.losing, quota.losing ? remaining(node) : 0, node);
    });
    return nodes;
  }

  bool vacate_one(RangeIndex range) {
    const NodeList holders = by_surplus(range);
    const NodeList kept = draft_.spread().pick(holders);
    const auto extra =
        std::ranges::find_if(holders, [&](NodeIndex node) { return !contains(kept, node); });
    if (extra == holders.end()) return false;
    const double excess = draft_.load(*extra) - quotas_[*extra].aim;
    const bool whole = excess <= kDust || draft_.size(range) < 2 * piece(*extra);
    draft_.replace(range, *extra, kVacancy, whole ? 1 : piece(*extra));
    return true;
  }

  bool list_gainers() {
    gainers_.clear();
    cumulative_room_.clear();
    double sum = 0;
    for (NodeIndex node = 0; node < quotas_.size(); ++node) {
      if (room(node) <= kDust) continue;
      gainers_.push_back(node);
      cumulative_room_.push_back(sum += room(node));
    }
    return !gainers_.empty();
  }

  // How much of the range this pass would move from `donor` to `gainer`; zero if none.
  double amount(RangeIndex range, NodeIndex donor, NodeIndex gainer) const {
    const double size = draft_.size(range);
    const double most = std::min(surplus(donor), room(gainer));
    if (most <= kDust) return 0;
    const double wanted = std::min(most, piece(gainer));
    if (size < wanted * pass_.smallest) return 0;
    if (size <= most && (size <= 2 * piece(gainer) || pass_.neighbours_only)) return size;
    if (most >= 2 * piece(gainer)) return wanted;
    // The last piece takes the remainder too, which would otherwise make a sliver.
    return pass_.cuts_to_fit ? most : 0;
  }

  std::size_t draw_by_room() {
    const double point = random_.fraction() * cumulative_room_.back();
    return std::ranges::lower_bound(cumulative_room_, point) - cumulative_room_.begin();
  }

  std::optional<NodeIndex> choose_gainer(RangeIndex range, NodeIndex donor) {
    const Opening opening = draft_.opening(range, donor);
    std::optional<NodeIndex> best;
    const auto consider = [&](NodeIndex node) {
      if (node == kVacancy || !opening.admits(node) || amount(range, donor, node) == 0) return;
      if (!best || remaining(node) > remaining(*best)) best = node;
    };
    if (pass_.neighbours_only) {
      for (const RangeIndex neighbour : draft_.neighbours(range)) {
        if (contains(draft_.holders(neighbour), donor)) continue;
        for (const NodeIndex node : draft_.holders(neighbour)) consider(node);
      }
      return best;
    }
    // Draws by room find the heavy nodes, which need most ranges; even draws find the light ones.
    std::size_t drawn = 0;
    for (int draw = 0; draw < kDraws; ++draw) {
      drawn = draw % 3 == 0 ? random_.below(gainers_.size()) : draw_by_room();
      consider(gainers_[drawn]);
    }
    for (std::size_t i = 1; pass_.exhaustive && !best && i < gainers_.size(); ++i) {
      consider(gainers_[(drawn + i) % gainers_.size()]);
    }
    return best;
  }

  bool give_surplus(RangeIndex range) {
    const auto has_surplus = [&](NodeIndex node) {
      return node != kVacancy && surplus(node) > kDust;
    };
    if (std::ranges::none_of(draft_.holders(range), has_surplus)) return false;
    const NodeList donors = by_surplus(range);
    return std::any_of(donors.rbegin(), donors.rend(),
                       [&](NodeIndex donor) { return has_surplus(donor) && give(range, donor); });
  }

  // Gives away a piece of the range and then, since that adds no tokens, what follows of the
  // donor's run on either side.
  bool give(RangeIndex range, NodeIndex donor) {
    const auto gainer = choose_gainer(range, donor);
    if (!gainer) return false;
    const RangeIndex start = transfer(range, donor, *gainer, amount(range, donor, *gainer));
    double given = draft_.size(start);
    for (const std::size_t side : {0, 1}) {
      for (RangeIndex next = draft_.neighbours(start)[side];;
           next = draft_.neighbours(next)[side]) {
        const double size = draft_.size(next);
        if (!pass_.neighbours_only && given + size > 1.5 * piece(*gainer)) break;
        if (size > std::min(surplus(donor), room(*gainer))) break;
        if (!contains(draft_.holders(next), donor)) break;
        if (!draft_.opening(next, donor).admits(*gainer)) break;
        given += draft_.size(transfer(next, donor, *gainer, size));
      }
    }
    return true;
  }

  RangeIndex transfer(RangeIndex range, NodeIndex donor, NodeIndex gainer, double amount) {
    const RangeIndex edited = draft_.replace(range, donor, gainer, amount);
    if (donor != kVacancy) budget_ -= draft_.size(edited);
    return edited;
  }

  DraftTable& draft_;
  std::span<const Quota> quotas_;
  Random random_;
  double budget_ = 0;  // What donors may still give, all together.
  Pass pass_;
  std::vector<NodeIndex> gainers_;
  std::vector<double> cumulative_room_;
};

}  // namespace

void hand_over(DraftTable& draft, std::span<const Quota> quotas, bool thrifty) {
  Handover handover(draft, quotas);
  handover.vacate_crowded_places();
  handover.set_budget();
  const auto passes = thrifty ? std::span<const Pass>(kThriftyPasses) : kExactPasses;
  // Vacancies go first: they have to be filled, and offer no choice of range.
  for (const bool vacancies : {true, false}) {
    for (const Pass& pass : passes) handover.run(pass, vacancies);
  }
}

}  // namespace gyre
