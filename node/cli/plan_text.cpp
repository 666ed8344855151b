#include "node/cli/plan_text.hpp"

#include <absl/strings/ascii.h>
#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

namespace gyre {
namespace {

// Longer tables are cut to the rows that matter most.
constexpr std::size_t kMostRows = 20;

std::string plan_title(const Json& plan) {
  std::string text = field(plan, "change");
  if (text == "removenode") text = "remove";
  text.front() = absl::ascii_toupper(static_cast<unsigned char>(text.front()));
  return plan.at("address").get<std::string>().empty() ? text : text + ' ' + field(plan, "address");
}

// A small share is not none, least of all of keys at risk.
std::string share(const Json& fraction) {
  return fraction > 0 && fraction < 0.001 ? "under 0.1%" : percent(fraction);
}

std::string summary(const Json& plan) {
  Fields fields;
  if (!plan.at("id").get<std::string>().empty()) fields.emplace_back("Host ID", field(plan, "id"));
  fields.emplace_back("Replicas of each key",
                      fmt::format("{} now, {} after, {} wanted", field(plan, "replicas_before"),
                                  field(plan, "replicas_after"), field(plan, "replicas_wanted")));
  fields.emplace_back("Data to move",
                      plan.at("moves").empty()
                          ? "none"
                          : fmt::format("{}, in about {}", size_text(plan.at("bytes")),
                                        duration_text(plan.at("estimated_seconds"))));
  const Json& lacking = plan.at("under_replicated");
  fields.emplace_back("Under-replicated",
                      fmt::format("{} of keys now, {} after", share(lacking.at("now")),
                                  share(lacking.at("after"))));
  for (const auto& [label, name] : {std::pair("Without a majority", "without_majority"),
                                    std::pair("Without any copy", "without_copy")}) {
    if (plan.at(name) > 0) fields.emplace_back(label, share(plan.at(name)) + " of keys now");
  }
  return lines(fields, "", ": ");
}

// Those that join, leave or are reweighted come before all that stay.
double importance(const Json& node) {
  return (node.at("role") == "stays" ? 0 : 1) +
         std::abs(node.at("owns_after").get<double>() - node.at("owns_before").get<double>());
}

const char* shown_status(const Json& node) {
  if (node.at("id").get<std::string>().empty()) return "New";
  return node.at("up").get<bool>() ? "Up" : "Down";
}

std::string ownership(const Json& plan) {
  auto nodes = by_address(plan.at("nodes"));
  std::string rest;
  if (nodes.size() > kMostRows) {
    std::ranges::stable_sort(nodes, std::greater(), importance);
    rest = fmt::format("... and {} more nodes, which --json lists.\n", nodes.size() - kMostRows);
    nodes.resize(kMostRows);
  }
  std::vector<Row> rows{
      {"Address", "Rack", "Status", "Change", "Weight", "Owns before", "Owns after"}};
  for (const auto& node : nodes) {
    const auto before = field(node, "weight_before");
    const auto after = field(node, "weight_after");
    const Json& role = node.at("role");
    rows.push_back({field(node, "address"), field(node, "rack"), shown_status(node), shown(role),
                    role == "reweighted" ? fmt::format("{} -> {}", before, after)
                    : role == "leaves"   ? before
                                         : after,
                    percent(node.at("owns_before")), percent(node.at("owns_after"))});
  }
  return table(rows) + rest;
}

std::string moves(const Json& plan) {
  auto moves = plan.at("moves").get<std::vector<Json>>();
  if (moves.empty()) return "";
  std::ranges::stable_sort(moves, std::greater(),
                           [](const Json& move) { return move.at("fraction").get<double>(); });
  std::vector<Row> rows{{"From", "To", "Share of the ring", "Size"}};
  double bytes_left_out = 0;
  for (const auto& move : moves) {
    if (rows.size() > kMostRows) {
      bytes_left_out += move.at("bytes").get<double>();
      continue;
    }
    rows.push_back({field(move, "from"), field(move, "to"), share(move.at("fraction")),
                    size_text(move.at("bytes"))});
  }
  if (moves.size() <= kMostRows) return '\n' + table(rows);
  return fmt::format("\n{}... and {} smaller moves, of {} in all, which --json lists.\n",
                     table(rows), moves.size() - kMostRows, size_text(bytes_left_out));
}

}  // namespace

std::string plan_text(const Json& plan) {
  const std::string warnings = warnings_text(plan);
  return heading(plan_title(plan)) + summary(plan) + '\n' + ownership(plan) + moves(plan) +
         (warnings.empty() ? "" : '\n' + warnings);
}

}  // namespace gyre
