#pragma once

#include "node/wire/messenger.hpp"
#include "storage/store.hpp"

namespace gyre {

// What the protocols on one thread work with. All of it outlives them.
struct ThreadContext {
  Runtime& runtime;
  Standing& standing;
  Messenger& messenger;
};

// That of the node's main thread.
struct Context : ThreadContext {
  Store& store;
};

}  // namespace gyre
