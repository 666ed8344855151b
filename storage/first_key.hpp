#pragma once

#include <optional>
#include <string>
#include <utility>

#include "storage/store.hpp"

namespace gyre {

// Finds the lowest key in `span`, if it has one, reading little else.
inline void find_first_key(Store& store, const KeySpan& span,
                           Callback<std::optional<std::string>> done, std::size_t budget = 0) {
  store.scan(span, budget, [&store, end = span.end, done = std::move(done)](ScanPage page) mutable {
    if (!page.entries.empty()) return done(std::move(page.entries.front().key));
    if (page.end == end) return done(std::nullopt);
    // It met only entries that have just been erased, and more may follow.
    find_first_key(store, {std::move(page.end), end}, std::move(done), std::size_t{64} << 10U);
  });
}

}  // namespace gyre
