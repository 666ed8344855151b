#include <algorithm>
#include <bit>
#include <optional>
#include <string>
#include <vector>

#include "node/commands/families/arguments.hpp"
#include "node/commands/families/tables.hpp"
#include "node/commands/string_editor.hpp"

// Bits are numbered from the highest of the first byte.
namespace gyre::bits {
namespace {

__extension__ using Wide = __int128;

constexpr std::uint64_t kMaxBits = 8 * kMaxValueBytes;
constexpr std::uint64_t kChunkBits = 8 * kChunkBytes;

// An integer within a string.
struct Field {
  std::uint64_t offset = 0;
  unsigned width = 1;
  bool is_signed = false;

  std::size_t end_byte() const { return (offset + width + 7) / 8; }
  Wide least() const { return is_signed ? -(Wide{1} << (width - 1)) : 0; }
  Wide most() const { return least() + (Wide{1} << width) - 1; }
  Wide wrapped(Wide number) const { return ((number - least()) & (most() - least())) + least(); }

  // Its bytes as one number, and how many bits follow it there.
  Wide bytes_in(const StringEditor& string) const {
    Wide bytes = 0;
    for (std::size_t i = offset / 8; i < end_byte(); ++i) bytes = bytes << 8U | string.byte(i);
    return bytes;
  }
  unsigned spare_bits() const { return 8 * end_byte() - offset - width; }

  std::int64_t get(const StringEditor& string) const {
    return static_cast<std::int64_t>(wrapped(bytes_in(string) >> spare_bits()));
  }

