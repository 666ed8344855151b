#include "node/cli/join_preview.hpp"

#include <fmt/core.h>
#include <unistd.h>
#include <nlohmann/json.hpp>

#include <array>
#include <climits>

#include "node/cli/plan_text.hpp"
#include "node/cli/ring_changes.hpp"
#include "ring/transition.hpp"

namespace gyre {
namespace {

std::string this_host() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

Json ask_for_join_plan(const NodeOptions& options, const Address& seed) {
  Connection node(
      {seed, options.secrets ? std::optional(options.secrets->password) : std::nullopt});
  const auto theirs = node.admin({"info"}).at("cluster_name").get<std::string>();
  if (const auto ours = options.cluster_name.value_or(kDefaultClusterName); ours != theirs) {
    throw std::runtime_error(fmt::format(
        "{0} belongs to the cluster '{1}', not '{2}'. Give --cluster-name '{1}', or other --seeds.",
        seed.text(), theirs, ours));
  }
  std::vector<std::string> words{"join",
                                 "plan",
                                 options.advertise.value_or(options.listen).text(),
                                 options.dc.value_or(""),
                                 options.rack.value_or(""),
                                 options.host_name.value_or(this_host()),
                                 options.weight ? fmt::format("{}", *options.weight) : ""};
  if (options.replace) words.push_back(to_string(*options.replace));
  return node.admin({words.begin(), words.end()});
}

// A seed's refusal says more than another seed's absence.
Json ask_seeds_for_join_plan(const NodeOptions& options) {
  std::optional<std::string> refusal;
  for (const auto& seed : options.seeds) {
    try {
      return ask_for_join_plan(options, seed);
    } catch (const Unreachable&) {
      continue;
    } catch (const std::runtime_error& error) {
      if (!refusal) refusal = error.what();
    }
  }
  throw std::runtime_error(
      refusal.value_or("cannot connect to any seed. Give --seeds the address of a running node."));
}

}  // namespace

void preview_join(const NodeOptions& options, const ClientRequest& request,
                  const Console& console) {
  if (options.seeds.empty()) {
    throw UsageError(
        "--dry-run asks a seed for the plan. Give --seeds the address of a running node.");
  }
  const Json plan = ask_seeds_for_join_plan(options);
  if (!request.json) console.out << plan_text(plan);
  finish_dry_run(request, console, plan);
}

}  // namespace gyre
