#pragma once

#include <nlohmann/json_fwd.hpp>

#include <string>
#include <string_view>
#include <utility>
#include <vector>

// The pieces that reports are made of. JSON of another type throws nlohmann::json::exception.
namespace gyre {

using Json = nlohmann::json;
using Row = std::vector<std::string>;
using Fields = std::vector<std::pair<std::string, std::string>>;

// Safe for a terminal. Empty text shows as "?".
std::string shown(const Json& value);
std::string field(const Json& object, const char* name);

std::string percent(const Json& fraction);
std::string size_text(const Json& bytes);
std::string duration_text(const Json& seconds);
std::string limit_text(const Json& mib_per_s);

std::string heading(const std::string& title);

// Every row is as long as the first.
std::string table(const std::vector<Row>& rows);

std::string lines(const Fields& fields, std::string_view indent, std::string_view separator,
                  std::size_t label_width = 0);

// A line for each of the report's "warnings".
std::string warnings_text(const Json& report);

std::vector<Json> by_address(const Json& nodes);

}  // namespace gyre
