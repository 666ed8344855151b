#include "storage/leveldb_disk.hpp"

#include <fmt/format.h>

#include <utility>  // Asio 1.74 needs this first.
// clang-format off
#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>
// clang-format on
#include <algorithm>
#include <future>
#include <set>
#include <stdexcept>
#include <tuple>

#include "storage/keeper.hpp"

namespace gyre {
namespace {

namespace fs = std::filesystem;

// Free space is measured this often, and after so many bytes of journal.
constexpr Duration kMeasureInterval = 200ms;
constexpr std::size_t kMeasureBytes = std::size_t{128} << 10U;

// The most that the event loop reads by itself in one turn: about half a millisecond's work. For
// less, waking a thread and being woken by it costs more than the reads.
constexpr std::size_t kMostInlineKeys = 320;
constexpr std::size_t kMostInlineBytes = std::size_t{1} << 20U;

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

struct LevelDbDisk::Parts final : Overlay::Media {
  Parts(const fs::path& directory, Callback<Task> post, Duration quiet_time);
  ~Parts() override;

  bool read_journal(const Spot& spot, std::string& value) override {
    if (space.stopped()) throw Interrupted();
    NoWaiting::check_size(spot.size);
    value.resize(spot.size);
    return journal->read_back(spot.file, spot.offset, value);
  }

  std::optional<std::string> get(std::string_view key) override { return tables->get(key); }

  ScanPage scan(const KeySpan& span, std::size_t budget) override {
    return tables->scan(span, budget);
  }

  void lose(const KeySpan& span, const std::string& cause) override {
    NoWaiting::check();
    ledger.update([&](Facts& facts) { facts.add_losses({span}, cause); });
  }

  bool read_without_waiting(std::vector<Lookup>& lookups);
  void append(const Group& group);
  void forget_losses();

  Callback<Task> post;
  std::shared_ptr<LossWatch> watch = std::make_shared<LossWatch>();
  std::shared_ptr<Callback<const std::string&>> on_stall =
      std::make_shared<Callback<const std::string&>>();
  Space space;
  Ledger ledger;
  Backlog backlog{ledger.get(&Facts::checkpoint)};
  Overlay overlay{backlog, *this};
  std::optional<Journal> journal;
  std::optional<Tables> tables;
  std::optional<Keeper> keeper;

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

LevelDbDisk::Parts::Parts(const fs::path& directory, Callback<Task> post_task, Duration quiet_time)
    : post(std::move(post_task)),
      space(directory),
      ledger(directory, space, [this](std::vector<Loss> losses) {
        post([watch = watch, losses = std::move(losses)]() mutable {
          watch->outstanding = std::move(losses);
          watch->tell();
        });
      }) {
  const auto salt = ledger.get(&Facts::salt);
  const auto noted = ledger.get(&Facts::noted);
  Group late_notes;
  const auto replay_group = [&](std::string_view group, JournalPosition end) {
    backlog.add(group, end);
    if (end <= noted) return;
    for_each_edit(group, [&](const Edit& edit) {
      if (!is_note(edit.key)) return;
      edit.value ? late_notes.put(edit.key, *edit.value) : late_notes.erase(edit.key);
    });
  };
  // On the appender's thread, so that the allocator has the backlog's memory for it to use again.
  std::packaged_task<Replay()> reading(
      [&] { return Journal::read(directory, salt, backlog.oldest(), noted, replay_group); });
  auto read = reading.get_future();
  boost::asio::post(appender, [reading = std::move(reading)]() mutable { reading(); });
  const Replay replay = read.get();
  backlog.reach(replay.end);
  // Or every start would meet the damage again.
  if (replay.damage) backlog.want_all();
  ledger.update([&](Facts& facts) {
    if (!facts.created || !replay.damage) return;
    facts.add_losses({span_of_everything()}, *replay.damage);
  });
  journal.emplace(directory, salt, replay.end);
  acknowledged = replay.end;
  tables.emplace(directory, ledger, space.stopped());
  // Only now are the replayed groups sure to be durable, and a note may not be so before them.
  ledger.update([&](Facts& facts) {
    facts.take_notes(late_notes);
    facts.noted = replay.end;
    facts.created = true;
  });
  watch->outstanding = ledger.get(&Facts::losses);

  space.start();
  keeper.emplace(Keeper::Charges{*tables, *journal, backlog, overlay, ledger, space}, quiet_time);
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
// the ledger has its notes, the next opening takes them from there. The backlog comes
// last, since the segment may be absorbed once that has it.
void LevelDbDisk::Parts::append(const Group& group) {
  keeper->before_append(group.bytes().size());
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
  if (has_data) backlog.add(group.bytes(), end);
  keeper->after_append();
  acknowledged = end;
  unmeasured_bytes += group.bytes().size();
  if (unmeasured_bytes < kMeasureBytes) return;
  unmeasured_bytes = 0;
  space.measure();
}

// Returns whether it got through. If not, it keeps the values that it has read.
bool LevelDbDisk::Parts::read_without_waiting(std::vector<Lookup>& lookups) {
  std::size_t keys = 0;
  for (const Lookup& lookup : lookups) keys += lookup.keys.size();
  if (keys > kMostInlineKeys) return false;
  const NoWaiting no_waiting(kMostInlineBytes);
  // A reader meets any real error again, and deals with it.
  return !attempt([&] { overlay.read(lookups); });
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

LevelDbDisk::LevelDbDisk(const fs::path& directory, Callback<Task> post, Duration quiet_time) {
  const auto refuse = [&](const std::exception& error, const char* remedy) {
    throw std::runtime_error(fmt::format("cannot open the data in {}: {}. {}", directory.string(),
                                         error.what(), remedy));
  };
  try {
    parts_ = std::make_unique<Parts>(directory, std::move(post), quiet_time);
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

void LevelDbDisk::limit_segments(std::size_t bytes) {
  parts_->keeper->limit_segments(bytes);
}

void LevelDbDisk::append(std::shared_ptr<const Group> group, Callback<DiskError> done) {
  parts_->run(
      parts_->appender, [&parts = *parts_, group = std::move(group)] { parts.append(*group); },
      std::move(done));
}

void LevelDbDisk::absorb(Callback<DiskError> done) {
  parts_->keeper->absorb(parts_->on_loop(std::move(done)));
}

void LevelDbDisk::read(std::vector<Lookup> lookups, Callback<DiskError, std::vector<Lookup>> done) {
  if (parts_->read_without_waiting(lookups)) {
    return parts_->post([lookups = std::move(lookups), done = std::move(done)]() mutable {
      done(std::nullopt, std::move(lookups));
    });
  }
  parts_->run(
      parts_->reader, [&overlay = parts_->overlay](std::vector<Lookup>& all) { overlay.read(all); },
      std::move(done), std::move(lookups));
}

void LevelDbDisk::scan(KeySpan span, std::size_t budget, Callback<DiskError, ScanPage> done) {
  parts_->run(
      parts_->scanner,
      [&overlay = parts_->overlay, span = std::move(span), budget](ScanPage& page) {
        page = overlay.scan(span, budget);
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

bool LevelDbDisk::lagging() const {
  return parts_->keeper->rhythm().lagging(parts_->backlog.load());
}

std::uint64_t LevelDbDisk::arrears() const {
  return parts_->keeper->arrears();
}

std::uint64_t LevelDbDisk::approximate_bytes() const {
  return parts_->space.data_bytes + parts_->backlog.load().approximate_bytes();
}

}  // namespace gyre
