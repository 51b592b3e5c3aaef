#pragma once

#include <chrono>
#include <cstddef>

// Limits on everything that a user or a worker can make grow. docs/reliability.md lists them.
namespace supd::bounds {

inline constexpr size_t kib = 1024;
inline constexpr size_t mib = 1024 * kib;

inline constexpr size_t tree_bytes = 16 * mib;  // a tree file with all that it includes
inline constexpr size_t included_files = 10'000;
inline constexpr size_t key_parts = 64;              // in one dotted key or table header
inline constexpr size_t key_dots = 250'000;          // in all the keys and headers of one file
inline constexpr size_t file_values = 2'000'000;     // keys and array items in one file
inline constexpr size_t expanded_bytes = 128 * mib;  // what `${env:...}` and [defaults] add to a tree
inline constexpr size_t nesting = 64;                // supervisors inside supervisors
inline constexpr size_t name_bytes = 128;
inline constexpr size_t children = 100'000;  // workers and supervisors in one tree, instances included
inline constexpr size_t env_file_bytes = mib;
inline constexpr size_t passed_descriptors = 1024;  // `listen` and `fd_store` of one worker

inline constexpr size_t request_bytes = mib;
inline constexpr size_t clients = 1024;
inline constexpr size_t client_backlog_bytes = mib;   // queued for a client that reads a stream slowly
inline constexpr size_t past_items_bytes = 64 * mib;  // history that is kept for all such clients together

inline constexpr size_t line_bytes = 256 * kib;    // a longer line of output is split
inline constexpr size_t finished_instances = 100;  // ended instances that a pool still lists

// DOWN and EXIT messages that wait for one worker, beyond what its pipe holds, and for all workers together.
inline constexpr size_t queued_messages = 20'000;
inline constexpr size_t all_queued_messages = 200'000;

// Crashes of the daemon that the keeper recovers from. After one more it stops the tree.
inline constexpr size_t recoveries = 10;
inline constexpr std::chrono::seconds recovery_period{10};

}  // namespace supd::bounds
