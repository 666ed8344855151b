#include "storage/leveldb_disk.hpp"

#include <fmt/format.h>

#include <utility>  // Asio 1.74 needs this first.
// clang-format off
#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>
// clang-format on
#include <algorithm>
#include <set>
#include <stdexcept>
#include <thread>
#include <tuple>

#include "storage/keeper.hpp"
#include "storage/pacing.hpp"

namespace gyre {
namespace {

namespace fs = std::filesystem;

// Free space is measured this often, and after so many bytes of journal.
constexpr Duration kMeasureInterval = 200ms;
constexpr std::size_t kMeasureBytes = std::size_t{128} << 10U;

template <typename Action>
DiskError attempt(Action action) {
  try {
    action();
    return std::nullopt;
  } catch (const std::runtime_error& error) {
    return error.what();
  }
}

// The event loop's view of the losses.
struct LossWatch {
  std::vector<Loss> outstanding;
  Callback<const Loss&> on_loss;
  std::uint64_t last_told = 0;

  void tell() {
    if (!on_loss) return;
    const auto told = last_told;
    for (const Loss& loss : std::vector(outstanding)) {
      last_told = std::max(last_told, loss.number);
      if (loss.number > told) on_loss(loss);
    }
  }
};

}  // namespace

struct LevelDbDisk::Parts {
  Parts(const fs::path& directory, Callback<Task> post);
  ~Parts();

  void append(const Group& group);
  void forget_losses();

  Callback<Task> post;
  std::shared_ptr<LossWatch> watch = std::make_shared<LossWatch>();
  std::shared_ptr<Callback<const std::string&>> on_stall =
      std::make_shared<Callback<const std::string&>>();
  Space space;
  Ledger ledger;
  std::optional<Journal> journal;
  std::optional<Tables> tables;
  std::optional<Keeper> keeper;

  // The event loop's.
  std::size_t open_bytes = 0;
  std::size_t absorbing_bytes = 0;

  // The appender's.
  JournalPosition acknowledged;
  std::size_t unmeasured_bytes = 0;

  std::mutex forgetting;
  std::set<std::uint64_t> forgotten;  // Losses that the ledger still has.

  // Last, so that their threads end before anything they use.
  boost::asio::thread_pool appender{1};
  boost::asio::thread_pool reader{4};  // So that one read from a cold disk does not hold up all.
  boost::asio::thread_pool scanner{1};
  boost::asio::thread_pool watcher{1};

  // Runs `work` on `thread`, and then `done` on the event loop. Both get `results`.
  template <typename Work, typename... Results>
  void run(boost::asio::thread_pool& thread, Work work, Callback<DiskError, Results...> done,
           Results... results) {
    boost::asio::post(thread, [this, work = std::move(work), done = std::move(done),
                               results = std::tuple(std::move(results)...)]() mutable {
      auto error = attempt([&] { std::apply(work, results); });
      post([done = std::move(done), arguments = std::tuple_cat(std::tuple(std::move(error)),
                                                               std::move(results))]() mutable {
        std::apply(done, std::move(arguments));
      });
    });
  }

