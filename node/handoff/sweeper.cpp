#include "node/handoff/sweeper.hpp"

#include <memory>
#include <utility>

namespace gyre {
namespace {

constexpr std::size_t kPageBytes = std::size_t{256} << 10U;

class Sweep : public std::enable_shared_from_this<Sweep> {
 public:
  Sweep(const Context& context, Partitions& partitions, std::vector<Stretch> stretches, Task done)
      : context_(context),
        partitions_(partitions),
        stretches_(std::move(stretches)),
        done_(std::move(done)) {}

  void begin_stretch() {
    if (next_ < stretches_.size()) {
      remaining_ = span_of(stretches_[next_].keyspace, stretches_[next_].range);
      ++next_;
      return scan();
    }
    if (!erased_.end.empty()) context_.store.reclaim(erased_);
    done_();
  }

 private:
  bool is_current() const { return epoch_ == context_.standing.epoch(); }

  void scan() {
    context_.store.scan(remaining_, kPageBytes, sees_, [self = shared_from_this()](ScanPage page) {
      if (self->is_current()) self->erase(std::move(page));
    });
  }

  void erase(ScanPage page) {
    remaining_.begin = std::move(page.end);
    if (!page.entries.empty()) {
      if (erased_.end.empty()) erased_ = {page.entries.front().key, remaining_.begin};
      erased_.begin = std::min(erased_.begin, page.entries.front().key);
      erased_.end = std::max(erased_.end, remaining_.begin);
    }
    erasing_ = 1;
    for (auto& entry : page.entries) {
      const auto partition = PartitionKey::of_record(entry.key);
      if (!partition) return context_.store.fail("a stored record's key is damaged");
      ++erasing_;
      partitions_.visit(*partition, {},
                        [self = shared_from_this(), key = std::move(entry.key)](
                            Partitions::Partition& visited, const auto&) {
                          if (self->is_current()) self->partitions_.erase(visited, key);
                          self->finish_erase();
                        });
    }
    finish_erase();
  }

  void finish_erase() {
    if (--erasing_ > 0) return;
    context_.store.when_synced(context_.store.last_write(), [self = shared_from_this()] {
      if (!self->is_current()) return;
      self->remaining_.begin == self->remaining_.end ? self->begin_stretch() : self->scan();
    });
  }

  Context context_;
  Partitions& partitions_;
  std::vector<Stretch> stretches_;
  Task done_;
  Epoch epoch_ = context_.standing.epoch();
  Store::Sequence sees_ = context_.store.last_write();  // Nothing else writes there now.
  std::size_t next_ = 0;
  KeySpan remaining_;
  KeySpan erased_;
  std::size_t erasing_ = 0;
};

}  // namespace

void sweep_away(const Context& context, Partitions& partitions, std::vector<Stretch> stretches,
                Task done) {
  std::make_shared<Sweep>(context, partitions, std::move(stretches), std::move(done))
      ->begin_stretch();
}

}  // namespace gyre
