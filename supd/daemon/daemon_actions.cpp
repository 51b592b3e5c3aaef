#include <malloc.h>

#include "daemon.hpp"

namespace supd::daemon {
namespace {

// Ten thousand spawns take seconds, and requests, exits and output must not wait for them all.
constexpr Duration longest_turn = 5ms;

// For processes that KILL does not end, and for errands, once supd has nothing else to wait for.
constexpr Duration last_patience = 5s;

}  // namespace

void Daemon::post(const engine::Event& event) {
    for (engine::Action& action : engine_.handle(loop::now(), event)) {
        // A note is news already. Behind a queue of starts it would be late, and leave holes in the heap.
        if (const auto* note = std::get_if<engine::Note>(&action)) {
            act(*note);
        } else {
            actions_.push_back(std::move(action));
        }
    }
    if (desk_.is_open()) desk_.audience().state_changed();
    next_turn_.schedule();
}

void Daemon::carry_out() {
    const Time end_of_turn = loop::now() + longest_turn;
    ptrdiff_t done = 0;
    while (done < std::ssize(actions_) && (done == 0 || loop::now() < end_of_turn)) {
        const engine::Action action = std::move(actions_.begin()[done++]);
        std::visit([this](const auto& each) { act(each); }, action);
    }
    actions_.erase(actions_.begin(), actions_.begin() + done);
    tick_.start_at(engine_.next_deadline());
    is_behind_ = !actions_.empty();
    if (is_behind_) return next_turn_.schedule();
    settle();
}

void Daemon::settle() {
    close_unused_sockets();
    if (std::exchange(wants_trim_, false)) {
        actions_.shrink_to_fit();
        ::malloc_trim(0);  // a parsed file and a queue of starts are several times the tree that they leave
    }
    if (upgrade_) upgrade_->consider();
    const engine::Node& root = engine_.state().nodes[engine::root_node];
    const bool root_is_killed = engine_.state().shutting_down && root.end.killed && !is_up(root);
    if ((tree_end_ || root_is_killed) && !command_.has_processes()) {
        if (tree_end_ && errands_.is_idle()) return loop_.stop();
        if (!last_resort_.is_running()) last_resort_.start(last_patience);
    }
}

void Daemon::close_unused_sockets() {
    if (std::exchange(sockets_may_be_unused_, false)) keepsakes_.close_unused_sockets();
}

void Daemon::act(const engine::Reply& reply) {
    close_unused_sockets();
    desk_.replied(reply);
}

void Daemon::act(const engine::Note& note) {
    const report::WallTime now = std::chrono::system_clock::now();
    if (!note.routine) logs_.log(note.message);
    history_.record(now, note);
    if (note.failure && note.pid != 0) {
        std::vector<std::string> lines;
        for (logs::Line& line : logs_.recent(note.name, report::History::output_lines)) {
            lines.push_back(std::move(line.message));
        }
        history_.record_output(note, std::move(lines));
    }
    if (desk_.is_open()) desk_.audience().announce(now, note);
}

void Daemon::act(const engine::Forget& action) {
    keepsakes_.drop(action.name);
    logs_.forget(action.name);
    sockets_may_be_unused_ = true;
}

void Daemon::act(const engine::SpecsChanged&) {
    keepsakes_.close_unused_sockets();
    workers_.follow_specs();
    wants_trim_ = true;
}

void Daemon::act(const engine::TreeUp&) {
    wants_trim_ = true;
    if (engine_.state().shutting_down) return;
    superior_.tell("READY=1");
    if (setting_.command.empty() || command_.has_processes() || command_.status()) return;
    logs_.flush();
    if (const Result<> started = command_.start(setting_.command, setting_.socket); !started) {
        logs_.log(started.error().message);
        command_ended();
    }
}

void Daemon::act(const engine::TreeDown& action) {
    tree_end_ = action.end;
    if (command_.has_processes()) stop_command(false);
}

}  // namespace supd::daemon
