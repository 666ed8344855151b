#pragma once

#include <filesystem>
#include <memory>

#include "ring/support/time.hpp"
#include "storage/disk.hpp"

namespace gyre {

// A Disk of a Journal, a Ledger and LevelDB's Tables, as docs/storage.md describes. Appends, bulk
// writes, reads and scans each have their threads, so none waits for another and the event loop
// waits for none. A short read that the page cache can answer is made at once, on the event loop.
class LevelDbDisk final : public Disk {
 public:
  // `post` hands a task to the event loop, from any thread. Throws std::runtime_error, with the
  // cause and the remedy, if the database cannot be opened. A long journal is given back after
  // `quiet_time` with next to no appends.
  LevelDbDisk(const std::filesystem::path& directory, Callback<Task> post,
              Duration quiet_time = 30s);
  ~LevelDbDisk() override;

  void limit_segments(std::size_t bytes) override;
  void append(std::shared_ptr<const Group> group, Callback<DiskError> done) override;
  void absorb(Callback<DiskError> done) override;
  void read(std::vector<Lookup> lookups, Callback<DiskError, std::vector<Lookup>> done) override;
  void scan(KeySpan span, std::size_t budget, Callback<DiskError, ScanPage> done) override;
  void reclaim(KeySpan span, Callback<DiskError> done) override;
  void watch_losses(Callback<const Loss&> on_loss) override;
  void forget_loss(std::uint64_t number) override;
  void watch_stalls(Callback<const std::string&> on_stall) override;
  Room room() const override;
  Headroom headroom() const override;
  bool lagging() const override;
  std::uint64_t arrears() const override;
  std::uint64_t approximate_bytes() const override;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace gyre
