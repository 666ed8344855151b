#pragma once

#include "node/wire/context.hpp"

namespace gyre {

// The digest of a page's keys and versions.
std::uint64_t digest_of(const std::vector<KeyedRecord>& records);

// Serves pages of the ranges that this node holds to the nodes that sync them.
class SyncSource {
 public:
  explicit SyncSource(const Context& context) : context_(context) {}

  void receive(NodeId from, const Fetch& fetch);

 private:
  bool can_serve(const Fetch& fetch) const;
  void answer(NodeId to, const Fetch& fetch, ScanPage scanned);

  Context context_;
  std::size_t scans_ = 0;
  Epoch epoch_ = 0;
  Store::Sequence sees_ = 0;  // Covers all that was written before that epoch.
};

}  // namespace gyre
