#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <vector>

#include "node/repair/upkeep.hpp"

namespace gyre {

// Remembers on disk which records other replicas have missed, and tells each when it is back.
//
// A hint names records and holds no values, so an old one cannot bring anything back. None is
// needed for safety, either: what is lost or dropped here, an audit finds.
class Hints {
 public:
  Hints(Upkeep& upkeep, std::size_t most_bytes);

  void add(NodeId node, std::string record_key);

  // Damage may have brought back hints that were erased.
  void on_loss(const KeySpan& span);

  // Call several times a second.
  void tick();

  std::size_t bytes() const { return bytes_; }

 private:
  static constexpr Duration kLeastPatience = 1s;
  static constexpr Duration kMostPatience = 16s;

  struct Stored {
    std::string key;
    std::size_t bytes = 0;
  };
  struct Recipient {
    std::vector<std::string> unsaved;
    std::deque<Stored> stored;
    std::size_t bytes = 0;  // Of both.
    bool delivering = false;
    Duration patience = kLeastPatience;
    Instant retry_at = Instant::min();
  };

  void begin_loading();
  void load(std::string from);
  void save(NodeId node, Recipient& recipient);
  void deliver(NodeId node);
  void end_delivery(NodeId node, bool succeeded);
  void keep(Recipient& recipient, std::string key, std::size_t value_bytes);
  void erase_first(Recipient& recipient);

  Upkeep& upkeep_;
  Context context_;
  std::size_t most_bytes_;
  std::map<NodeId, Recipient> recipients_;
  std::size_t bytes_ = 0;
  std::uint64_t saved_ = 0;
  bool must_load_ = true;
  bool loading_ = false;
};

}  // namespace gyre
