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
  };

  bool can_serve(const Request& request) const;
  void scan(Request request);
  void look_up(Request request, bool first_only);
  void answer(const Request& request, ScanPage found);

  Sync& sync_;
  std::size_t serving_ = 0;
};

}  // namespace gyre
