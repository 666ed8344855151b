#pragma once

#include "node/commands/command.hpp"

// The functions that the command table lists.
namespace gyre::commands {

// string_commands.cpp
KeyHandler get, set, setnx, setex, psetex, getset, getdel, getex, mget, mset, append, strlen;
KeyHandler incr, decr, incrby, decrby, incrbyfloat;

// key_commands.cpp
KeyHandler del, exists, type, persist;
KeyHandler expire, pexpire, expireat, pexpireat, ttl, pttl, expiretime, pexpiretime;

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
