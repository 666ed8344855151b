#pragma once

#include <deque>
#include <string>

#include "node/runtime/runtime.hpp"
#include "tests/simulator/drive.hpp"

namespace gyre {

// A Disk for one run of one machine. Operations take random time, and a write that a power cut
// interrupts may or may not have reached the platter. It aborts if its caller breaks the contract.
class SimDisk final : public Disk {
 public:
  SimDisk(Runtime& runtime, Drive& drive);

  static constexpr const char* kFailure = "Input/output error";
  static constexpr Duration kLeastSync = 200us;
  static constexpr Duration kMostSync = 3ms;

  Duration least_sync = kLeastSync;
  Duration most_sync = kMostSync;
  Duration most_scan = 500us;
  std::size_t most_page_entries = 1000;
  bool failing = false;  // Appends end in kFailure, and may or may not have reached the platter.

  // The tables are hit. What is still in the journal is written to them again.
  void damage(const KeySpan& span, Notice notice);

  void append(std::shared_ptr<const Group> group, Callback<DiskError> done) override;
  void absorb(Segment segment, Callback<DiskError> done) override;
  void read(std::vector<Lookup> lookups, Callback<DiskError, std::vector<Lookup>> done) override;
  void scan(KeySpan span, std::size_t budget, Callback<DiskError, ScanPage> done) override;
  void reclaim(KeySpan span, Callback<DiskError> done) override;
  void watch_losses(Callback<const Loss&> on_loss) override;
  void forget_loss(std::uint64_t number) override;
  void watch_stalls(Callback<const std::string&> /*on_stall*/) override {}
  Room room() const override { return drive_.room; }
  Headroom headroom() const override { return drive_.headroom; }
  std::uint64_t approximate_bytes() const override;

 private:
  template <typename Effect, typename Report>
  void take_time(Duration least, Duration most, Effect effect, Report report);
  void when_room(Room least, Task task);
  void scrub_later(std::uint64_t number, Duration within);
  template <typename Touches>
  void find_damage(Touches touches);

  Runtime& runtime_;
  Drive& drive_;
  Platter tables_;
  std::deque<std::shared_ptr<const Group>> journal_;  // What the platter has beyond the tables.
  Callback<const Loss&> on_loss_;
  bool appending_ = false;
  bool absorbing_ = false;
  bool failed_ = false;
};

}  // namespace gyre
