#pragma once

#include "supd/base/bounds.hpp"

namespace supd::control {

// What one connection may make supd hold. docs/reliability.md lists these.
struct Limits {
    size_t request_bytes;
    size_t backlog_bytes;  // unread items, beyond which more are dropped

    // The rest matter only to requests with ids, as others come one at a time.
    size_t open_requests;
    size_t open_request_bytes;
    size_t streams;             // each costs time for every line of output or event
    size_t unread_reply_bytes;  // beyond this, and beyond `histories`, no further request is read
    size_t histories;
};

inline constexpr Limits full_access_limits{.request_bytes = bounds::request_bytes,
                                           .backlog_bytes = bounds::client_backlog_bytes,
                                           .open_requests = 32'768,
                                           .open_request_bytes = 16 * bounds::mib,
                                           .streams = 1024,
                                           .unread_reply_bytes = 4 * bounds::mib,
                                           .histories = 16};

inline constexpr Limits reader_limits{.request_bytes = 64 * bounds::kib,
                                      .backlog_bytes = 256 * bounds::kib,
                                      .open_requests = 1024,
                                      .open_request_bytes = 256 * bounds::kib,
                                      .streams = 8,
                                      .unread_reply_bytes = 256 * bounds::kib,
                                      .histories = 2};

// The replies to open requests cannot be held back or dropped, so this many unread close the connection.
inline constexpr size_t most_unread_reply_bytes = 64 * bounds::mib;

}  // namespace supd::control
