#include "ring/planner/quotas.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <string_view>

namespace gyre {
namespace {

// A rack or host whose share is exactly one copy is in every range, so its nodes can trade only
// with each other. All other nodes form one pool.
std::vector<std::vector<std::size_t>> pools_of(std::span<const QuotaStanding> nodes) {
  using Site = std::pair<std::string_view, std::string_view>;
  const auto sites = [](const QuotaStanding& node) {
    const Profile& profile = node.member->profile;
    return std::array{Site{profile.rack, {}}, Site{profile.rack, profile.host}};
  };
  std::map<Site, double> shares;
  for (const QuotaStanding& node : nodes) {
    for (const Site& site : sites(node)) shares[site] += node.fair_after;
  }
  std::map<Site, std::vector<std::size_t>> by_site;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    Site narrowest;
    for (const Site& site : sites(nodes[i])) {
      if (std::abs(shares[site] - 1) < kDust) narrowest = site;
    }
    by_site[narrowest].push_back(i);
  }
  std::vector<std::vector<std::size_t>> pools;
  pools.reserve(by_site.size());
  for (auto& [site, pool] : by_site) pools.push_back(std::move(pool));
  return pools;
}

// The nodes of a pool whose shares change in one direction.
struct Side {
  double direction = 0;  // +1 or -1.
  std::vector<Quota*> nodes;
  double change = 0;  // In fair shares.

  // How far the node is from its fair share, relative to it; negative if it is past it.
  double lag(const Quota* node) const { return direction * (1 - node->start / node->fair); }

  // What it takes for every node to reach its fair share.
  double backlog() const {
    double sum = 0;
    for (const Quota* node : nodes) sum += std::max(0.0, lag(node)) * node->fair;
    return sum;
  }

  // Shares `amount` among those that lag most, so that they end up level with each other.
  void allot(double amount, bool touch_all) {
    std::ranges::stable_sort(nodes, std::greater{}, [&](const Quota* node) { return lag(node); });
    double fair = 0;
    double lagging = -amount;
    std::size_t touched = 0;
    for (const Quota* node : nodes) {
      if (touched > 0) {
        const double level = lagging / fair;
        const bool optional = !touch_all && lag(node) <= kBand && level >= -kBand;
        if (optional || lag(node) <= level) break;
      }
      fair += node->fair;
      lagging += lag(node) * node->fair;
      ++touched;
    }
    for (Quota* node : std::span(nodes).first(touched)) {
      node->aim = node->fair * (1 - direction * lagging / fair);
    }
  }
};

}  // namespace

std::vector<Quota> set_quotas(std::span<const QuotaStanding> nodes, bool touch_all) {
  std::vector<Quota> quotas(nodes.size());
  for (const auto& pool : pools_of(nodes)) {
    Side gainers{.direction = 1};
    Side donors{.direction = -1};
    double vacated = 0;
    for (const std::size_t i : pool) {
      const auto& [member, held, fair_before, fair] = nodes[i];
      const double change = fair - fair_before;
      quotas[i] = {fair, held, held, change > kDust, change < -kDust};
      if (!quotas[i].gaining && !quotas[i].losing) continue;
      Side& side = quotas[i].gaining ? gainers : donors;
      side.change += std::abs(change);
      if (fair > 0) {
        side.nodes.push_back(&quotas[i]);
      } else {
        vacated += held;
      }
    }
    const double imported = std::max(0.0, gainers.change - donors.change);
    const double exported = std::max(0.0, donors.change - gainers.change);
    const double gain = std::min(gainers.change * (1 + kBand), gainers.backlog());
    const double give = std::min(donors.change * (1 + kBand), donors.backlog() + vacated);
    const double traded =
        std::max({std::min(gain - imported, give - exported), vacated - exported, 0.0});
    gainers.allot(traded + imported, touch_all);
    donors.allot(traded + exported - vacated, touch_all);
  }
  return quotas;
}

}  // namespace gyre
