#pragma once

#include <map>
#include <string>

#include "node/runtime/runtime.hpp"
#include "storage/disk.hpp"

namespace gyre {

// What survives a power cut: the tables with the whole journal applied.
using Platter = std::map<std::string, std::string>;

// A Disk for one run of one machine. Operations take random time, and a write that a power cut
// interrupts may or may not have reached the platter.
class SimDisk final : public Disk {
 public:
  SimDisk(Runtime& runtime, Platter& platter)
      : runtime_(runtime), platter_(platter), tables_(platter) {}

  Duration least_sync = 200us;
  Duration most_sync = 3ms;
  std::size_t most_page_entries = 1000;
  bool failing = false;

  void append(std::shared_ptr<const Group> group, Callback<DiskError> done) override;
  void absorb(Segment segment, Callback<DiskError> done) override;
  void read(std::vector<Lookup> lookups, Callback<DiskError, std::vector<Lookup>> done) override;
  void scan(KeySpan span, std::size_t budget, Callback<DiskError, ScanPage> done) override;
  void reclaim(KeySpan /*span*/, Callback<DiskError> done) override {
    take_time(
        1ms, 5ms, [] {}, [done = std::move(done)]() mutable { done(std::nullopt); });
  }
  void watch_losses(Callback<const Loss&> /*on_loss*/) override {}
  void forget_loss(std::uint64_t /*number*/) override {}
  Room room() const override { return Room::ample; }
  std::uint64_t approximate_bytes() const override { return platter_.size(); }

 private:
  void take_time(Duration least, Duration most, Task effect, Task report);

  Runtime& runtime_;
  Platter& platter_;
  Platter tables_;
};

}  // namespace gyre
