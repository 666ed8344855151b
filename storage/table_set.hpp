#pragma once

#include <leveldb/db.h>
#include <leveldb/filter_policy.h>

#include <absl/functional/function_ref.h>

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "storage/disk.hpp"
#include "storage/table_env.hpp"

namespace gyre {

// One opening of LevelDB. Methods throw Damage, NoRoom, Interrupted or std::runtime_error. After
// any of those it takes no more writes. One thread writes; any may read.
class TableSet {
 public:
  enum class Mode : std::uint8_t {
    frozen,  // Changes no file.
    writable,
    create,   // Writable, and makes an empty set if there is none.
    rebuild,  // Writable, and first lists the tables anew from the files that are there.
  };

  TableSet(const std::filesystem::path& directory, Mode mode, const std::atomic<bool>& stopped);
  ~TableSet();

  std::optional<std::string> get(std::string_view key) const;
  ScanPage scan(const KeySpan& span, std::size_t budget) const;
  std::uint64_t bytes_in(const KeySpan& span) const;
  int level0_files() const;

  // The size on record for each table, by file name.
  std::map<std::string, std::uint64_t> files() const;

  // Passes edits to its argument in key order, which costs LevelDB a fraction of random inserts.
  using Edits = absl::FunctionRef<void(absl::FunctionRef<void(const Edit&)>)>;

  // These two are not durable until flush().
  void insert(Edits edits);
  void put(std::string_view key, std::string_view value);
  void flush();

  void compact(const KeySpan& span);

  // Throws if a compaction has failed.
  void check_background();

  TableEnv& env() { return env_; }

 private:
  void write(leveldb::WriteBatch* batch);
  void check_write(const leveldb::Status& status) const;

  TableEnv env_;
  std::unique_ptr<const leveldb::FilterPolicy> bloom_;
  std::unique_ptr<leveldb::Logger> logger_;
  std::unique_ptr<leveldb::DB> db_;
};

}  // namespace gyre
