#pragma once

#include "node/sync/sync.hpp"

namespace gyre {

// Serves pages of the ranges that this node holds to the nodes that sync or audit them.
class Source {
 public:
  explicit Source(Sync& sync) : sync_(sync) {}

  void receive(const Caller& caller, Fetch fetch);

 private:
  struct Request {
    Caller caller;
    Fetch fetch;
    Epoch epoch = 0;
    std::uint64_t doubts_added = 0;
    std::size_t charged = 0;  // To the stream limit.
  };

  bool can_serve(const Request& request) const;
  void scan(Request request);
  void look_up(Request request, bool first_only);
  void answer(const Request& request, ScanPage found);
  void end(const Request& request, SyncReply reply);
  Page turn_away();

  Sync& sync_;
  std::size_t serving_ = 0;
  std::size_t last_page_bytes_ = 0;     // Of those handed over.
  Instant last_turn_ = Instant::min();  // The latest time at which a caller was told to come back.
};

}  // namespace gyre
