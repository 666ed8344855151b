#include "ring/advice.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "ring/exposure.hpp"
#include "ring/planner/shares.hpp"
#include "ring/spread.hpp"
#include "ring/walk.hpp"

namespace gyre {
namespace {

// A share further than this factor from what the weight calls for is worth a remark.
constexpr double kTolerance = 1.1;

using Remark = std::optional<std::string>;

std::string_view noun(Level level) {
  return level == Level::rack ? "rack" : level == Level::host ? "host" : "node";
}

// The walk bounds shares at two levels at most: each of the narrowest domains that do not outnumber
// the copies holds at least one, and each of the widest that are not outnumbered at most one.
class Advisor {
 public:
  Advisor(const Layout& layout, std::span<const Member> members, const NodeNamer& name)
      : layout_(layout),
        members_(members),
        name_(name),
        nodes_(members_in(layout.dc, members)),
        spread_(nodes_, layout.replicas),
        fair_(fair_shares(layout, members)) {
    for (const Member* node : nodes_) total_weight_ += node->profile.weight;
  }

  std::vector<std::string> remarks() const {
    std::optional<Level> floored;
    std::optional<Level> capped;
    for (const Level level : kLevels) {
      const std::size_t count = spread_.domains(level);
      if (count <= copies() && (!floored || count > spread_.domains(*floored))) floored = level;
      if (count >= copies() && !capped) capped = level;
    }
    const Remark light = floored ? too_light(*floored) : Remark{};
    // At one level, both would describe the same inequality.
    const Remark heavy = capped && !(light && capped == floored) ? too_heavy(*capped) : Remark{};
    std::vector<std::string> remarks;
    for (const Remark& remark : {too_few_racks(), light, heavy}) {
      if (remark) remarks.push_back(*remark);
    }
    return remarks;
  }

 private:
  struct Domain {
    const Member* first = nullptr;
    std::size_t nodes = 0;
    double weight = 0;
    double share = 0;
  };

  std::size_t copies() const { return spread_.replicas(); }

  // In copies, if nothing but weight counted.
  double due(const Domain& domain) const {
    return static_cast<double>(copies()) * domain.weight / total_weight_;
  }

  // Lightest first.
  std::vector<Domain> domains(Level level) const {
    std::vector<Domain> domains(spread_.domains(level));
    for (NodeIndex node = 0; node < nodes_.size(); ++node) {
      Domain& domain = domains[spread_.domain(node, level)];
      if (domain.nodes++ == 0) domain.first = nodes_[node];
      domain.weight += nodes_[node]->profile.weight;
      domain.share += share_of(fair_, nodes_[node]->number);
    }
    std::ranges::stable_sort(domains, {}, &Domain::weight);
    return domains;
  }

  // Nodes that each have a host to themselves are best known as nodes.
  Level spoken(Level level) const {
    return level == Level::host && spread_.domains(level) == nodes_.size() ? Level::node : level;
  }

  std::string introduce(const Domain& domain, Level level) const {
    const Member& node = *domain.first;
    const std::string title = level == Level::rack   ? "Rack " + node.profile.rack
                              : level == Level::host ? "Host " + node.profile.host
                              : name_                ? "Node " + name_(node)
                                                     : "Node " + to_string(node.id);
    return fmt::format("{} has {:.3g}% of the weight ({:g} of {:g})", title,
                       100 * domain.weight / total_weight_, domain.weight, total_weight_);
  }

  static std::string others_too(std::ptrdiff_t affected, Level level, std::string_view fault) {
    if (affected == 1) return "";
    return fmt::format(" {} other {}{} too {} as well.", affected - 1, noun(level),
                       affected == 2 ? " is" : "s are", fault);
  }

  static std::string equalize(Level level) {
    return fmt::format("Give the {0}s equal weight, or add {0}s.", noun(level));
  }

  Remark too_light(Level bounded) const {
    const Level level = spoken(bounded);
    const std::vector<Domain> all = domains(level);
    const auto affected =
        std::ranges::count_if(all, [&](const Domain& one) { return due(one) * kTolerance < 1; });
    if (affected == 0) return {};
    const Domain& worst = all.front();
    const double enough = (total_weight_ - worst.weight) / static_cast<double>(copies() - 1);
    return fmt::format(
        "{} but must hold a copy of every key, because {} copies are spread over only {} {}s. It "
        "holds {:.2f} times what its weight calls for, and will fill up first.{} {}",
        introduce(worst, level), copies(), all.size(), noun(level), worst.share / due(worst),
        others_too(affected, level, "light"),
        all.size() == copies() ? equalize(level)
                               : fmt::format("Add nodes to it until it weighs {:.4g}.", enough));
  }

  Remark too_heavy(Level bounded) const {
    const Level level = spoken(bounded);
    const std::vector<Domain> all = domains(level);
    const auto affected =
        std::ranges::count_if(all, [&](const Domain& one) { return due(one) > kTolerance; });
    if (affected == 0) return {};
    const Domain& worst = all.back();
    // The weight that earns one copy among those that the bound leaves alone.
    double enough = 0;
    for (const Domain& one : all) {
      if (one.share < 1 - 1e-9) enough = std::max(enough, one.weight / one.share);
    }
    return fmt::format(
        "{0}, which calls for {1:.2f} copies of every key, but a {2} holds at most one, so "
        "the other {2}s carry the rest.{3} {4}",
        introduce(worst, level), due(worst), noun(level), others_too(affected, level, "heavy"),
        all.size() == copies()
            ? equalize(level)
            : fmt::format("Add weight in other {}s; until then, weight above {:.4g} has no effect.",
                          noun(level), enough));
  }

  Remark too_few_racks() const {
    const std::size_t racks = spread_.domains(Level::rack);
    if (racks == 1 || racks >= copies()) return {};
    const auto [rack, lost] = worst_rack(routes_of({&layout_, 1}, members_), members_);
    if (lost.ranges == 0) return {};
    return fmt::format(
        "With only {} racks for {} copies, one rack holds several copies of a key: losing rack {} "
        "would leave {:.3g}% of the keys without a majority. Spread the nodes over {} racks.",
        racks, copies(), rack, 100 * lost.fraction, copies());
  }

  const Layout& layout_;
  std::span<const Member> members_;
  const NodeNamer& name_;
  std::vector<const Member*> nodes_;
  Spread spread_;
  Shares fair_;
  double total_weight_ = 0;
};

}  // namespace

std::vector<std::string> explain_imbalance(const Layout& layout, std::span<const Member> members,
                                           const NodeNamer& name) {
  return Advisor(layout, members, name).remarks();
}

}  // namespace gyre
