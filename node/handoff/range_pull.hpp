#pragma once

#include <memory>
#include <string>
#include <vector>

#include "node/handoff/duties.hpp"
#include "node/handoff/installer.hpp"

namespace gyre {

// Syncs one range, page by page, from a majority of its old replicas: the data comes from one, and
// the others compare a digest. Destroy it when the epoch changes.
class RangePull : public std::enable_shared_from_this<RangePull> {
 public:
  // `done` runs once every page is synced. It may destroy the pull.
  RangePull(const Context& context, Shard& shard, std::uint32_t slot, Stretch stretch, Task done);

  void fetch_page();
  void receive(NodeId from, Page& page);

 private:
  void ask(std::size_t first, std::size_t last, KeySpan span, std::optional<std::uint64_t> digest);
  void on_timeout();
  std::vector<Finding> compare_pages(const std::string& end);
  void install_page();

  Context context_;
  Shard& shard_;
  Stretch stretch_;
  Task done_;
  Epoch epoch_;
  KeySpan remaining_;
  std::vector<NodeId> replicas_;  // The source, then the witnesses, then the rest.
  RequestId id_;
  std::vector<NodeId> awaited_;
  std::vector<Page> pages_;  // The source's first.
  Duration patience_;
};

}  // namespace gyre
