#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "node/replication/merge.hpp"
#include "node/runtime/operation.hpp"
#include "ring/support/random.hpp"

namespace gyre {

// The changes that a batch of operations makes on top of a merged partition.
class Draft final : public PartitionView {
 public:
  Draft(const Merged& base, WallTime now, Random& random)
      : base_(base), now_(now), random_(random) {}

  WallTime now() const override { return now_; }
  std::optional<std::string_view> value() const override;
  void set_value(std::optional<std::string> value) override;
  std::optional<std::string_view> row(std::string_view name, std::size_t likely_bytes) override;
  void set_row(std::string_view name, std::optional<std::string> content) override;
  std::uint64_t random_number() override;

  // `seed` is the next operation's own, and is drawn when that first needs it.
  void begin_operation(std::optional<std::uint64_t>& seed) {
    seed_ = &seed;
    numbers_drawn_ = 0;
  }

  std::size_t writes() const { return writes_; }
  std::size_t written_bytes() const { return written_bytes_; }

  // Rows that were needed but not fetched. If there are any, the draft is void.
  const std::set<std::string>& missing_rows() const { return missing_rows_; }
  std::size_t missing_bytes() const { return missing_bytes_; }  // A guess.

  // The head to propose under `ballot`, with the base's changes carried on. May find rows missing.
  Head into_head(const Ballot& ballot);

 private:
  const Merged& base_;
  WallTime now_;
  Random& random_;
  std::optional<std::uint64_t>* seed_ = nullptr;
  std::uint64_t numbers_drawn_ = 0;
  bool value_set_ = false;
  std::optional<std::string> value_;
  std::map<std::string, std::optional<std::string>, std::less<>> rows_;
  std::set<std::string> missing_rows_;
  std::size_t missing_bytes_ = 0;
  std::size_t writes_ = 0;
  std::size_t written_bytes_ = 0;
};

}  // namespace gyre
