// How a round fetches the rows that execution finds missing, without starting over: from the
// replicas that have answered, under the same ballot, and so within the same turn.
//
// Their heads stay those of the first answers, and the rows are read later. That is as good as one
// snapshot. Under a promise, a row can change only by a change that the head carries. For a read, a
// row that has changed otherwise is newer than the head, which makes it a round; or else it is gone
// with a purge, which needs a newer head.
#include <algorithm>
#include <utility>

#include "node/replication/round.hpp"

namespace gyre {

void Round::fetch_too(const Execution& execution) {
  const auto& missing = execution.draft.missing_rows();
  further_rows_.assign(missing.begin(), missing.end());
  missing_bytes_ += execution.draft.missing_bytes();
  scouted_ = execution.results.size();
  ++further_fetches_;
  // A replica with another head has probably missed rows too.
  const auto differs = [&](const Snapshot& snapshot) {
    return snapshot.head.version != snapshots_.front().head.version;
  };
  ask_for_further_rows(/*witnesses=*/std::ranges::none_of(snapshots_, differs));
}

void Round::ask_for_further_rows(bool witnesses) {
  with_witnesses_ = witnesses;
  further_.assign(senders_.size(), std::nullopt);
  id_ = context_.standing.fresh_request(id_.slot);
  opened_ = context_.runtime.lately();
  expect_work(bytes_to_fetch());
  for (const NodeId replica : senders_) {
    const Wants wants{.witness = witnesses && replica != senders_.front(), .further_rows = true};
    context_.messenger.send(replica, request_to_look(further_rows_, wants));
  }
}

void Round::receive_further_rows(NodeId from, Snapshot& snapshot) {
  const auto sender = std::find(senders_.begin(), senders_.end(), from);
  if (sender == senders_.end() || snapshot.rows.size() != further_rows_.size()) return;
  further_[static_cast<std::size_t>(sender - senders_.begin())] = std::move(snapshot);
  if (!std::ranges::all_of(further_, [](const auto& answer) { return answer.has_value(); })) return;
  if (with_witnesses_ && a_witness_knows_better()) return ask_for_further_rows(false);
  if (add_further_rows()) return on_snapshots();
  phase_ == Phase::reading ? look(Phase::preparing) : retry();
}

bool Round::a_witness_knows_better() const {
  const std::vector<Record>& whole = further_.front()->rows;
  for (const auto& answer : further_) {
    for (std::size_t i = 0; i < whole.size(); ++i) {
      if (answer->rows[i].body && answer->rows[i].version > whole[i].version) return true;
    }
  }
  return false;
}

// False if the answers do not fit the first ones.
bool Round::add_further_rows() {
  const auto is_absent = [](const Record& row) { return row.version == Ballot(); };
  for (std::size_t replica = 0; replica < further_.size(); ++replica) {
    const Snapshot& answer = *further_[replica];
    if (answer.head.version == snapshots_[replica].head.version) continue;
    if (phase_ == Phase::preparing || std::ranges::any_of(answer.rows, is_absent)) return false;
  }

  // Of equal versions a merge keeps the first, which is not a witness's.
  for (std::size_t replica = 0; replica < further_.size(); ++replica) {
    auto& earlier = snapshots_[replica].rows;
    std::vector<Record> all;
    all.reserve(rows_.size() + further_rows_.size());
    std::size_t next = 0;
    for (std::size_t i = 0; i < further_rows_.size(); ++i) {
      for (; next < rows_.size() && rows_[next] < further_rows_[i]; ++next) {
        all.push_back(std::move(earlier[next]));
      }
      all.push_back(std::move(further_[replica]->rows[i]));
    }
    for (; next < rows_.size(); ++next) all.push_back(std::move(earlier[next]));
    earlier = std::move(all);
  }
  keep_further_names();
  return true;
}

// They count among the batch's rows, whether they have come or not.
void Round::keep_further_names() {
  if (further_rows_.empty()) return;
  const auto known = std::ssize(rows_);
  std::ranges::move(further_rows_, std::back_inserter(rows_));
  further_rows_.clear();
  std::inplace_merge(rows_.begin(), rows_.begin() + known, rows_.end());
}

// A replica that is silent now may be replaced only by starting over.
void Round::give_up_on_further_rows() {
  for (std::size_t replica = 0; replica < further_.size(); ++replica) {
    if (!further_[replica]) context_.messenger.mark_late(senders_[replica]);
  }
  retry();
}

}  // namespace gyre
