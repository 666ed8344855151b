#pragma once

#include "node/commands/command.hpp"

// The functions that the command table lists, but for those in families/.
namespace gyre::commands {

// connection_commands.cpp
ConnectionHandler hello, auth, ping, echo, select, quit, reset, multi, exec, discard;
ConnectionHandler client_id, client_getname, client_setname, client_setinfo;

// server_commands.cpp
ConnectionHandler command_info, command_count, command_docs, command_getkeys;
ConnectionHandler help, info, config_get;
NodeHandler admin;

// Clients choose what to send by the version of Redis that a server reports.
inline constexpr std::string_view kRedisVersion = "7.0.0";

}  // namespace gyre::commands
