#include "node/repair/laggards.hpp"

#include <utility>

#include "node/runtime/join.hpp"

namespace gyre {

void hint_laggards(Sync& sync, const std::vector<NodeId>& replicas,
                   const std::vector<Finding>& findings, bool deletions, Duration patience,
                   Callback<bool> done) {
  const Join join(std::move(done));
  for (std::size_t i = 0; i < replicas.size(); ++i) {
    Hint hint{.deletions = deletions};
    for (const auto& finding : findings) {
      if (finding.versions[i] < finding.record.version && hint.keys.size() < kMostNamedRecords) {
        hint.keys.push_back(finding.key);
      }
    }
    if (hint.keys.empty()) continue;
    join.begin();
    sync.exchange.call<Done>({replicas[i]}, std::move(hint), patience,
                             [join](const auto& replies) { join.end(!replies.empty()); });
  }
  join.end();
}

}  // namespace gyre
