#include "node/cli/top_partitions.hpp"

#include <fmt/core.h>
#include <CLI/CLI.hpp>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <future>
#include <map>

#include "node/cli/layout.hpp"

namespace gyre {
namespace {

// The node's answers, or the cause of its failure.
Json survey_node(const ClientRequest& request, const std::string& address) {
  try {
    Target target = request.target;
    target.address = parse_address(address);
    Connection node(std::move(target));
    const std::string keyspace = request.keyspace.value_or(std::string(kDefaultKeyspace));
    Json answers{
        {"hottest", node.admin_at_length({"hottest", keyspace, std::to_string(request.seconds)})}};
    if (!request.no_sizes) answers["largest"] = node.admin_at_length({"largest", keyspace});
    return answers;
  } catch (const std::exception& error) {
    return fmt::format("{} is left out: {}", address, error.what());
  }
}

// Each command has one coordinator, so commands add up. Each partition has several copies, so of
// sizes the largest counts.
Json merge_rankings(const std::vector<Json>& answers, const char* list, const char* amount,
                    bool adds_up, std::size_t top) {
  std::map<std::string, Json> by_token;
  for (const Json& answer : answers) {
    for (const Json& entry : answer.at(list).at("partitions")) {
      const auto [kept, is_new] = by_token.try_emplace(entry.at("token").get<std::string>(), entry);
      Json& known = kept->second.at(amount);
      if (adds_up && !is_new) {
        known = known.get<std::uint64_t>() + entry.at(amount).get<std::uint64_t>();
      } else if (entry.at(amount) > known) {
        kept->second = entry;
      }
    }
  }
  std::vector<Json> ranking;
  ranking.reserve(by_token.size());
  for (auto& [token, entry] : by_token) ranking.push_back(std::move(entry));
  std::stable_sort(ranking.begin(), ranking.end(),
                   [&](const Json& a, const Json& b) { return a.at(amount) > b.at(amount); });
  ranking.resize(std::min(ranking.size(), top));
  return ranking;
}

std::string top_partitions_text(const Json& report) {
  const auto quoted = [](const Json& entry) {
    return '"' + printable(entry.at("partition").get<std::string>()) + '"';
  };
  std::vector<Row> hottest{{"Commands", "Share", "Partition"}};
  for (const Json& entry : report.at("hottest")) {
    const double share = entry.at("commands").get<double>() / report.at("commands").get<double>();
    hottest.push_back({field(entry, "commands"), percent(share), quoted(entry)});
  }
  std::string text = heading(fmt::format("Hottest, of {} commands in {} s",
                                         field(report, "commands"), field(report, "seconds"))) +
                     table(hottest);
  if (report.contains("largest")) {
    std::vector<Row> largest{{"Size", "Records", "Partition"}};
    for (const Json& entry : report.at("largest")) {
      largest.push_back({size_text(entry.at("bytes")), field(entry, "records"), quoted(entry)});
    }
    text += "\n" + heading("Largest") + table(largest);
  }
  return text + warnings_text(report);
}

void show_top_partitions(const ClientRequest& request, const Console& console) {
  const Json status =
      Connection(request.target)
          .admin({"status", request.keyspace.value_or(std::string(kDefaultKeyspace))});
  Json warnings = Json::array();
  std::vector<std::future<Json>> surveys;
  for (const Json& node : status.at("nodes")) {
    const auto address = node.at("address").get<std::string>();
    if (node.at("up").get<bool>()) {
      surveys.push_back(std::async(std::launch::async, survey_node, std::cref(request), address));
    } else {
      warnings.push_back(address + " is left out: it is down");
    }
  }
  std::vector<Json> answers;
  std::uint64_t commands = 0;
  for (auto& survey : surveys) {
    Json answer = survey.get();
    if (answer.is_string()) {
      warnings.push_back(std::move(answer));
    } else {
      commands += answer.at("hottest").at("commands").get<std::uint64_t>();
      answers.push_back(std::move(answer));
    }
  }
  if (answers.empty()) throw std::runtime_error(shown(warnings.at(0)));
  Json report{{"seconds", request.seconds},
              {"commands", commands},
              {"hottest", merge_rankings(answers, "hottest", "commands", true, request.top)},
              {"warnings", std::move(warnings)}};
  if (!request.no_sizes) {
    report["largest"] = merge_rankings(answers, "largest", "bytes", false, request.top);
  }
  print(request, console, report, top_partitions_text);
}

}  // namespace

void add_top_partitions_command(CommandLine& line) {
  auto* command = line.add_command(
      kInspectGroup, "toppartitions", "List the hottest and the largest partitions",
      "Every node counts commands for a while, and then reads its part of the keyspace, which "
      "takes\n"
      "long if that is large. One partition far ahead of the rest shows a bad shard key.",
      "gyre toppartitions --seconds 10");
  ClientRequest& request = line.request();
  command->add_option("--seconds", request.seconds, "How long to count commands (default 5)")
      ->type_name("SECONDS")
      ->check(CLI::Range(1, 600).description(""));
  command->add_option("--top", request.top, "How many partitions to list (default 10)")
      ->type_name("N")
      ->check(CLI::Range(1, 100).description(""));
  line.add_flag(command, "--no-sizes", request.no_sizes,
                "List only the hottest, and read no store");
  line.connect(line.add_keyspace(command), show_top_partitions);
}

}  // namespace gyre
