#include "node/cli/client_commands.hpp"

#include <absl/strings/escaping.h>
#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <thread>

#include "node/cli/reports.hpp"
#include "node/resp/request.hpp"
#include "ring/support/time.hpp"

namespace gyre {
namespace {

constexpr std::string_view kDefaultKeyspace = "0";
constexpr auto kProgressInterval = 200ms;
constexpr auto kLongestSilence = 30s;

std::string_view keyspace_of(const ClientRequest& request) {
  return request.keyspace ? *request.keyspace : kDefaultKeyspace;
}

void show(const ClientRequest& request, const Console& console,
          const std::vector<std::string_view>& question, Renderer text) {
  print(request, console, Connection(request.target).admin(question), text);
}

std::string keyspace_number(Connection& node, const std::string& keyspace) {
  const Json cluster = node.admin({"describecluster"});
  std::vector<std::string> names;
  for (const auto& known : cluster.at("keyspaces")) {
    std::string number = known.at("db").dump();
    if (known.at("name") == keyspace || number == keyspace) return number;
    names.push_back(known.at("name").get<std::string>());
  }
  throw std::runtime_error(
      fmt::format("there is no keyspace '{}'. Give the name or number of one of: {}.", keyspace,
                  fmt::join(names, ", ")));
}

Connection connect_to_keyspace(const ClientRequest& request) {
  Connection node(request.target);
  if (request.keyspace) node.call({"SELECT", keyspace_number(node, *request.keyspace)});
  return node;
}

Connection::Reply change(Connection node, const std::vector<std::string_view>& command) {
  try {
    return node.call(command);
  } catch (const NoAnswer& error) {
    throw NoAnswer(fmt::format("{} The change may or may not have been applied.", error.what()));
  }
}

std::string read_value(std::istream& in) {
  std::string value;
  std::string block(std::size_t{1} << 16U, '\0');
  while (in.read(block.data(), std::ssize(block)).gcount() > 0) {
    value.append(block, 0, static_cast<std::size_t>(in.gcount()));
    if (value.size() > kMaxValueBytes) {
      throw std::runtime_error(
          "the value is over the limit of 64 MiB. Split it over several keys.");
    }
  }
  if (in.bad()) throw std::runtime_error("cannot read the value from standard input.");
  return value;
}

// JSON strings hold only UTF-8.
std::string value_as_json(const std::string& value) {
  try {
    return Json{{"value", value}}.dump(2, ' ', /*ensure_ascii=*/true) + '\n';
  } catch (const Json::type_error&) {
    return json_text({{"value_base64", absl::Base64Escape(value)}});
  }
}

bool loses_replicas(const Json& plan) {
  return plan.at("replicas_after") < plan.at("replicas_before");
}

// The leaver exits once it is out, so it comes last: it matters when the others are out of reach.
std::vector<Target> witnesses(const Json& plan, const Target& leaver) {
  std::vector<Target> targets;
  for (const auto& node : plan.at("nodes")) {
    const auto address = node.at("address").get<std::string>();
    if (node.at("id") == plan.at("id") || address.empty()) continue;
    targets.push_back({parse_address(address), leaver.password, 2s});
  }
  targets.push_back(leaver);
  return targets;
}

// Asks the first target until it fails, then moves on to the next.
Json status_from_any(std::vector<Target>& targets) {
  const auto deadline = std::chrono::steady_clock::now() + kLongestSilence;
  for (;;) {
    try {
      return Connection(targets.front()).admin({"status", kDefaultKeyspace});
    } catch (const std::runtime_error& error) {
      if (std::chrono::steady_clock::now() > deadline) {
        throw std::runtime_error(
            fmt::format("the decommission has started, but no node reports on it; follow it with "
                        "`gyre status`. Last error: {}",
                        error.what()));
      }
      std::rotate(targets.begin(), targets.begin() + 1, targets.end());
      std::this_thread::sleep_for(kProgressInterval / targets.size());
    }
  }
}

// Absent once the node is out of the ring.
std::optional<std::string> progress_line(const Json& status, const Json& id) {
  std::optional<std::string> line;
  std::vector<std::string> down;
  for (const auto& node : status.at("nodes")) {
    if (!node.at("up").get<bool>()) down.push_back(node.at("address").get<std::string>());
    if (node.at("id") != id) continue;
    line = node.at("state") == "leaving"
               ? fmt::format("Handing over: {:.0f}%", node.at("progress").get<double>() * 100)
               : "Waiting for the change to start";
  }
  if (line && !down.empty()) *line += fmt::format(" (down: {})", fmt::join(down, ", "));
  return line;
}

void follow_departure(const Json& plan, const Target& leaver, const Console& console) {
  auto targets = witnesses(plan, leaver);
  std::string last;
  while (const auto line = progress_line(status_from_any(targets), plan.at("id"))) {
    if (*line != last) console.err << printable(*line) << std::endl;
    last = *line;
    std::this_thread::sleep_for(kProgressInterval);
  }
}

}  // namespace

void print(const ClientRequest& request, const Console& console, const Json& answer,
           Renderer text) {
  console.out << (request.json ? json_text(answer) : text(answer)) << std::flush;
}

void show_status(const ClientRequest& request, const Console& console) {
  show(request, console, {"status", keyspace_of(request)}, status_text);
}

void show_ring(const ClientRequest& request, const Console& console) {
  show(request, console, {"ring", keyspace_of(request)}, ring_text);
}

void show_info(const ClientRequest& request, const Console& console) {
  show(request, console, {"info"}, info_text);
}

void show_cluster(const ClientRequest& request, const Console& console) {
  show(request, console, {"describecluster"}, cluster_text);
}

void show_gossip(const ClientRequest& request, const Console& console) {
  show(request, console, {"gossipinfo"}, gossip_text);
}

void show_endpoints(const ClientRequest& request, const Console& console) {
  show(request, console, {"getendpoints", keyspace_of(request), request.key}, endpoints_text);
}

void show_tablestats(const ClientRequest& request, const Console& console) {
  std::vector<std::string_view> question{"tablestats"};
  if (request.keyspace) question.emplace_back(*request.keyspace);
  print(request, console, Connection(request.target).admin_at_length(question), tablestats_text);
}

void show_netstats(const ClientRequest& request, const Console& console) {
  show(request, console, {"netstats"}, netstats_text);
}

void get_key(const ClientRequest& request, const Console& console) {
  const auto value = connect_to_keyspace(request).call({"GET", request.key}).text;
  if (!value) {
    if (request.json) console.out << json_text({{"value", nullptr}});
    throw std::runtime_error(fmt::format("key '{}' not found", request.key));
  }
  if (request.json) {
    console.out << value_as_json(*value);
  } else if (console.out_is_terminal) {
    console.out << printable(*value, "\n\t") << (value->ends_with('\n') ? "" : "\n");
  } else {
    console.out << *value;
  }
}

void put_key(const ClientRequest& request, const Console& console) {
  const std::string value = request.value == "-" ? read_value(console.in) : request.value;
  change(connect_to_keyspace(request), {"SET", request.key, value});
  console.out << (request.json ? json_text({{"stored_bytes", value.size()}}) : "OK\n");
}

void delete_key(const ClientRequest& request, const Console& console) {
  const auto deleted = change(connect_to_keyspace(request), {"DEL", request.key}).number;
  console.out << (request.json ? json_text({{"deleted", deleted}}) : fmt::format("{}\n", deleted));
}

void decommission(const ClientRequest& request, const Console& console) {
  if (!request.dry_run && !request.yes && !console.in_is_terminal) {
    throw UsageError(
        "decommission asks for confirmation, and there is no terminal. Add --yes, or --dry-run to "
        "see the plan.");
  }
  Json plan = Connection(request.target).admin({"decommission", "plan"});
  const bool asks = !request.dry_run && !request.yes;
  if (!request.json || asks) (request.json ? console.err : console.out) << plan_text(plan);
  console.out.flush();

  const auto finish = [&](const char* outcome, const std::string& text) {
    plan["outcome"] = outcome;
    console.out << (request.json ? json_text(plan) : '\n' + text + '\n');
  };
  const bool needs_force = loses_replicas(plan) && !request.force;
  if (request.dry_run) {
    return finish("planned", needs_force ? "Nothing changed. Losing a replica needs --force."
                                         : "Nothing changed.");
  }
  if (needs_force) {
    throw std::runtime_error(fmt::format(
        "each key's replicas would drop from {} to {}. Add a node first, or accept that with "
        "--force.",
        plan.at("replicas_before").dump(), plan.at("replicas_after").dump()));
  }
  if (asks) confirm(console, "The node hands over its data and leaves for good.");

  plan = Json::parse(change(Connection(request.target),
                            {"GYRE.ADMIN", "decommission", request.force ? "force" : "start"})
                         .text.value_or(""));
  if (request.no_wait) return finish("started", "Started. Follow it with `gyre status`.");
  follow_departure(plan, request.target, console);
  finish("done", fmt::format("{} has left the cluster. Its data directory can be deleted.",
                             request.target.address.text()));
}

}  // namespace gyre
