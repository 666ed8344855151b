#pragma once

#include <nlohmann/json_fwd.hpp>

#include <string>

// A node's answers to GYRE.ADMIN, laid out for people. An answer of another shape throws
// nlohmann::json::exception.
namespace gyre {

std::string status_text(const nlohmann::json& status);
std::string ring_text(const nlohmann::json& ring);
std::string info_text(const nlohmann::json& info);
std::string cluster_text(const nlohmann::json& cluster);
std::string gossip_text(const nlohmann::json& gossip);
std::string endpoints_text(const nlohmann::json& endpoints);
std::string tablestats_text(const nlohmann::json& stats);
std::string netstats_text(const nlohmann::json& stats);
std::string repair_text(const nlohmann::json& repair);  // One line, without its end.
std::string compaction_text(const nlohmann::json& compaction);

// What --json prints.
std::string json_text(const nlohmann::json& value);

}  // namespace gyre
