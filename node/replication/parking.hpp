#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <utility>

#include "node/runtime/operation.hpp"
#include "node/runtime/runtime.hpp"
#include "storage/keys.hpp"

namespace gyre {

// Holds the watches that found nothing, until their partition changes or their patience ends. They
// leave in the order in which they came.
class Parking {
 public:
  Parking(Runtime& runtime, Callback<std::unique_ptr<Operation>> release)
      : runtime_(runtime), release_(std::move(release)) {}

  void park(const PartitionKey& partition, std::unique_ptr<Operation> watch) {
    Place place{partition.head_key(), ++parked_};
    const Duration patience = std::min(watch->patience(), kLongestWatch);
    watches_.emplace(place, std::move(watch));
    runtime_.after(patience, [this, place = std::move(place)] {
      if (auto entry = watches_.extract(place)) release_(std::move(entry.mapped()));
    });
  }

  void on_change(const PartitionKey& partition) {
    auto next = watches_.lower_bound(Place{partition.head_key(), 0});
    while (next != watches_.end() && next->first.first == partition.head_key()) {
      release_(std::move(watches_.extract(next++).mapped()));
    }
  }

 private:
  using Place = std::pair<std::string, std::uint64_t>;

  Runtime& runtime_;
  Callback<std::unique_ptr<Operation>> release_;
  std::map<Place, std::unique_ptr<Operation>> watches_;
  std::uint64_t parked_ = 0;
};

}  // namespace gyre
