#include "node/cli/simulate_report.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "node/cli/console.hpp"
#include "node/cli/layout.hpp"
#include "ring/advice.hpp"
#include "ring/exposure.hpp"
#include "ring/planner/shares.hpp"
#include "ring/walk.hpp"

namespace gyre {
namespace {

constexpr std::size_t kMostNamesShown = 6;

const Layout& layout_of(const Ring& ring) {
  return ring.placements.front().current.front();
}

Json change_report(const Scenario& scenario, const Change& change) {
  Json report{{"join", Json::array()}, {"leave", Json::array()}, {"weight", Json::object()}};
  for (const Candidate& node : change.join) report["join"].push_back(scenario.names.at(node.id));
  for (const NodeId id : change.leave) report["leave"].push_back(scenario.names.at(id));
  for (const auto& [id, weight] : change.reweight) report["weight"][scenario.names.at(id)] = weight;
  return report;
}

Json exposure_report(const char* key, Json failed, const Exposure& lost) {
  if (lost.ranges == 0) return {{key, nullptr}, {"ranges", 0}, {"fraction", 0}};
  return {{key, std::move(failed)}, {"ranges", lost.ranges}, {"fraction", lost.fraction}};
}

std::vector<std::string> advice_on(const Ring& ring, const NodeNamer& name) {
  const Layout& layout = layout_of(ring);
  std::vector<std::string> advice = explain_imbalance(layout, ring.members, name);
  const std::size_t holders = members_in(layout.dc, ring.members).size();
  if (holders < layout.replicas) {
    advice.push_back(fmt::format("Keys have only {} of {} copies. Add nodes to datacenter {}.",
                                 holders, layout.replicas, layout.dc));
  }
  if (holders < ring.members.size()) {
    advice.push_back(fmt::format("Only datacenter {} holds data. Nodes outside it ({}) get none.",
                                 layout.dc, ring.members.size() - holders));
  }
  return advice;
}

std::string counted(const Json& count, std::string_view noun) {
  return fmt::format("{} {}{}", shown(count), noun, count == 1 ? "" : "s");
}

std::string title(const Json& report) {
  if (report.at("step") == 0) return "Start";
  const Json& change = report.at("change");
  std::vector<std::string> parts;
  for (const Json& name : change.at("join")) parts.push_back(shown(name) + " joins");
  for (const Json& name : change.at("leave")) parts.push_back(shown(name) + " leaves");
  for (const auto& [name, weight] : change.at("weight").items()) {
    parts.push_back(fmt::format("{} gets weight {}", printable(name), shown(weight)));
  }
  if (parts.size() > kMostNamesShown) {
    parts = {counted(change.at("join").size(), "join"), counted(change.at("leave").size(), "leave"),
             counted(change.at("weight").size(), "new weight")};
  }
  if (parts.empty()) parts.emplace_back("no change");
  return fmt::format("Step {}: {}", field(report, "step"), fmt::join(parts, ", "));
}

// Small fractions matter here: a pair of nodes among a thousand shares few keys.
std::string keys_text(const Json& fraction) {
  return fmt::format("{:.4g}%", 100 * fraction.get<double>());
}

std::string movement_text(const Json& report) {
  if (report.at("moved") == 0) return "none";
  return fmt::format("{:.3f}: copies {} of the keys, where the new shares need {}",
                     report.at("movement").get<double>(), keys_text(report.at("moved")),
                     keys_text(report.at("least_moved")));
}

std::string exposure_text(const Json& report, const char* worst, const char* key) {
  const Json& exposure = report.at(worst);
  if (exposure.at(key).is_null()) return "every range keeps its majority";
  std::vector<std::string> names;
  for (const Json& name : exposure.at(key)) names.push_back(shown(name));
  return fmt::format("losing {} costs the majority in {} of {}, {} of the keys",
                     fmt::join(names, " and "), field(exposure, "ranges"),
                     counted(report.at("ranges"), "range"), keys_text(exposure.at("fraction")));
}

}  // namespace

Json step_report(const Scenario& scenario, const SimulatedStep& step, bool with_tokens) {
  const std::vector<Member>& members = step.after.members;
  const Layout& layout = layout_of(step.after);
  const NodeNamer name_member = [&](const Member& member) { return scenario.names.at(member.id); };
  const auto name = [&](MemberNumber number) { return name_member(*find_member(members, number)); };

  const std::vector<Route> routes = routes_of({&layout, 1}, members);
  const Balance balance = measure_balance(layout, members);
  const Movement movement =
      step.before == nullptr
          ? Movement{}
          : measure_movement(layout_of(*step.before), step.before->members, layout, members);
  const RackExposure rack = worst_rack(routes, members);
  const PairExposure pair = worst_pair(routes);
  Json pair_names = Json::array();
  for (const MemberNumber node : pair.nodes) pair_names.push_back(name(node));

  std::map<MemberNumber, std::vector<std::string>> tokens;
  for (const Member& member : members) tokens.try_emplace(member.number);
  for (const auto& [token, owner] : layout.tokens) {
    tokens[owner].push_back(std::to_string(token.value));
  }
  const Shares owns = ownership_of(routes);
  const Shares fair = fair_shares(layout, members);
  Json nodes = Json::array();
  for (const Member& member : members) {
    nodes.push_back({{"name", name_member(member)},
                     {"dc", member.profile.dc},
                     {"rack", member.profile.rack},
                     {"host", member.profile.host},
                     {"weight", member.profile.weight},
                     {"owns", share_of(owns, member.number)},
                     {"fair_share", share_of(fair, member.number)},
                     {"tokens", tokens[member.number].size()}});
  }

  Json report{
      {"step", step.number},
      {"change",
       change_report(scenario, step.number == 0 ? Change{} : scenario.steps[step.number - 1])},
      {"replicas", routes.front().current.size()},
      {"imbalance", balance.fullest},
      {"fullest_node", name(balance.fullest_node)},
      {"emptiest", balance.emptiest},
      {"emptiest_node", name(balance.emptiest_node)},
      {"movement", step.before == nullptr ? 0 : movement.ratio()},
      {"moved", movement.moved},
      {"least_moved", movement.least},
      {"token_count", layout.tokens.size()},
      {"ranges", routes.size()},
      {"planning_seconds", step.planning_seconds},
      {"worst_rack", exposure_report("rack", rack.rack, rack.lost)},
      {"worst_pair", exposure_report("nodes", pair_names, pair.lost)},
      {"advice", advice_on(step.after, name_member)},
      {"nodes", std::move(nodes)}};
  if (with_tokens) {
    for (const auto& [owner, owned] : tokens) report["tokens"][name(owner)] = owned;
  }
  return report;
}

std::string step_text(const Json& report) {
  const auto share = [&](const char* ratio, const char* node) {
    return fmt::format("{:.4f} ({})", report.at(ratio).get<double>(), field(report, node));
  };
  std::vector<std::size_t> tokens;
  for (const Json& node : report.at("nodes")) tokens.push_back(node.at("tokens"));
  const auto [fewest, most] = std::ranges::minmax(tokens);

  Fields fields{{"Nodes", fmt::format("{}, with {}", tokens.size(),
                                      counted(report.at("replicas"), "replica"))},
                {"Imbalance", share("imbalance", "fullest_node")},
                {"Emptiest", share("emptiest", "emptiest_node")}};
  if (report.at("step") != 0) fields.emplace_back("Movement", movement_text(report));
  fields.emplace_back("Tokens", fmt::format("{}, from {} to {} a node",
                                            field(report, "token_count"), fewest, most));
  if (const double seconds = report.at("planning_seconds"); seconds > 0) {
    fields.emplace_back("Planning", fmt::format("{:.1f} ms", 1000 * seconds));
  }
  fields.emplace_back("Worst rack", exposure_text(report, "worst_rack", "rack"));
  fields.emplace_back("Worst pair", exposure_text(report, "worst_pair", "nodes"));
  for (const Json& remark : report.at("advice")) fields.emplace_back("Advice", shown(remark));

  std::string text = title(report) + '\n' + lines(fields, "  ", "  ", 10);
  if (!report.contains("tokens")) return text;
  for (const auto& [name, owned] : report.at("tokens").items()) {
    text += fmt::format("  Tokens of {}: {}\n", printable(name),
                        fmt::join(owned.get<std::vector<std::string>>(), " "));
  }
  return text;
}

}  // namespace gyre
