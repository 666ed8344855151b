# Protocol code: no I/O of its own, so the simulator links exactly these.
gyre_library(gyre_wire node/wire gyre_gossip gyre_storage absl::flat_hash_map absl::hash)
gyre_library(gyre_replication node/replication gyre_wire)
gyre_library(gyre_shards node/shards gyre_replication)
gyre_library(gyre_sync node/sync gyre_shards)
gyre_library(gyre_handoff node/handoff gyre_sync)
gyre_library(gyre_membership node/membership gyre_handoff absl::strings)
gyre_library(gyre_resp node/resp gyre_ring absl::strings)
gyre_library(gyre_commands node/commands gyre_resp absl::flat_hash_map PkgConfig::sodium)
gyre_library(gyre_repair node/repair gyre_sync gyre_commands)
gyre_library(gyre_keyspaces node/keyspaces gyre_membership gyre_commands)
gyre_library(gyre_core node/core gyre_repair gyre_keyspaces nlohmann_json::nlohmann_json)

# Adapters to the operating system, and the program.
gyre_library(gyre_config node/config gyre_ring absl::strings PkgConfig::sodium PkgConfig::zmq)
gyre_library(gyre_transport node/transport gyre_config spdlog::spdlog Threads::Threads)
gyre_library(gyre_clients node/clients gyre_commands gyre_config spdlog::spdlog Threads::Threads)
gyre_library(gyre_server node/server gyre_core gyre_transport gyre_clients)
gyre_library(gyre_cli node/cli gyre_config absl::time CLI11::CLI11 nlohmann_json::nlohmann_json
             tomlplusplus::tomlplusplus PkgConfig::hiredis Threads::Threads)

add_executable(gyre main.cpp)
target_link_libraries(gyre PRIVATE gyre_cli gyre_server)
set_target_properties(gyre PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
# Sanitizers bring their own allocator.
if(NOT GYRE_SANITIZE)
  target_link_libraries(gyre PRIVATE mimalloc)
  target_compile_definitions(gyre PRIVATE GYRE_MIMALLOC)
endif()

configure_file(version.hpp.in ${PROJECT_BINARY_DIR}/generated/node/version.hpp)
target_include_directories(gyre_ring PUBLIC ${PROJECT_BINARY_DIR}/generated)
