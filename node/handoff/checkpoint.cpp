#include "node/handoff/checkpoint.hpp"

#include <utility>

#include "storage/codec.hpp"

namespace gyre {

void load_checkpoint(Store& store, Epoch epoch, Callback<Checkpoint> done) {
  store.read({.keys = {std::string(kCheckpointKey)}},
             [epoch, done = std::move(done)](const Lookup& found) mutable {
               const auto& bytes = found.values.front();
               auto stored = bytes && bytes->starts_with(kDataFormat)
                                 ? codec::decode<Checkpoint>(std::string_view(*bytes).substr(1))
                                 : std::nullopt;
               done(stored && stored->epoch == epoch ? std::move(*stored) : Checkpoint{epoch});
             });
}

void save(Store& store, const Checkpoint& checkpoint) {
  std::string bytes{kDataFormat};
  codec::append(bytes, checkpoint);
  store.put(kCheckpointKey, bytes);
}

}  // namespace gyre
