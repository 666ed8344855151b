#pragma once

#include <absl/container/flat_hash_map.h>

#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "node/wire/context.hpp"

namespace gyre {

// A round ends when a majority has accepted. This waits a little for the other replicas, and tells
// which records those that stay silent have missed.
class Stragglers {
 public:
  using OnMissed = Callback<NodeId, std::string>;

  Stragglers(const ThreadContext& context, OnMissed on_missed)
      : context_(context), on_missed_(std::move(on_missed)) {}

  void expect(NodeId node, RequestId id, const PartitionKey& partition,
              const std::vector<std::string>& rows);
  void acknowledge(NodeId node, RequestId id);

  void report(NodeId node, std::string record_key) { on_missed_(node, std::move(record_key)); }

 private:
  struct Write {
    PartitionKey partition;
    std::vector<std::string> rows;
    std::size_t bytes = 0;
    unsigned reprieves = 0;
  };
  using Writes =
      absl::flat_hash_map<std::tuple<std::uint64_t, std::uint64_t, std::uint64_t>, Write>;

  static std::size_t bytes_for(const PartitionKey& partition, const std::vector<std::string>& rows);
  void age_soon();

  ThreadContext context_;
  OnMissed on_missed_;
  Writes young_;
  Writes old_;
  std::size_t bytes_ = 0;
  bool aging_ = false;
};

}  // namespace gyre
