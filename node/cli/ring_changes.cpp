#include "node/cli/ring_changes.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <chrono>
#include <functional>
#include <thread>

#include "node/cli/follow.hpp"
#include "node/cli/node_settings.hpp"
#include "node/cli/plan_text.hpp"
#include "node/cli/reports.hpp"

namespace gyre {
namespace {

using Words = std::vector<std::string>;

// What sets one command apart in the flow that they share.
struct RingChange {
  const char* verb;
  Words arguments;
  const char* question;  // What the operator agrees to.
  std::function<Sighting(const Json& plan, const Json& status, bool first_hand)> judge;
  std::string (*conclusion)(const Json& plan);

  // For `recover`: printed with the plan, and sent along on starting it.
  const char* caution = "";
  Words (*agreed)(const Json& plan) = nullptr;
};

const Json* find_node(const Json& report, const Json& id) {
  const Json& nodes = report.at("nodes");
  const auto found = std::find_if(nodes.begin(), nodes.end(),
                                  [&](const Json& node) { return node.at("id") == id; });
  return found == nodes.end() ? nullptr : &*found;
}

// For a request that is not done. `evident` means that the status shows it.
Sighting judge_unfinished(const Json& plan, const Json& status, bool first_hand, bool evident) {
  fail_if_aborted_since(plan, status);
  if (evident) return Sighting::under_way;
  if (!first_hand) return Sighting::unheard_of;
  throw std::runtime_error(
      "the node has withdrawn the request, which could not be carried out. Its log says why.");
}

Sighting judge_departure(const Words& ids, const Json& plan, const Json& status, bool first_hand) {
  bool remains = false;
  bool evident = false;
  for (const auto& id : ids) {
    const Json* node = find_node(status, id);
    if (node == nullptr) continue;
    remains = true;
    evident = evident || node->at("state") != "normal";
  }
  return remains ? judge_unfinished(plan, status, first_hand, evident) : Sighting::done;
}

const Json& wanted_weight(const Json& plan) {
  const Json* node = find_node(plan, plan.at("id"));
  if (node == nullptr) throw std::runtime_error("the plan does not list the node.");
  return node->at("weight_after");
}

Sighting judge_reweight(const Json& plan, const Json& status, bool first_hand) {
  const Json* node = find_node(status, plan.at("id"));
  if (node == nullptr) throw std::runtime_error("the node has left the cluster meanwhile.");
  const bool normal = node->at("state") == "normal";
  if (normal && node->at("weight") == wanted_weight(plan)) return Sighting::done;
  return judge_unfinished(plan, status, first_hand, !normal);
}

Sighting judge_abort(const Json& plan, const Json& status, bool first_hand) {
  if (aborted_since(plan, status)) return Sighting::done;
  const Json& change = status.at("change");
  if (status.at("epoch") == plan.at("epoch") ||
      (!change.is_null() && change.at("running").get<bool>())) {
    return Sighting::under_way;
  }
  if (!first_hand) return Sighting::unheard_of;
  throw std::runtime_error("too late: the change had finished first. See `gyre status`.");
}

Words lost_ids(const Json& plan) {
  Words ids;
  for (const auto& node : plan.at("nodes")) {
    if (node.at("role") == "leaves") ids.push_back(node.at("id"));
  }
  return ids;
}

void finish(const ClientRequest& request, const Console& console, Json plan, const char* outcome,
            const std::string& text) {
  plan["outcome"] = outcome;
  console.out << (request.json ? json_text(plan) : '\n' + text + '\n');
}

bool is_refused(const Json& plan, const ClientRequest& request) {
  return !plan.at("refusal").is_null() && !(request.force && plan.at("forcible").get<bool>());
}

Json ask(const Target& target, const RingChange& change, std::string_view mode,
         const Words& more = {}) {
  std::vector<std::string_view> words{change.verb, mode};
  words.insert(words.end(), change.arguments.begin(), change.arguments.end());
  words.insert(words.end(), more.begin(), more.end());
  Json plan = Connection(target).admin(words);
  // It names just the first of several nodes.
  if (change.arguments.size() > 1) plan.update({{"id", ""}, {"address", ""}});
  return plan;
}

Json start(const RingChange& change, const ClientRequest& request, const Json& plan) {
  try {
    return ask(request.target, change, request.force ? "force" : "start",
               change.agreed != nullptr ? change.agreed(plan) : Words{});
  } catch (const NoAnswer& error) {
    throw NoAnswer(
        fmt::format("{} The change may or may not have started: see `gyre status`.", error.what()));
  }
}

// A node that has just been stopped is taken to be up for a few seconds more.
Json await_plan(const RingChange& change, const ClientRequest& request) {
  const auto until = std::chrono::steady_clock::now() + 4s;
  for (;; std::this_thread::sleep_for(200ms)) {
    try {
      return ask(request.target, change, "plan");
    } catch (const std::runtime_error& error) {
      const std::string_view cause = error.what();
      const bool seems_up = cause.find(" is up, ") != std::string_view::npos ||
                            cause.find("members are up") != std::string_view::npos;
      if (!seems_up || std::chrono::steady_clock::now() >= until) throw;
    }
  }
}

void carry_out(const RingChange& change, const ClientRequest& request, const Console& console) {
  const bool asks = !request.dry_run && !request.yes;
  if (asks && !console.in_is_terminal) {
    throw UsageError(fmt::format(
        "{} asks for confirmation, and there is no terminal. Add --yes, or --dry-run to see the "
        "plan.",
        change.verb));
  }
  Json plan = await_plan(change, request);
  const bool refused = is_refused(plan, request);
  std::ostream& reader = request.json ? console.err : console.out;
  if (!request.json || asks) reader << plan_text(plan);
  reader << (refused ? "" : change.caution) << std::flush;
  if (request.dry_run) return finish_dry_run(request, console, plan);
  if (refused) throw std::runtime_error(plan.at("refusal").get<std::string>());
  if (asks) confirm(console, fmt::format("\n{}", change.question));

  plan = start(change, request, plan);
  if (request.no_wait) {
    return finish(request, console, plan, "started",
                  "Started. Follow it with `gyre status --wait`.");
  }
  follow(
      request.target, plan.at("nodes"), kDefaultKeyspace,
      [&](const Json& status, bool first_hand) { return change.judge(plan, status, first_hand); },
      console);
  finish(request, console, plan, "done", change.conclusion(plan));
}

constexpr auto kRecoveryCaution = R"(
The nodes that leave are declared lost for good. This cannot be aborted or undone.
  - Keys without a majority go on from what the survivors hold. Acknowledged writes that
    those missed are LOST, deletions that they missed are undone, and a large value may be
    reported as damaged.
  - Keys without any copy are LOST.
  - If those nodes are merely cut off, both sides take writes until they meet. Then the lost
    side stops, and its writes are LOST. Make sure that they are stopped.
If any of them can be started again with its data, do that instead.
)";

std::string stream_limit_text(const Json& answer) {
  return fmt::format("Stream limit: {}\n", limit_text(answer.at("mib_per_s")));
}

}  // namespace