  void set(StringEditor& string, Wide number) const {
    const Wide mask = (most() - least()) << spare_bits();
    Wide bytes = (bytes_in(string) & ~mask) | ((number & (most() - least())) << spare_bits());
    std::string text(end_byte() - offset / 8, '\0');
    for (auto byte = text.rbegin(); byte != text.rend(); ++byte, bytes >>= 8U) {
      *byte = static_cast<char>(bytes);
    }
    string.write(offset / 8, text);
  }
};

// With a `unit`, "#3" means three of those.
std::optional<std::uint64_t> read_offset(std::string_view text, unsigned unit, Reply& reply) {
  const bool in_units = unit != 0 && text.starts_with('#');
  const auto number = parse_integer(text.substr(in_units ? 1 : 0));
  const Wide offset = Wide{number.value_or(-1)} * (in_units ? unit : 1);
  if (offset < 0 || offset >= kMaxBits) {
    return refuse(reply, "ERR bit offset is not an integer or out of range");
  }
  return static_cast<std::uint64_t>(offset);
}

void getbit(Keys& keys, const Request& args, Reply& reply) {
  const auto offset = read_offset(args[2], 0, reply);
  if (offset) reply.integer(Field{*offset}.get(StringEditor(keys, args[1])));
}

void setbit(Keys& keys, const Request& args, Reply& reply) {
  const auto offset = read_offset(args[2], 0, reply);
  if (!offset) return;
  if (args[3] != "0" && args[3] != "1")
    return reply.error("ERR bit is not an integer or out of range");
  StringEditor string(keys, args[1]);
  const Field bit{*offset};
  const std::int64_t old = bit.get(string);
  string.grow(bit.end_byte());
  if ((old == 1) != (args[3] == "1")) bit.set(string, 1 - old);
  string.save();
  reply.integer(old);
}

// The bits in a unit of a range, by the option at `index` if there is one.
std::optional<unsigned> read_unit(const Request& args, std::size_t index, Reply& reply) {
  if (index >= args.size() || is_keyword(args[index], "byte")) return 8;
  if (is_keyword(args[index], "bit")) return 1;
  return refuse(reply, kSyntaxError);
}

Ranks bits_within(const Key& key, IndexRange range, unsigned unit) {
  const Ranks units = range.within_string(key.size() * 8 / unit);
  return {units.begin * unit, units.end * unit};
}

// Calls `visit(offset, byte, mask)` for each byte that holds some of `bits`, until it gives false.
void for_each_byte(const Key& key, Ranks bits, const auto& visit) {
  if (bits.size() == 0 || !key.keys().reserve(bits.size() / 8)) return;
  const std::size_t first = bits.begin / 8;
  const std::size_t last = (bits.end - 1) / 8;
  const std::string bytes = key.read(first, last + 1 - first);
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    unsigned mask = i == 0 ? 0xFFU >> bits.begin % 8 : 0xFFU;
    if (first + i == last) mask &= 0xFF00U >> (1 + (bits.end - 1) % 8);
    if (!visit(first + i, static_cast<unsigned char>(bytes[i]), mask)) return;
  }
}

void bitcount(Keys& keys, const Request& args, Reply& reply) {
  const Key key = keys.open(args[1], KeyType::string);
  if (!key.exists()) return reply.integer(0);
  if (args.size() == 3 || args.size() > 5) return reply.error(kSyntaxError);
  const auto range = args.size() == 2 ? IndexRange{0, -1} : read_index_range(args, 2, reply);
  if (!range) return;
  if (range->is_backwards_from_end()) return reply.integer(0);
  const auto unit = read_unit(args, 4, reply);
  if (!unit) return;
  std::int64_t count = 0;
  for_each_byte(key, bits_within(key, *range, *unit), [&](auto, unsigned byte, unsigned mask) {
    count += std::popcount(byte & mask);
    return true;
  });
  reply.integer(count);
}

// In windows that grow fast, so that it costs about what it passes, in few round trips.
std::optional<std::uint64_t> find_bit(const Key& key, Ranks bits, bool wanted) {
  std::optional<std::uint64_t> found;
  for (std::uint64_t reach = kChunkBits - bits.begin % kChunkBits;
       bits.size() != 0 && !found && !key.keys().failed();
       reach = 4 * std::max(reach, kChunkBits)) {
    const Ranks window = ranks_at(End::front, reach, bits);
    for_each_byte(key, window, [&](std::size_t offset, unsigned byte, unsigned mask) {
      const auto hits = static_cast<std::uint8_t>((wanted ? byte : ~byte) & mask);
      if (hits != 0) found = 8 * offset + std::countl_zero(hits);
      return hits == 0;
    });
    bits.begin = window.end;
  }
  return found;
}

void bitpos(Keys& keys, const Request& args, Reply& reply) {
  const auto bit = read_integer(args[2], reply);
  if (!bit) return;
  if (*bit != 0 && *bit != 1) return reply.error("ERR The bit argument must be 1 or 0.");
  const Key key = keys.open(args[1], KeyType::string);
  if (!key.exists()) return reply.integer(-*bit);
  if (args.size() > 6) return reply.error(kSyntaxError);
  const auto first = args.size() > 3 ? read_integer(args[3], reply) : 0;
  const auto unit = first ? read_unit(args, 5, reply) : std::nullopt;
  if (!first || !unit) return;
  const bool has_end = args.size() > 4;
  const auto last = has_end ? read_integer(args[4], reply) : -1;
  if (!last) return;
  const Ranks bits = bits_within(key, {*first, *last}, *unit);
  if (const auto found = find_bit(key, bits, *bit == 1)) return reply_count(reply, *found);
  // Without an end, the string counts as followed by zeros.
  (*bit == 0 && !has_end && bits.size() != 0) ? reply_count(reply, bits.end) : reply.integer(-1);
}

void bitop(Keys& keys, const Request& args, Reply& reply) {
  const std::string operation = lower_case(excerpt(args[1]));
  if (operation != "and" && operation != "or" && operation != "xor" && operation != "not") {
    return reply.error(kSyntaxError);
  }
  if (operation == "not" && args.size() != 4) {
    return reply.error("ERR BITOP NOT must be called with a single source key.");
  }
  std::size_t size = 0;
  std::size_t total = 0;
  for (std::size_t i = 3; i < args.size(); ++i) {
    const std::size_t own = keys.open(args[i], KeyType::string).size();
    size = std::max(size, own);
    total += own;
  }
  if (!keys.reserve(total)) return;
  // NOT is XOR with ones.
  const bool is_and = operation == "and";
  const bool is_or = operation == "or";
  std::string result(size, is_and || operation == "not" ? '\xff' : '\0');
  for (std::size_t i = 3; i < args.size(); ++i) {
    const Key key = keys.open(args[i], KeyType::string);
    const std::string bytes = key.read(0, key.size());
    if (is_and) result.resize(std::min(result.size(), bytes.size()));
    const auto count = static_cast<std::ptrdiff_t>(std::min(result.size(), bytes.size()));
    std::transform(bytes.begin(), bytes.begin() + count, result.begin(), result.begin(),
                   [&](char a, char b) { return is_and  ? a & b
                                                : is_or ? a | b
                                                        : a ^ b; });
  }
  result.resize(size);
  Key target = keys.open(args[2]);
  size == 0 ? target.erase() : target.assign(result, std::nullopt);
  reply_count(reply, size);
}

enum class Overflow : std::uint8_t { wrap, saturate, fail };

struct FieldStep {
  enum class Kind : std::uint8_t { get, set, increment };

  Kind kind;
  Field field;
  Overflow overflow;
  std::int64_t number = 0;

