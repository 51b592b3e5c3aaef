#pragma once

#include <optional>

#include "pool_state.hpp"
#include "supctl/client/node.hpp"
#include "supctl/listener/listener.hpp"

namespace supctl::listener {

// The fields of an item of `events` that a pool needs.
struct DaemonEvent {
    std::string time;
    std::string kind;
    std::string name;
    uint64_t sequence = 0;  // 0 if supd's history does not keep it
    uint64_t cause = 0;
    uint32_t pid = 0;
    uint32_t failed_starts = 0;
    bool normal = false;
    bool requested = false;
};

// One run of one listener of the pool.
struct Member {
    std::string worker;
    uint32_t pid = 0;
};

// The rules by which supd's events become supervisord's, and wait for a listener. It makes no system call.
class Pool {
public:
    // `now` is in seconds since 1970.
    Pool(PoolState& state, const Options& options, Member member, int64_t now)
        : state_(state), options_(options), member_(std::move(member)), now_(now) {}

    // Learns the workers' names, and tells of the groups that are new.
    void add_from(const Tree& tree);
    // Tells of the changes that supd has no event for. All the events from before `tree` must have been
    // taken.
    void catch_up_with(const Tree& tree);
    // `sequence_before` is the last sequence number that came before it on its connection. An event that
    // another adapter has taken in is left out.
    void take(const DaemonEvent& event, uint64_t sequence_before);
    // Adds the ticks up to now, or up to that RFC 3339 time.
    void add_ticks(const std::string& until = {});

    // The header and payload of the next event, if the member may be sent one. It is then unanswered.
    std::optional<std::string> dispatch();
    void acknowledge() { state_.unanswered.erase(member_.worker); }
    void take_back(const std::string& worker);  // its unanswered event is the next again

    bool is_caught_up_for_stop() const;
    size_t discarded() const { return discarded_; }  // events, for lack of room

private:
    void begin_again(bool is_boot);
    void take_for_root(const DaemonEvent& event);
    void take_for_process(Process& process, const DaemonEvent& event);
    void take_end(Process& process, const DaemonEvent& event);
    void enter_starting(Process& process, const DaemonEvent& event, uint32_t tries);
    void enter_running(Process& process, const DaemonEvent& event);
    void enter(Process& process, ProcessState state, const std::string& details = {});
    void add_group_event(std::string_view type, const std::string& group);
    void add(std::string_view type, std::string payload);
    void make_room();
    const Process* own_process() const;  // null until the events tell of this run

    PoolState& state_;
    const Options& options_;
    Member member_;
    int64_t now_;
    size_t discarded_ = 0;
};

// In seconds: that of the most frequent tick among the events, if there is one.
std::optional<int64_t> tick_period(const Options& options);

}  // namespace supctl::listener
