#pragma once

#include "node/wire/messenger.hpp"
#include "storage/store.hpp"

namespace gyre {

// What every protocol on a node works with. All of it outlives them.
struct Context {
  Runtime& runtime;
  Standing& standing;
  Messenger& messenger;
  Store& store;
};

}  // namespace gyre