  // Makes `done` callable from any thread.
  Callback<DiskError> on_loop(Callback<DiskError> done) {
    return [this, done = std::move(done)](DiskError error) mutable {
      post([done = std::move(done), error = std::move(error)]() mutable { done(error); });
    };
  }
};

LevelDbDisk::Parts::Parts(const fs::path& directory, Callback<Task> post_task)
    : post(std::move(post_task)),
      space(directory),
      ledger(directory, space, [this](std::vector<Loss> losses) {
        post([watch = watch, losses = std::move(losses)]() mutable {
          watch->outstanding = std::move(losses);
          watch->tell();
        });
      }) {
  const auto salt = ledger.get(&Facts::salt);
  Replay replay =
      Journal::read(directory, salt, ledger.get(&Facts::checkpoint), ledger.get(&Facts::noted));
  ledger.update([&](Facts& facts) {
    if (!facts.created || !replay.damage) return;
    facts.add_losses({span_of_everything()}, *replay.damage);
  });
  journal.emplace(directory, salt, replay.end);
  acknowledged = replay.end;
  tables.emplace(directory, ledger, replay.groups, space.stopped());
  // Only now are the replayed groups sure to be durable, and a note may not be so before them.
  ledger.update([&](Facts& facts) {
    for (std::size_t i = 0; i < replay.groups.size(); ++i) {
      if (replay.ends[i] > facts.noted) facts.take_notes(*replay.groups[i]);
    }
    facts.noted = replay.end;
    facts.created = true;
  });
  watch->outstanding = ledger.get(&Facts::losses);

  space.start();
  keeper.emplace(*tables, *journal, ledger, space, replay.end);
  boost::asio::post(watcher, [this] {
    while (space.pause(kMeasureInterval)) {
      space.measure();
      if (!space.stalled()) continue;
      post([on_stall = on_stall] {
        if (*on_stall) (*on_stall)(kTooFullToCompact);
      });
    }
  });
}

LevelDbDisk::Parts::~Parts() {
  space.stop();
  appender.stop();
  appender.join();
  // So that even the loss of the journal's whole last page is found out. It only helps.
  attempt([&] {
    forget_losses();
    ledger.update([&](Facts& facts) { facts.noted = acknowledged; });
  });
}

// A group that has both data and notes goes whole to the journal first. If the power fails before
// the ledger has its notes, the next opening takes them from there.
void LevelDbDisk::Parts::append(const Group& group) {
  if (const auto failure = keeper->failure()) throw std::runtime_error(*failure);
  bool has_data = false;
  bool has_notes = false;
  group.for_each([&](const Edit& edit) { (is_note(edit.key) ? has_notes : has_data) = true; });
  JournalPosition end = acknowledged;
  if (has_data) space.insist([&] { end = journal->append(group); });
  if (has_notes) {
    ledger.update([&](Facts& facts) {
      facts.take_notes(group);
      facts.noted = end;
    });
  }
  acknowledged = end;
  unmeasured_bytes += group.bytes().size();
  if (unmeasured_bytes < kMeasureBytes) return;
  unmeasured_bytes = 0;
  space.measure();
}

void LevelDbDisk::Parts::forget_losses() {
  std::unique_lock lock(forgetting);
  const auto numbers = std::exchange(forgotten, {});
  lock.unlock();
  if (numbers.empty()) return;
  ledger.update([&](Facts& facts) {
    std::erase_if(facts.losses, [&](const Loss& loss) { return numbers.contains(loss.number); });
  });
}

LevelDbDisk::LevelDbDisk(const fs::path& directory, Callback<Task> post) {
  const auto refuse = [&](const std::exception& error, const char* remedy) {
    throw std::runtime_error(fmt::format("cannot open the data in {}: {}. {}", directory.string(),
                                         error.what(), remedy));
  };
  try {
    parts_ = std::make_unique<Parts>(directory, std::move(post));
  } catch (const NoRoom& error) {
    refuse(error, "The disk is full: free some space on it, and start the node again.");
  } catch (const Damage& error) {
    refuse(error,
           "The other replicas still hold this node's data. Start a node in an empty directory "
           "with --replace ID to take its place; `gyre status` on another node shows the ID.");
  } catch (const std::runtime_error& error) {
    refuse(error, "Check the disk, the directory's permissions and the version of Gyre.");
  }
}

LevelDbDisk::~LevelDbDisk() = default;

void LevelDbDisk::append(std::shared_ptr<const Group> group, Callback<DiskError> done) {
  Parts& parts = *parts_;
  const std::size_t bytes = group->bytes().size();
  // Tables that wait for room have no pace to keep to, and deletions must get through.
  const auto pause = parts.space.tables_stalled
                         ? Duration()
                         : append_pause(bytes, static_cast<double>(parts.open_bytes) +
                                                   static_cast<double>(parts.absorbing_bytes) *
                                                       parts.keeper->left_to_absorb());
  parts.open_bytes += bytes;
  // The journal must not take the room that the tables need to catch up.
  const bool held_back = parts.open_bytes > parts.space.headroom().segment;
  parts.space.journal_bytes += bytes;
  parts.run(
      parts.appender,
      [&parts, group = std::move(group), pause, held_back] {
        if (held_back) parts.keeper->await_absorption();
        std::this_thread::sleep_for(pause);
        parts.append(*group);
      },
      std::move(done));
}

void LevelDbDisk::absorb(Segment segment, Callback<DiskError> done) {
  Parts& parts = *parts_;
  parts.absorbing_bytes = std::exchange(parts.open_bytes, 0);
  auto finish = [&parts, bytes = parts.absorbing_bytes,
                 report = parts.on_loop(std::move(done))](DiskError error) mutable {
    parts.space.journal_bytes -= bytes;
    report(std::move(error));
  };
  boost::asio::post(
      parts.appender, [&parts, segment = std::move(segment), finish = std::move(finish)]() mutable {
        parts.keeper->absorb(std::move(segment), parts.journal->close_segment(), std::move(finish));
      });
}

void LevelDbDisk::read(std::vector<Lookup> lookups, Callback<DiskError, std::vector<Lookup>> done) {
  parts_->run(
      parts_->reader, [&tables = *parts_->tables](std::vector<Lookup>& all) { tables.read(all); },
      std::move(done), std::move(lookups));
}

void LevelDbDisk::scan(KeySpan span, std::size_t budget, Callback<DiskError, ScanPage> done) {
  parts_->run(
      parts_->scanner,
      [&tables = *parts_->tables, span = std::move(span), budget](ScanPage& page) {
        page = tables.scan(span, budget);
      },
      std::move(done), ScanPage());
}

void LevelDbDisk::reclaim(KeySpan span, Callback<DiskError> done) {
  parts_->keeper->reclaim(std::move(span), parts_->on_loop(std::move(done)));
}

void LevelDbDisk::watch_losses(Callback<const Loss&> on_loss) {
  parts_->watch->on_loss = std::move(on_loss);
  parts_->watch->last_told = 0;
  parts_->watch->tell();
}

void LevelDbDisk::forget_loss(std::uint64_t number) {
  Parts& parts = *parts_;
  std::erase_if(parts.watch->outstanding, [&](const Loss& loss) { return loss.number == number; });
  const std::lock_guard lock(parts.forgetting);
  parts.forgotten.insert(number);
  // If this fails, the loss is only reported again.
  boost::asio::post(parts.appender, [&parts] { attempt([&] { parts.forget_losses(); }); });
}

void LevelDbDisk::watch_stalls(Callback<const std::string&> on_stall) {
  *parts_->on_stall = std::move(on_stall);
}

Headroom LevelDbDisk::headroom() const {
  return parts_->space.headroom();
}

Room LevelDbDisk::room() const {
  return parts_->space.room();
}

std::uint64_t LevelDbDisk::approximate_bytes() const {
  return parts_->space.data_bytes;
}

}  // namespace gyre
