#include "node/cli/client_commands.hpp"

#include <absl/strings/escaping.h>
#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <thread>

#include "node/cli/follow.hpp"
#include "node/cli/reports.hpp"
#include "node/resp/request.hpp"
#include "ring/support/time.hpp"

namespace gyre {
namespace {

constexpr auto kRetryInterval = 100ms;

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

// A node that was just started has yet to listen, and then to find its cluster.
void await_ring(const Target& target) {
  const auto deadline = std::chrono::steady_clock::now() + target.timeout;
  for (; std::chrono::steady_clock::now() < deadline; std::this_thread::sleep_for(kRetryInterval)) {
    try {
      if (Connection(target).admin({"info"}).at("state") != "discovering") return;
    } catch (const Unreachable&) {
      continue;
    }
  }
}

Sighting judge_settled(const Json& first, const Json& status, bool /*first_hand*/) {
  fail_if_aborted_since(first, status);
  return status.at("settled").get<bool>() ? Sighting::done : Sighting::under_way;
}

}  // namespace

void print(const ClientRequest& request, const Console& console, const Json& answer,
           Renderer text) {
  console.out << (request.json ? json_text(answer) : text(answer)) << std::flush;
}

void show_status(const ClientRequest& request, const Console& console) {
  if (request.wait) await_ring(request.target);
  Json status = Connection(request.target).admin({"status", keyspace_of(request)});
  if (request.wait && !status.at("settled").get<bool>()) {
    status = follow(request.target, status.at("nodes"), keyspace_of(request),
                    std::bind_front(judge_settled, status), console);
  }
  print(request, console, status, status_text);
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

}  // namespace gyre
