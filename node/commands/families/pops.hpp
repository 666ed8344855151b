#pragma once

#include <string_view>

#include "node/commands/collection.hpp"
#include "node/commands/families/arguments.hpp"

// The pops that take from the first of several keys that exists. They reply null if none does.
namespace gyre {

struct PopFamily {
  KeyType type;
  EndNames ends;

  // Pops from a collection that is not empty, saves it, and replies.
  void (*pop)(Collection& from, std::string_view name, const MultiPop& pop, bool as_array,
              Reply& reply);
};

// LMPOP, ZMPOP and their blocking forms.
void multi_pop(const PopFamily* family, bool blocks, Keys& keys, const Request& args, Reply& reply);

// BLPOP, BRPOP, BZPOPMIN and BZPOPMAX.
void blocking_pop(const PopFamily* family, End end, Keys& keys, const Request& args, Reply& reply);

}  // namespace gyre