  void run(StringEditor& string, Reply& reply) const {
    const std::int64_t old = field.get(string);
    if (kind == Kind::get) return reply.integer(old);
    Wide result = kind == Kind::increment ? Wide{old} + number
                  : field.is_signed       ? Wide{number}
                                          : Wide{static_cast<std::uint64_t>(number)};
    if (overflow == Overflow::fail && field.wrapped(result) != result) return reply.null();
    result = overflow == Overflow::wrap ? field.wrapped(result)
                                        : std::clamp(result, field.least(), field.most());
    if (result != old) field.set(string, result);
    reply.integer(kind == Kind::set ? old : static_cast<std::int64_t>(result));
  }
};

std::optional<Field> read_field(std::string_view type, std::string_view offset_text, Reply& reply) {
  const bool is_signed = type.starts_with('i');
  const auto width = is_signed || type.starts_with('u') ? parse_integer(type.substr(1)) : 0;
  if (!width || *width < 1 || *width > (is_signed ? 64 : 63)) {
    return refuse(reply,
                  "ERR Invalid bitfield type. Use something like i16 u8. Note that u64 is not "
                  "supported but i64 is.");
  }
  const auto offset = read_offset(offset_text, *width, reply);
  if (!offset) return std::nullopt;
  return Field{*offset, static_cast<unsigned>(*width), is_signed};
}

std::optional<Overflow> read_overflow(std::string_view word, Reply& reply) {
  if (is_keyword(word, "wrap")) return Overflow::wrap;
  if (is_keyword(word, "sat")) return Overflow::saturate;
  if (is_keyword(word, "fail")) return Overflow::fail;
  return refuse(reply, "ERR Invalid OVERFLOW type specified");
}

std::optional<std::vector<FieldStep>> read_steps(const Request& args, Reply& reply) {
  std::vector<FieldStep> steps;
  Overflow overflow = Overflow::wrap;
  for (std::size_t i = 2; i < args.size();) {
    const std::size_t more = args.size() - i - 1;
    if (more >= 1 && is_keyword(args[i], "overflow")) {
      const auto chosen = read_overflow(args[i + 1], reply);
      if (!chosen) return std::nullopt;
      overflow = *chosen;
      i += 2;
      continue;
    }
    const bool gets = is_keyword(args[i], "get");
    const bool sets = is_keyword(args[i], "set");
    if (more < (gets ? 2 : 3) || !(gets || sets || is_keyword(args[i], "incrby"))) {
      return refuse(reply, kSyntaxError);
    }
    const auto field = read_field(args[i + 1], args[i + 2], reply);
    if (!field) return std::nullopt;
    const auto number = gets ? 0 : read_integer(args[i + 3], reply);
    if (!number) return std::nullopt;
    using Kind = FieldStep::Kind;
    steps.push_back({gets   ? Kind::get
                     : sets ? Kind::set
                            : Kind::increment,
                     *field, overflow, *number});
    i += gets ? 3 : 4;
  }
  return steps;
}

void bitfield(bool may_write, Keys& keys, const Request& args, Reply& reply) {
  const auto steps = read_steps(args, reply);
  if (!steps) return;
  std::size_t size = 0;
  for (const FieldStep& step : *steps) {
    if (step.kind != FieldStep::Kind::get) size = std::max(size, step.field.end_byte());
  }
  if (size != 0 && !may_write)
    return reply.error("ERR BITFIELD_RO only supports the GET subcommand");
  if (size > kMaxValueBytes) return reply.error("ERR bit offset is not an integer or out of range");
  StringEditor string(keys, args[1]);
  string.grow(size);
  reply.array(steps->size());
  for (const FieldStep& step : *steps) step.run(string, reply);
  if (size != 0) string.save();
}

// clang-format off
constexpr Command kCommands[] = {
  {"bitcount", -2, kReturnsValues, kOneKey, bitcount, "Counts the bits that are set."},
  {"bitfield", -2, kWrites, kOneKey, with<bitfield, true>,
   "Reads and changes integers of any width within a value."},
  {"bitfield_ro", -2, 0, kOneKey, with<bitfield, false>, "BITFIELD with GET only."},
  {"bitop", -4, kWrites | kReturnsValues, {.first = 2, .last = -1}, bitop,
   "Stores the AND, OR, XOR or NOT of values."},
  {"bitpos", -3, kReturnsValues, kOneKey, bitpos, "Finds the first bit that is set, or clear."},
  {"getbit", 3, 0, kOneKey, getbit, "Reads a bit."},
  {"setbit", 4, kWrites, kOneKey, setbit, "Writes a bit."},
};
// clang-format on

}  // namespace

std::span<const Command> table() {
  return kCommands;
}

}  // namespace gyre::bits
