#pragma once

#include <leveldb/env.h>

#include <atomic>
#include <cstdint>
#include <exception>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "storage/file.hpp"

namespace gyre {

// The work was cut short on purpose.
struct Interrupted : std::runtime_error {
  Interrupted() : std::runtime_error("the tables are being closed") {}
};

// LevelDB's files, for one opening of it. Unlike its own Env, this one:
// - discards LevelDB's log, since the journal does that job;
// - reads tables into memory, where a mapping would let them change after their checksum passed;
// - ends a manifest at its first bad record, so the caller must check that nothing is missing;
// - remembers why a write failed, and allows none after it.
class TableEnv final : public leveldb::EnvWrapper {
 public:
  // A `frozen` one changes no file and runs no compaction. Writes fail once `stopped` is set.
  TableEnv(bool frozen, const std::atomic<bool>& stopped);
  ~TableEnv() override;

  // Ends compactions early. Call it before closing the database.
  void interrupt();

  // Throws what the first failed write threw, if there was one.
  void throw_write_failure() const;

  // The manifest that this opening writes, and how much of it is synced.
  struct Manifest {
    std::string path;
    std::uint64_t size = 0;
  };
  Manifest manifest() const;

  // The paths of the tables that have been read, the most recent first.
  std::vector<std::string> tables_read() const;

  leveldb::Status NewSequentialFile(const std::string& name,
                                    leveldb::SequentialFile** file) override;
  leveldb::Status NewRandomAccessFile(const std::string& name,
                                      leveldb::RandomAccessFile** file) override;
  leveldb::Status NewWritableFile(const std::string& name, leveldb::WritableFile** file) override;
  leveldb::Status RemoveFile(const std::string& name) override;
  leveldb::Status RenameFile(const std::string& from, const std::string& to) override;
  void Schedule(void (*work)(void*), void* argument) override;

 private:
  class Output;
  struct Background;

  template <typename Write>
  leveldb::Status guard(Write write);

  const bool frozen_;
  const std::atomic<bool>& stopped_;
  mutable std::mutex mutex_;
  std::exception_ptr failure_;
  Manifest manifest_;
  std::map<std::string, std::shared_ptr<std::atomic<std::int64_t>>> last_reads_;
  std::unique_ptr<Background> background_;
};

}  // namespace gyre
