#pragma once

#include <deque>
#include <list>
#include <optional>

#include "node/keyspaces/scan_step.hpp"
#include "node/keyspaces/slot_chart.hpp"
#include "node/shards/shard_host.hpp"

namespace gyre {

// Serves the commands that are about whole keyspaces, or about the cluster, on the main thread.
class KeyspaceService final : public WholeNode, private Keyspaces {
 public:
  KeyspaceService(Sync& sync, Membership& membership, const ShardHost& host)
      : sync_(sync), membership_(membership), host_(host), chart_(sync.context, membership) {}

  std::optional<WallTime> cluster_time() const override { return host_.cluster_time(); }
  std::shared_ptr<const SlotMap> slots() override { return chart_.map(); }
  void run(Job job, Callback<std::string> done) override { job(*this, std::move(done)); }

 private:
  struct Waiting {
    KeyQuery query;
    Callback<FoundKeys> done;
  };

  void scan(KeyQuery query, Callback<FoundKeys> done) override;
  void pick(KeyQuery query, Callback<FoundKeys> done) override;
  void flush(std::optional<std::uint32_t> db, Callback<Outcome, std::string> done) override;

  // `then` runs later, and hears why the node still cannot serve, if so.
  void await_serving(Callback<std::optional<std::string>> then);
  void start_steps();
  std::vector<TokenRange> ranges_for(const KeyQuery& query);
  void find_some(KeyQuery query, bool may_wrap, Callback<FoundKeys> done);

  Sync& sync_;
  Membership& membership_;
  const ShardHost& host_;
  SlotChart chart_;
  std::deque<Waiting> waiting_;  // At most one for each connection.
  std::list<std::optional<ScanStep>> steps_;
};

}  // namespace gyre
