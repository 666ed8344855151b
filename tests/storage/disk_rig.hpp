#pragma once

#include <condition_variable>
#include <deque>
#include <filesystem>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "ring/support/random.hpp"
#include "storage/leveldb_disk.hpp"

namespace gyre {

// Values by key. None erases, or stands for a key that was erased.
using Edits = std::map<std::string, std::optional<std::string>>;

// A LevelDbDisk in a temporary directory, with this thread as its event loop, and a model of what
// it should hold. Methods return when the disk is done, and fail the test on an error.
class DiskRig {
 public:
  DiskRig();
  ~DiskRig();

  void close();
  void reopen();
  LevelDbDisk& disk() { return *disk_; }

  void post(Task task);
  void run_until(const std::function<bool()>& done);

  // The outcome is in `appended` or `absorbed` once there is one.
  void begin_append(const Edits& edits);
  void begin_absorb();

  void append(const Edits& edits);
  void absorb();
  DiskError reclaim();

  // Puts and erases among `keys` data keys, now and then with a note.
  Edits random_edits(Random& random, std::size_t count, std::size_t keys);

  // What the disk answers for each key of the model, by reads or by a scan.
  Edits read_all();
  Edits scan_all();

  // Each key must be as in the model or, unless it is a note, in a loss. Returns the wrong ones'
  // right values.
  Edits verify(const Edits& found);

  std::filesystem::path directory;
  Duration quiet_time = 1h;  // For the next opening.
  Edits model;
  std::vector<Loss> losses;  // Reported since the last opening.
  std::optional<DiskError> appended;
  std::optional<DiskError> absorbed;

 private:
  std::mutex mutex_;
  std::condition_variable ready_;
  std::deque<Task> tasks_;
  std::optional<LevelDbDisk> disk_;
  std::uint64_t version_ = 0;
};

std::string data_key(std::size_t number);

// The keys numbered from `first`, with values of `bytes` bytes.
Edits filled(std::size_t first, std::size_t count, std::size_t bytes);

}  // namespace gyre
