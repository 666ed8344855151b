#pragma once

#include <optional>

#include "ring/support/random.hpp"
#include "tests/bench/load_client/protocol.hpp"
#include "tests/bench/load_client/zipfian.hpp"

namespace gyre::bench {

struct Mix {
  enum class Write {
    set,
    set_after_get,  // Waits for the value before it sends the new one. One operation in all.
    increment,      // Of the one counter.
    fill,           // Sets each key once, in order, and then the workload is over.
  };

  double reads = 0;  // Their share of the operations.
  Write write = Write::set;
  Request::Kind setter = Request::Kind::set;
  Request::Kind getter = Request::Kind::get;
};

struct Pipeline {
  std::vector<Request> requests;  // One for each operation.
  std::vector<Request> sequel;    // To send once those are answered.
  bool writes = false;
};

// Chooses operations and their keys.
class Workload {
 public:
  Workload(Mix mix, std::uint64_t keys, std::optional<Zipfian> skew, std::uint64_t seed)
      : mix_(mix), keys_(keys), skew_(skew), random_(seed) {}

  // Replaces `pipeline` with `depth` operations, or fewer at the end of a fill.
  void choose(std::size_t depth, Pipeline& pipeline) {
    pipeline.requests.clear();
    pipeline.sequel.clear();
    pipeline.writes = false;
    while (pipeline.requests.size() < depth && filled_ < keys_) {
      if (random_.chance(mix_.reads)) {
        pipeline.requests.push_back({mix_.getter, choose_key()});
      } else {
        add_write(pipeline);
      }
    }
  }

 private:
  void add_write(Pipeline& pipeline) {
    pipeline.writes = true;
    if (mix_.write == Mix::Write::increment) {
      pipeline.requests.push_back({Request::Kind::increment});
      return;
    }
    const auto key = mix_.write == Mix::Write::fill ? filled_++ : choose_key();
    const Request set{mix_.setter, key, random_.next()};
    if (mix_.write == Mix::Write::set_after_get) {
      pipeline.requests.push_back({Request::Kind::get, key});
      pipeline.sequel.push_back(set);
    } else {
      pipeline.requests.push_back(set);
    }
  }

  std::uint64_t choose_key() {
    return skew_ ? skew_->key(random_.fraction(), keys_) : random_.below(keys_);
  }

  Mix mix_;
  std::uint64_t keys_;
  std::optional<Zipfian> skew_;
  Random random_;
  std::uint64_t filled_ = 0;
};

}  // namespace gyre::bench
