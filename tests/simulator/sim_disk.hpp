#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "node/runtime/runtime.hpp"
#include "storage/overlay.hpp"
#include "storage/rhythm.hpp"
#include "tests/simulator/drive.hpp"

namespace gyre {

// A Disk for one run of one machine. Operations take random time, and a write that a power cut
// interrupts may or may not have reached the platter. It aborts if its caller breaks the contract.
// Only the files are simulated: the Backlog, Overlay and Rhythm over them are the real ones.
class SimDisk final : public Disk, private Overlay::Media {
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

  void limit_segments(std::size_t bytes) override { segment_bytes_ = bytes; }
  void append(std::shared_ptr<const Group> group, Callback<DiskError> done) override;
  void absorb(Callback<DiskError> done) override;
  void read(std::vector<Lookup> lookups, Callback<DiskError, std::vector<Lookup>> done) override;
  void scan(KeySpan span, std::size_t budget, Callback<DiskError, ScanPage> done) override;
  void reclaim(KeySpan span, Callback<DiskError> done) override;
  void watch_losses(Callback<const Loss&> on_loss) override;
  void forget_loss(std::uint64_t number) override;
  void watch_stalls(Callback<const std::string&> /*on_stall*/) override {}
  Room room() const override { return drive_.room; }
  Headroom headroom() const override { return drive_.headroom; }
  bool lagging() const override { return rhythm().lagging(backlog_.load()); }
  std::uint64_t arrears() const override { return rhythm().arrears(backlog_.load()); }
  std::uint64_t approximate_bytes() const override;

 private:
  bool read_journal(const Spot& spot, std::string& value) override;
  std::optional<std::string> get(std::string_view key) override;
  ScanPage scan(const KeySpan& span, std::size_t budget) override;
  void lose(const KeySpan& span, const std::string& cause) override;

  void check_against_platter();
  Rhythm rhythm() const;
  bool review();
  void keep();
  void absorb_some();
  void maybe_overtake_reader();

  template <typename Effect, typename Report>
  void take_time(Duration least, Duration most, Effect effect, Report report);
  void when_room(Room least, Task task);
  void scrub_later(std::uint64_t number, Duration within);
  template <typename Touches>
  void find_damage(Touches touches);

  Runtime& runtime_;
  Drive& drive_;
  Drive::Files& files_;
  Backlog backlog_;
  Overlay overlay_{backlog_, *this};
  std::size_t segment_bytes_ = kDefaultSegmentBytes;
  std::string absorbed_to_;
  std::vector<std::pair<std::uint64_t, Callback<DiskError>>> absorptions_;
  Callback<const Loss&> on_loss_;
  bool appending_ = false;
  bool keeping_ = false;
  bool reading_ = false;
  bool failed_ = false;
};

}  // namespace gyre
