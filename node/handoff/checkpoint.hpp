#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "storage/store.hpp"

namespace gyre {

// How far this node is with the sync of a joint epoch. It is no note, which would cost two more
// fsyncs, but rides in the journal behind the records that it counts. Damage can only take it away
// or bring back an earlier one.
struct Checkpoint {
  Epoch epoch = 0;
  std::vector<KeySpan> begun;  // What is left of the pieces under way. Ascending.
  std::string untouched;       // Any other key below this is done.
  std::uint64_t received_bytes = 0;
  std::uint64_t record_bytes = 0;
  GYRE_FIELDS(epoch, begun, untouched, received_bytes, record_bytes)
};

inline constexpr std::string_view kCheckpointKey = "p/handoff";

// `done` gets one with nothing done, unless there is a sound one of that epoch.
void load_checkpoint(Store& store, Epoch epoch, Callback<Checkpoint> done);

void save(Store& store, const Checkpoint& checkpoint);

}  // namespace gyre
