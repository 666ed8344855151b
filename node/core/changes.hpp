#pragma once

#include "node/core/admin_request.hpp"

// The verbs that change the ring. Each answers with the plan, and its first argument says whether
// to only `plan`, to `start`, or to `force` a start that would be refused.
namespace gyre {

void preview_join(AdminRequest& request);  // plan ADDRESS DC RACK HOST WEIGHT [REPLACED]
void decommission(AdminRequest& request);  // MODE
void remove_nodes(AdminRequest& request);  // MODE ID...
void reweight(AdminRequest& request);      // MODE WEIGHT
void abort_change(AdminRequest& request);  // MODE
void recover(AdminRequest& request);       // plan, or start ID...

void set_stream_throughput(AdminRequest& request);  // [MIB_PER_S]

}  // namespace gyre
