#include <algorithm>

#include "supd/base/text.hpp"
#include "turn.hpp"

namespace supd::engine {
namespace {

// With no backoff and no limit, a program that cannot even be executed would be tried in a tight loop.
constexpr Duration least_pause_when_not_run = 100ms;

uint16_t one_more(uint16_t count) { return count == UINT16_MAX ? count : count + 1; }

// Names the worker at the bottom of an escalation, however many supervisors lie between.
std::string root_cause(const Node& child) {
    const bool passes_on = child.spec->supervisor && !child.end.detail.empty();
    return passes_on ? child.end.detail : fmt::format("{} {}", child.name, describe(child.end));
}

std::string when(Duration delay) { return delay == Duration::zero() ? "" : " in " + format_duration(delay); }

}  // namespace

void Turn::on_failed_start(NodeId child) {
    Node& c = node(child);
    const uint32_t retries = c.spec->worker ? c.spec->worker->start_retries : 0;
    if (c.due != StartReason::none && c.tries < retries) {
        const Duration delay = pause_before_retry(child, ++c.tries, retries == spec::unlimited);
        c.not_before = after(now_, delay);
        note(Note::Kind::retrying, child,
             fmt::format("trying {} again{} (retry {}{})", c.name, when(delay), c.tries,
                         retries == spec::unlimited ? "" : fmt::format(" of {}", retries)));
        return start_when_due(child);
    }
    const StartReason due = c.due;
    cancel_start(child, describe(c.end));
    switch (due) {
    case StartReason::first:
        if (c.spec->optional) return on_death(child);
        return end_supervisor(child, ExitReason::start_failed);
    case StartReason::restart:
        // The job in hand is over, so whatever waited for it has its turn, and then the retry.
        queue_death(child, true);
        for (const NodeId parent = c.parent; !supervision(parent).deaths.empty();)
            handle_oldest_death(parent);
        return;
    case StartReason::command:
    case StartReason::none: return shelve(child);
    }
}

void Turn::on_death(NodeId child) {
    Node& c = node(child);
    if (needs_restart(*c.spec, c.end)) {
        if (restarts_groups(rules(c.parent).strategy)) return queue_death(child, true);
        return restart(child);
    }
    if (c.spec->significant) {
        ExitInfo& first = supervision(c.parent).first_failure;
        if (is_failure(c.end) && first.why == ExitReason::none) {
            first = {
                .why = c.end.why, .code = static_cast<uint8_t>(exit_status(c.end)), .detail = root_cause(c)};
        }
        return queue_death(child, false);
    }
    if (is_failure(c.end)) {
        note(Note::Kind::left_down, child,
             fmt::format("{} does not restart {}, which is {}", node(c.parent).name, c.name,
                         name_of(c.spec->restart)));
    }
    start_when_due(child);
    shelve(child);
}

void Turn::queue_death(NodeId child, bool restart) {
    node(child).death_waits = true;
    supervision(node(child).parent).deaths.push_back({child, now_, restart});
    attend(node(child).parent);
}

void Turn::forget_death(NodeId child) {
    if (!node(child).death_waits) return;
    node(child).death_waits = false;
    std::erase_if(supervision(node(child).parent).deaths,
                  [&](const Death& death) { return death.child == child; });
    attend(node(child).parent);
}

void Turn::handle_oldest_death(NodeId supervisor) {
    const Death death = supervision(supervisor).deaths.front();
    forget_death(death.child);
    if (death.restart) return restart(death.child);
    consider_auto_shutdown(death.child);
    start_when_due(death.child);
    shelve(death.child);
}

void Turn::restart(NodeId child) {
    Node& c = node(child);
    const NodeId parent = c.parent;
    const spec::Supervisor& own = rules(parent);
    std::deque<Time>& restarts = supervision(parent).restarts;
    while (!restarts.empty() && after(restarts.front(), own.period) <= now_) restarts.pop_front();
    const uint32_t limit = budget_of(state_, parent, now_).limit;
    if (restarts.size() >= limit) return end_supervisor(child, ExitReason::gave_up);
    if (limit != spec::unlimited) restarts.push_back(now_);

    const Duration delay = pause_before_retry(child, c.streak, limit == spec::unlimited);
    c.streak = one_more(c.streak);
    c.crash_loop_restarts = one_more(c.crash_loop_restarts);
    if (c.crash_loop_restarts == crash_loop_length) {
        note(Note::Kind::crash_loop, child,
             fmt::format("{} is in a crash loop: it has ended {} times in a row", c.name,
                         c.crash_loop_restarts));
    }
    std::string whom = c.name;
    if (restarts_groups(own.strategy)) {
        std::vector<std::string> names;
        for (const NodeId member : restart_group(child, StartReason::restart, after(now_, delay)))
            names.push_back(node(member).name);
        whom = list_in_words(names);
    } else {
        owe_start(child, StartReason::restart, false);
        c.not_before = after(now_, delay);
    }
    const std::string budget = limit == spec::unlimited
                                   ? ""
                                   : fmt::format(", restart {} of {} within {}", restarts.size(), limit,
                                                 format_duration(own.period));
    note(Note::Kind::restarting, child,
         fmt::format("{} restarts {}{} ({}{})", node(parent).name, whom, when(delay), name_of(own.strategy),
                     budget));
    start_when_due(child);
}

// Gives the children that will start. Deaths that wait within the group are absorbed, as in OTP.
std::vector<NodeId> Turn::restart_group(NodeId child, StartReason due, Time not_before) {
    const NodeId parent = node(child).parent;
    const std::vector<NodeId>& all = supervision(parent).children;
    const auto place = static_cast<size_t>(place_among_siblings(child) - all.begin());
    std::vector<NodeId> starting;
    for (const NodeId member : affected(rules(parent).strategy, all, place)) {
        Node& m = node(member);
        const bool is_dormant = !m.spec->autostart && m.phase == Phase::down && !m.death_waits;
        const bool comes_back = member == child || m.due != StartReason::none ||
                                (m.spec->restart != spec::Restart::temporary && !is_dormant);
        if (m.phase == Phase::down && !comes_back) continue;
        m.cause = node(child).cause;
        forget_death(member);
        owe_stop(member, due == StartReason::restart ? ExitReason::by_strategy : ExitReason::by_user);
        if (!comes_back || m.held) continue;
        const Time earlier = m.not_before;
        if (member == child && m.due != StartReason::first) {
            owe_start(member, due, true);
        } else if (!m.in_order) {
            owe_start(member, m.due == StartReason::none ? due : m.due, true);
        }
        m.not_before = due == StartReason::restart ? std::max(earlier, not_before) : not_before;
        starting.push_back(member);
    }
    attend(parent);
    return starting;
}

Duration Turn::pause_before_retry(NodeId child, uint32_t streak, bool endless) {
    const Node& c = node(child);
    const Duration delay = spec::backoff_delay(rules(c.parent).backoff, streak);
    const bool would_spin =
        endless && streak > 0 && (c.end.why == ExitReason::not_run || c.end.why == ExitReason::start_failed);
    return would_spin && delay == Duration::zero() ? least_pause_when_not_run : delay;
}

void Turn::consider_auto_shutdown(NodeId child) {
    const NodeId parent = node(child).parent;
    const auto is_at_work = [&](NodeId sibling) {
        const Node& s = node(sibling);
        return s.spec->significant && (s.phase != Phase::down || s.due != StartReason::none || s.death_waits);
    };
    switch (rules(parent).auto_shutdown) {
    case spec::AutoShutdown::never: return;
    case spec::AutoShutdown::all_significant:
        if (std::ranges::any_of(supervision(parent).children, is_at_work)) return;
        [[fallthrough]];
    case spec::AutoShutdown::any_significant: return end_supervisor(child, ExitReason::auto_shutdown);
    }
}

void Turn::end_supervisor(NodeId failed_child, ExitReason why) {
    const Node& c = node(failed_child);
    const NodeId id = c.parent;
    Node& n = node(id);
    const spec::Supervisor& own = rules(id);
    ExitInfo end{.why = why, .detail = root_cause(c)};
    n.cause = c.cause;
    if (why == ExitReason::gave_up) {
        note(Note::Kind::giving_up, id,
             fmt::format(
                 "{0} gives up: restarting {1} would go past its limit of {2} within {3}. If {1} waits for "
                 "a remote service, put it under a supervisor with intensity = \"infinity\"",
                 n.name, c.name, count_of(budget_of(state_, id, now_).limit, "restart"),
                 format_duration(own.period)));
    } else if (why == ExitReason::start_failed) {
        note(Note::Kind::unwinding, id,
             fmt::format(
                 "{} cannot start without {}, and a first start is not tried again unless the child has "
                 "start_retries or optional = true",
                 n.name, c.name));
    } else {
        note(Note::Kind::auto_shutdown, id,
             fmt::format("{} shuts down, as its significant child {} has ended ({})", n.name, c.name,
                         name_of(own.auto_shutdown)));
        if (const ExitInfo& failure = supervision(id).first_failure; failure.why != ExitReason::none) {
            end.code = failure.code;
            end.detail = failure.detail;
        }
        // Its work is done, which is no failed start even if some sidecar is not up yet.
        if (!n.was_ready) fulfil_start(id);
    }
    begin_stopping(id, why);
    n.end = std::move(end);
    if (id == root_node) set_deadline(id, after(now_, n.spec->shutdown.timeout));
    stop_children(id);
}

}  // namespace supd::engine
