#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "node/cli/connection.hpp"
#include "node/cli/console.hpp"

// The commands that talk to a running node. Each throws when it fails.
namespace gyre {

inline constexpr std::string_view kDefaultKeyspace = "0";

struct ClientRequest {
  Target target;
  bool json = false;
  std::optional<std::string> keyspace;  // A name or a number.
  std::string key;
  std::string value;

  // For ring changes and maintenance.
  std::vector<std::string> node_ids;
  bool accept_loss = false;
  bool dry_run = false;
  bool yes = false;
  bool force = false;
  bool no_wait = false;
  bool wait = false;

  // For toppartitions.
  unsigned seconds = 5;
  unsigned top = 10;
  bool no_sizes = false;
};

// Prints a node's answer as JSON or as `text` lays it out, whichever was asked for.
using Renderer = std::string (*)(const Json&);
void print(const ClientRequest& request, const Console& console, const Json& answer, Renderer text);

void show_status(const ClientRequest& request, const Console& console);
void show_ring(const ClientRequest& request, const Console& console);
void show_info(const ClientRequest& request, const Console& console);
void show_cluster(const ClientRequest& request, const Console& console);
void show_gossip(const ClientRequest& request, const Console& console);
void show_endpoints(const ClientRequest& request, const Console& console);
void show_tablestats(const ClientRequest& request, const Console& console);
void show_netstats(const ClientRequest& request, const Console& console);

void get_key(const ClientRequest& request, const Console& console);
void put_key(const ClientRequest& request, const Console& console);
void delete_key(const ClientRequest& request, const Console& console);

}  // namespace gyre
