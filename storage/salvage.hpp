#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "storage/keys.hpp"

// Reads what is left of LevelDB's files, whose formats its own readers give up on.
namespace gyre {

inline constexpr std::size_t kTableFooterBytes = 48;

// A table's footer has no checksum, and LevelDB allocates whatever size it names.
bool is_plausible_footer(std::string_view footer, std::uint64_t offset);

struct Salvage {
  std::string table;          // Has every entry that passed its checksum.
  std::vector<KeySpan> lost;  // Holds the keys of all other entries.
};

// None if the table is sound. The result is padded to the same size, which LevelDB has on record.
// It is longer only if there was no room for an index, as in a table that was never finished.
std::optional<Salvage> salvage_table(std::string_view content);

// Whether the table is sound, and has no entries.
bool is_empty_table(std::string_view content);

// The records of a manifest that come before the first torn or damaged one.
std::string_view sound_part_of_manifest(std::string_view content);

}  // namespace gyre
