#include "node/handoff/installer.hpp"

#include <utility>

#include "node/replication/head.hpp"

namespace gyre {
namespace {

using Partition = Partitions::Partition;

// The findings of one page, on their way in.
class Installation : public std::enable_shared_from_this<Installation> {
 public:
  Installation(const Context& context, Shard& shard, Task done)
      : context_(context), shard_(shard), done_(std::move(done)) {}

  void add(Finding finding);
  void settle_by_round(const PartitionKey& key);
  void finish_step() {
    if (--steps_ == 0 && is_current()) done_();
  }

 private:
  bool is_current() const { return epoch_ == context_.standing.epoch(); }
  void merge_row(const PartitionKey& key, std::string name, Record row);
  void settle_head(const PartitionKey& key, Record head, bool unanimous);

  Context context_;
  Shard& shard_;
  Task done_;
  Epoch epoch_ = context_.standing.epoch();
  std::size_t steps_ = 1;  // One is the adding itself.
};

// A round that changes nothing, repeated until it succeeds.
class Settle final : public Operation {
 public:
  Settle(std::shared_ptr<Installation> installation, PartitionKey key)
      : installation_(std::move(installation)), key_(std::move(key)) {}

  bool expects_to_write() const override { return true; }
  std::size_t size() const override { return 0; }
  void name_rows(std::vector<std::string>& /*names*/) const override {}
  std::string execute(PartitionView& /*partition*/) const override { return {}; }

  void finish(Outcome outcome, std::string /*result*/) override {
    if (outcome != Outcome::done) installation_->settle_by_round(key_);
    installation_->finish_step();
  }

 private:
  std::shared_ptr<Installation> installation_;
  PartitionKey key_;
};

void Installation::add(Finding finding) {
  const std::string& record_key = finding.highest.key;
  Record& record = finding.highest.record;
  const auto key = PartitionKey::of_record(record_key);
  if (!key) return;
  ++steps_;
  if (record_key == key->head_key()) return settle_head(*key, std::move(record), finding.unanimous);
  merge_row(*key, std::string(key->row_name(record_key)), std::move(record));
}

void Installation::merge_row(const PartitionKey& key, std::string name, Record row) {
  Partitions::Need need{.rows = {name}, .row_bodies = false};
  shard_.partitions.visit(key, std::move(need),
                          [this, self = shared_from_this(), name = std::move(name),
                           row = std::move(row)](Partition& partition, const auto& own) {
                            if (is_current() && row.version > own.front().version) {
                              shard_.partitions.write_row(partition, name, row);
                            }
                            finish_step();
                          });
}

void Installation::settle_head(const PartitionKey& key, Record head, bool unanimous) {
  // The source marked some changes as applied, which must be as true here.
  Partitions::Need need{.head = true, .row_bodies = false};
  std::vector<Ballot> marked;
  const auto decoded = unanimous ? decode_head(head) : std::nullopt;
  if (decoded) {
    for (const auto& change : decoded->changes) {
      if (!change.applied) continue;
      need.rows.push_back(change.name);
      marked.push_back(change.row.version);
    }
  }
  shard_.partitions.visit(
      key, std::move(need),
      [this, self = shared_from_this(), head = std::move(head), marked = std::move(marked),
       chosen = decoded.has_value()](Partition& partition, const auto& rows) mutable {
        const Ballot own = partition.head().version;
        // A head from this epoch was built on a majority of the old set. One at or above a chosen
        // ballot descends from it.
        if (!is_current() || own.epoch == epoch_ || (chosen && own >= head.version)) {
          return finish_step();
        }
        const bool has_rows =
            std::equal(marked.begin(), marked.end(), rows.begin(), rows.end(),
                       [](const Ballot& mark, const Record& row) { return row.version >= mark; });
        if (chosen && has_rows) {
          shard_.replica.install_chosen(partition, std::move(head));
        } else {
          settle_by_round(partition.key());
        }
        finish_step();
      });
}

void Installation::settle_by_round(const PartitionKey& key) {
  if (!is_current()) return;
  ++steps_;
  shard_.coordinator.submit(key, std::make_unique<Settle>(shared_from_this(), key),
                            context_.runtime.now());
}

}  // namespace

void install(const Context& context, Shard& shard, std::vector<Finding> findings, Task done) {
  const auto installation = std::make_shared<Installation>(context, shard, std::move(done));
  for (auto& finding : findings) installation->add(std::move(finding));
  installation->finish_step();
}

}  // namespace gyre
