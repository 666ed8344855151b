#include "node/cli/layout.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "node/cli/console.hpp"

namespace gyre {

std::string shown(const Json& value) {
  if (const auto* text = value.get_ptr<const std::string*>()) {
    return text->empty() ? "?" : printable(*text);
  }
  if (value.is_number_float()) return fmt::format("{}", value.get<double>());
  return value.dump();
}

std::string field(const Json& object, const char* name) {
  return shown(object.at(name));
}

std::string percent(const Json& fraction) {
  return fmt::format("{:.1f}%", fraction.get<double>() * 100);
}

std::string size_text(const Json& bytes) {
  constexpr std::array kUnits{"bytes", "KiB", "MiB", "GiB", "TiB", "PiB"};
  auto amount = bytes.get<double>();
  std::size_t unit = 0;
  for (; amount >= 1024 && unit + 1 < kUnits.size(); ++unit) amount /= 1024;
  return fmt::format("{:.{}f} {}", amount, unit == 0 ? 0 : 2, kUnits[unit]);
}

std::string duration_text(const Json& seconds) {
  const double whole = std::max(1.0, std::ceil(seconds.get<double>()));
  if (whole < 120) return fmt::format("{:.0f} s", whole);
  const double minutes = std::round(whole / 60);
  if (minutes < 120) return fmt::format("{:.0f} min", minutes);
  return fmt::format("{:.1f} h", whole / 3600);
}

std::string limit_text(const Json& mib_per_s) {
  return mib_per_s == 0 ? "none" : fmt::format("{:g} MiB/s", mib_per_s.get<double>());
}

std::string heading(const std::string& title) {
  return fmt::format("{}\n{}\n", title, std::string(title.size(), '='));
}

std::string table(const std::vector<Row>& rows) {
  std::vector<std::size_t> widths(rows.front().size());
  for (const auto& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const auto& row : rows) {
    for (std::size_t i = 0; i + 1 < row.size(); ++i) {
      text += fmt::format("{:<{}}  ", row[i], widths[i]);
    }
    text += row.back() + '\n';
  }
  return text;
}

std::string lines(const Fields& fields, std::string_view indent, std::string_view separator,
                  std::size_t label_width) {
  std::string text;
  for (const auto& [label, value] : fields) {
    text += fmt::format("{}{:<{}}{}{}\n", indent, label, label_width, separator, value);
  }
  return text;
}

std::string warnings_text(const Json& report) {
  std::string text;
  for (const auto& warning : report.at("warnings"))
    text += fmt::format("Warning: {}\n", shown(warning));
  return text;
}

// Shorter first, which puts 10.0.0.9 before 10.0.0.10.
std::vector<Json> by_address(const Json& nodes) {
  std::multimap<std::pair<std::size_t, std::string>, const Json*> order;
  for (const auto& node : nodes) {
    const std::string address = field(node, "address");
    order.emplace(std::pair(address.size(), address), &node);
  }
  std::vector<Json> sorted;
  sorted.reserve(order.size());
  for (const auto& [key, node] : order) sorted.push_back(*node);
  return sorted;
}

}  // namespace gyre
