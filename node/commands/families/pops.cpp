#include "node/commands/families/pops.hpp"

namespace gyre {
namespace {

void pop_from_first(const PopFamily& family, const MultiPop& pop, bool as_array, Keys& keys,
                    const Request& args, Reply& reply) {
  for (std::size_t i = pop.first_key; i < pop.end_of_keys; ++i) {
    Collection from(keys, args[i], family.type);
    if (!from.empty()) return family.pop(from, args[i], pop, as_array, reply);
  }
  reply.null_array();
}

}  // namespace

void multi_pop(const PopFamily* family, bool blocks, Keys& keys, const Request& args,
               Reply& reply) {
  const auto pop = read_multi_pop(args, blocks, family->ends, reply);
  if (pop) pop_from_first(*family, *pop, true, keys, args, reply);
}

void blocking_pop(const PopFamily* family, End end, Keys& keys, const Request& args, Reply& reply) {
  if (!read_timeout(args[args.size() - 1], reply)) return;
  pop_from_first(*family, {1, args.size() - 1, end}, false, keys, args, reply);
}

}  // namespace gyre
