#include "desk.hpp"

#include "supd/base/memory.hpp"
#include "supd/base/signals.hpp"
#include "supd/base/text.hpp"
#include "supd/config/config.hpp"
#include "supd/report/plan.hpp"
#include "supd/report/why.hpp"

namespace supd::daemon {
namespace {

using protocol::ErrorCode;
SUPD_ENUM(Verb, ping, status, start, stop, restart, signal, spawn, scale, add, remove, link, unlink, monitor,
          wait, health, logs, events, why, plan, reload, upgrade, shutdown);

Verb verb_of(const FlatRequest& request) { return parse_enum<Verb>(request.command).value_or(Verb::ping); }

std::vector<std::string> names_in(const FlatRequest& request) {
    for (const std::string* name : {&request.supervisor, &request.pool, &request.name}) {
        if (!name->empty()) return {*name};
    }
    if (verb_of(request) == Verb::link || verb_of(request) == Verb::unlink) return request.names;
    // Each name may cost a walk of the whole tree, and one request has room to say "root" 100,000 times.
    std::set<std::string_view> seen;
    std::vector<std::string> names;
    for (const std::string& name : request.names) {
        if (seen.insert(name).second) names.push_back(name);
    }
    return names;
}

}  // namespace

FlatRequest::FlatRequest(const protocol::Request& request)
    : command(protocol::command_of(request.body)), wait(request.wait), progress(request.progress) {
    const auto copy = [this]([[maybe_unused]] const auto& body) {
        if constexpr (requires { body.name; }) name = body.name;
        if constexpr (requires { body.signal; }) signal = body.signal;
        if constexpr (requires { body.pool; }) pool = body.pool;
        if constexpr (requires { body.id; }) id = body.id;
        if constexpr (requires { body.supervisor; }) supervisor = body.supervisor;
        if constexpr (requires { body.keys; }) keys = body.keys;
        if constexpr (requires { body.folder; }) directory = body.folder;
        if constexpr (requires { body.state; }) state = name_of(body.state);
        if constexpr (requires { body.action; }) action = name_of(body.action);
        if constexpr (requires { body.names; }) names = body.names;
        if constexpr (requires { body.args; }) args = body.args;
        if constexpr (requires { body.force; }) force = body.force;
        if constexpr (requires { body.cascade; }) cascade = body.cascade;
        if constexpr (requires { body.rolling; }) rolling = body.rolling;
        if constexpr (requires { body.follow; }) follow = body.follow;
        if constexpr (requires { body.dry_run; }) dry_run = body.dry_run;
        if constexpr (requires { body.count; }) count = body.count;
        if constexpr (requires { body.lines; }) lines = body.lines;
        if constexpr (requires { body.recent; }) recent = body.recent;
    };
    std::visit(copy, request.body);
}

engine::RequestId new_request_id() {
    static engine::RequestId last = 0;
    return ++last;
}

Desk::Desk(Host& host, Workers& workers, const report::History& history, Matters matters)
    : host_(host),
      workers_(workers),
      history_(history),
      matters_(std::move(matters)),
      progress_timer_(host.loop, [this] { tell_progress(); }) {}

control::Handlers Desk::handlers() {
    return {.request = [this](control::ClientId client,
                              const protocol::Request& request) { handle(client, FlatRequest{request}); },
            .gone = [this](control::ClientId client) { audience_->forget(client); }};
}

Result<> Desk::take(Result<std::unique_ptr<control::Server>> server) {
    if (!server) return server.error();
    server_ = std::move(*server);
    audience_.emplace(host_, *server_);
    return {};
}

Result<> Desk::open(control::Listener listener) {
    return take(control::Server::create(host_.loop, std::move(listener), handlers()));
}

Result<> Desk::adopt(control::SavedServer saved, Watchers watchers) {
    Result<> taken = take(control::Server::adopt(host_.loop, std::move(saved), handlers()));
    if (taken) audience_->restore(std::move(watchers));
    return taken;
}

void Desk::handle(control::ClientId client, const FlatRequest& request) {
    using Order = engine::Command::Verb;
    switch (verb_of(request)) {
    case Verb::start: return command(client, request, Order::start);
    case Verb::stop: return command(client, request, Order::stop);
    case Verb::restart: return command(client, request, Order::restart);
    case Verb::spawn: return command(client, request, Order::spawn);
    case Verb::scale: return command(client, request, Order::scale);
    case Verb::add: return command(client, request, Order::add);
    case Verb::remove: return command(client, request, Order::remove);
    case Verb::link: return command(client, request, Order::link);
    case Verb::unlink: return command(client, request, Order::unlink);
    case Verb::reload: return reload(client, request);
    case Verb::shutdown:
        if (!request.wait) server_->reply(client);
        return matters_.shutdown(request.wait ? await(client, request) : new_request_id(), request.force);
    case Verb::upgrade:
        if (!request.wait) server_->reply(client);
        return matters_.upgrade(request.wait ? client : 0, request.progress);
    default: break;
    }
    const Result<> taken = if_memory_allows("answer", [&] {
        inquire(client, request);
        return Result<>{};
    });
    if (!taken) answer(client, taken.error());
}

void Desk::answer(control::ClientId client, const Result<std::string>& result) {
    if (result) return server_->reply(client, *result);
    server_->fail(client, ErrorCode::failed, result.error().message);
}

// Root, if the request names nothing.
std::optional<std::vector<engine::NodeId>> Desk::look_up(control::ClientId client,
                                                         const FlatRequest& request) {
    std::vector<engine::NodeId> ids;
    for (const std::string& name : names_in(request)) {
        const Result<engine::NodeId> id = engine::look_up(host_.state, name);
        if (!id) {
            server_->fail(client, ErrorCode::no_such_name, id.error().message);
            return std::nullopt;
        }
        ids.push_back(*id);
    }
    if (ids.empty()) ids.push_back(engine::root_node);
    return ids;
}

// The requests that leave the engine as it is.
void Desk::inquire(control::ClientId client, const FlatRequest& request) {
    const auto ids = look_up(client, request);
    if (!ids) return;
    const engine::NodeId id = ids->front();
    const engine::State& state = host_.state;
    const report::ProcessStatusOf process_status_of = [this](engine::NodeId each) {
        return workers_.live(each);
    };
    const std::string& file = host_.setting.file;
    switch (verb_of(request)) {
    case Verb::status: return answer(client, report::status_json(state, id, loop::now(), process_status_of));
    case Verb::health: return answer(client, report::health_json(state, *ids, process_status_of));
    case Verb::why: return answer(client, report::why_json(state, history_, id, loop::now()));
    case Verb::plan:
        return answer(client, report::plan_json(state, loop::now(), request.action, request.name));
    case Verb::signal: return answer(client, signal(*ids, request.signal));
    case Verb::wait: return audience_->wait(client, id, request.state);
    case Verb::monitor: return audience_->monitor(client, id);
    case Verb::logs: return audience_->logs(client, id, request.lines, request.follow);
    case Verb::events: return audience_->events(client, history_.last(request.recent));
    default:
        return answer(client, fmt::format(R"({{"pid":{},"release":"{}","file":{}}})", ::getpid(),
                                          SUPD_VERSION, file.empty() ? "null" : json_quote(file)));
    }
}

// A supervisor stands for all the workers below it that have a process.
Result<std::string> Desk::signal(const std::vector<engine::NodeId>& targets, const std::string& signal_name) {
    const Result<int> number = parse_signal(signal_name);
    if (!number) return number.error();
    std::set<engine::NodeId> workers;
    for (const engine::NodeId target : targets) {
        bool found = false;
        engine::walk(host_.state, target, [&](engine::NodeId id) {
            if (host_.state.nodes[id].pid == 0) return;
            workers.insert(id);
            found = true;
        });
        const engine::Node& node = host_.state.nodes[target];
        if (!found)
            return failure("{} is {}, and has no process to signal", node.name, name_of(status_of(node)));
    }
    for (const engine::NodeId id : workers) {
        if (const Result<> sent = workers_.signal(id, *number); !sent) return sent.error();
    }
    return std::string{"{}"};
}

engine::RequestId Desk::await(control::ClientId client, const FlatRequest& request) {
    const engine::RequestId id = new_request_id();
    awaited_[id] = {client, request.wait, request.progress};
    if (request.progress && !progress_timer_.is_running()) progress_timer_.start(progress_interval);
    return id;
}

void Desk::command(control::ClientId client, const FlatRequest& request, engine::Command::Verb verb) {
    engine::Command command{.verb = verb,
                            .names = names_in(request),
                            .force = request.force,
                            .cascade = request.cascade,
                            .rolling = request.rolling,
                            .id = request.id,
                            .args = request.args,
                            .count = request.count};
    if (verb_of(request) == Verb::add) {
        auto child = if_memory_allows("read the worker's keys", [&] {
            return config::parse_worker(request.name, request.keys, request.directory, *host_.tree.defaults);
        });
        if (!child) return server_->fail(client, ErrorCode::bad_request, child.error().message);
        command.child = std::move(*child);
    }
    command.request = await(client, request);
    host_.post(command);
}

void Desk::reload(control::ClientId client, const FlatRequest& request) {
    const engine::RequestId id = await(client, request);
    const Result<std::string> result = matters_.reload(id, request.dry_run);
    if (result && !request.dry_run) {
        awaited_.at(id).result = *result;
        return;
    }
    awaited_.erase(id);
    answer(client, result);
}

void Desk::accepted(const engine::Accepted& accepted) {
    const auto found = awaited_.find(accepted.request);
    if (found == awaited_.end()) return;
    if (!accepted.name.empty())
        found->second.result = fmt::format(R"({{"name":{}}})", json_quote(accepted.name));
    if (!found->second.waits_for_effect) replied({accepted.request});
}

void Desk::replied(const engine::Reply& reply) {
    const auto entry = awaited_.extract(reply.request);
    if (!entry) return;
    const Awaited& awaited = entry.mapped();
    using Outcome = engine::Reply::Outcome;
    if (reply.outcome == Outcome::done) return server_->reply(awaited.client, awaited.result);
    server_->fail(awaited.client,
                  reply.outcome == Outcome::failed ? ErrorCode::failed : ErrorCode::no_such_name,
                  reply.message);
}

void Desk::tell_progress() {
    for (const auto& [id, awaited] : awaited_) {
        if (!awaited.wants_progress) continue;
        // Only a shutdown is ever kept back from the engine.
        const bool is_kept_back = !host_.state.pending.contains(id) && !host_.setting.command.empty();
        server_->progress(awaited.client,
                          is_kept_back ? "waiting for COMMAND to end"
                                       : "waiting for " + engine::waiting_for(host_.state, id, loop::now()));
        if (!progress_timer_.is_running()) progress_timer_.start(progress_interval);
    }
}

void Desk::close() {
    for (const auto& [id, awaited] : awaited_) {
        server_->fail(awaited.client, ErrorCode::failed, "supd ended before this was done");
    }
    audience_->dismiss();
    server_->flush();
}

}  // namespace supd::daemon