void finish_dry_run(const ClientRequest& request, const Console& console, const Json& plan) {
  const std::string refusal = is_refused(plan, request)
                                  ? fmt::format("It would be refused: {}\n", field(plan, "refusal"))
                                  : "";
  finish(request, console, plan, "planned", refusal + "Nothing changed.");
}

void decommission(const ClientRequest& request, const Console& console) {
  carry_out({.verb = "decommission",
             .question = "The node hands over its data and leaves for good.",
             .judge =
                 [](const Json& plan, const Json& status, bool first_hand) {
                   return judge_departure({plan.at("id").get<std::string>()}, plan, status,
                                          first_hand);
                 },
             .conclusion =
                 [](const Json& plan) {
                   return field(plan, "address") +
                          " has left the cluster. Its data directory can be deleted.";
                 }},
            request, console);
}

void remove_nodes(const ClientRequest& request, const Console& console) {
  Words ids;  // As `status` spells them.
  for (const auto& id : request.node_ids) ids.push_back(to_string(parse_host_id(id)));
  carry_out({.verb = "removenode",
             .arguments = ids,
             .question = "A removed node can never come back.",
             .judge = std::bind_front(judge_departure, ids),
             .conclusion = [](const Json&) -> std::string {
               return "Removed. The others have taken over.";
             }},
            request, console);
}

void reweight(const ClientRequest& request, const Console& console) {
  carry_out({.verb = "reweight",
             .arguments = {request.value},
             .question = "The node's share of the data follows its new weight.",
             .judge = judge_reweight,
             .conclusion =
                 [](const Json& plan) {
                   return fmt::format("{} now has the weight {}.", field(plan, "address"),
                                      shown(wanted_weight(plan)));
                 }},
            request, console);
}

void abort_change(const ClientRequest& request, const Console& console) {
  carry_out({.verb = "abort",
             .question = "The running change and all waiting ones are cancelled. Nodes that are "
                         "joining delete their data and stop.",
             .judge = judge_abort,
             .conclusion = [](const Json&) -> std::string {
               return "Aborted. The previous ownership is restored.";
             }},
            request, console);
}

void recover(const ClientRequest& request, const Console& console) {
  carry_out(
      {.verb = "recover",
       .question = "Data may be lost for good.",
       .judge =
           [](const Json& plan, const Json& status, bool first_hand) {
             return judge_departure(lost_ids(plan), plan, status, first_hand);
           },
       .conclusion =
           [](const Json& plan) {
             const bool short_of_copies = plan.at("replicas_after") < plan.at("replicas_wanted");
             return fmt::format("Recovered: the lost nodes are removed.{}",
                                short_of_copies ? " Add nodes to get back all replicas." : "");
           },
       .caution = kRecoveryCaution,
       .agreed = lost_ids},
      request, console);
}

void set_stream_limit(const ClientRequest& request, const Console& console) {
  print(request, console, Connection(request.target).admin({"setstreamthroughput", request.value}),
        stream_limit_text);
}

void show_stream_limit(const ClientRequest& request, const Console& console) {
  print(request, console, Connection(request.target).admin({"setstreamthroughput"}),
        stream_limit_text);
}

}  // namespace gyre
