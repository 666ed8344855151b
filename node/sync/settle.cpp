#include "node/sync/settle.hpp"

#include <utility>

namespace gyre {
namespace {

class Settle final : public Operation {
 public:
  explicit Settle(Callback<bool> done) : done_(std::move(done)) {}

  Effect effect() const override { return Effect::settles; }
  std::size_t size() const override { return 0; }
  void name_rows(std::vector<std::string>& /*names*/) const override {}
  std::string execute(PartitionView& /*partition*/) const override { return {}; }
  void finish(Outcome outcome, std::string /*result*/) override { done_(outcome == Outcome::done); }

 private:
  Callback<bool> done_;
};

}  // namespace

void settle(Sync& sync, PartitionKey partition, Callback<bool> done) {
  sync.shards.submit(std::move(partition), std::make_unique<Settle>(std::move(done)),
                     sync.context.runtime.now());
}

bool is_young(const Standing& standing, const Ballot& version) {
  return version.counter + Duration(500ms).count() > standing.counter();
}

}  // namespace gyre
