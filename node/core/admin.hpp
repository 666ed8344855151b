#pragma once

#include <string>
#include <vector>

#include "node/membership/membership.hpp"
#include "node/runtime/backend.hpp"
#include "node/shards/shard_host.hpp"

namespace gyre {

class NodeHost;
class Repair;
struct Sync;

// The parts of a node that an operator's request may look at or act on.
struct Administered {
  Context context;
  Membership& membership;
  const ShardHost& readiness;
  Sync& sync;
  Repair& repair;
  NodeHost& host;
  std::size_t cache_limit_bytes;
  Instant started;
};

// Serves one `GYRE.ADMIN` request; `words` starts at the verb.
void administer(const Administered& node, const std::vector<std::string>& words,
                Callback<AdminReply> done);

}  // namespace gyre
