#include "request_handler.hpp"

#include <malloc.h>

#include "child_settings.hpp"
#include "supd/base/bounds.hpp"
#include "supd/base/memory.hpp"
#include "supd/base/signals.hpp"
#include "supd/config/config.hpp"
#include "supd/daemon/forked_parse.hpp"
#include "supd/protocol/socket_paths.hpp"
#include "supd/report/plan.hpp"
#include "supd/report/progress.hpp"
#include "supd/report/status.hpp"
#include "supd/report/why.hpp"

namespace supd::daemon {
namespace {

using protocol::ErrorCode;

// Each name may cost a walk of the whole tree, and one request has room to say "root" 100,000 times.
void remove_repeats(request::Names& names) {
    std::set<std::string> seen;
    std::erase_if(names, [&](const std::string& name) { return !seen.insert(name).second; });
}

// A supervisor stands for all the workers below it that have a process.
Result<std::set<engine::Run>> runs_at_or_below(const engine::State& state,
                                               const std::vector<engine::NodeId>& targets) {
    std::set<engine::Run> runs;
    for (const engine::NodeId target : targets) {
        bool found = false;
        engine::walk(state, target, [&](engine::NodeId id) {
            if (state.nodes[id].pid == 0 || awaits_successor(state, run_of(state, id))) return;
            runs.insert(run_of(state, id));
            found = true;
        });
        const engine::Node& node = state.nodes[target];
        if (awaits_successor(state, run_of(state, target)))
            return failure("{} is between two main processes, so it was not signalled; try again", node.name);
        if (!found) return failure("{} {}, and has no process to signal", node.name, status_in_words(node));
    }
    return runs;
}

// `result` is a JSON object.
std::string with_notices(const std::string& result, const std::vector<std::string>& notices) {
    if (notices.empty()) return result;
    std::string json = JsonWriter{}.begin_object().field("notices", notices).end_object().take();
    if (result != "{}") json.replace(json.size() - 1, 1, "," + result.substr(1));
    return json;
}

}  // namespace

RequestHandler::RequestHandler(Dependencies uses)
    : uses_(std::move(uses)),
      progress_timer_(uses_.loop, [this] { send_progress(); }),
      trim_timer_(uses_.loop, [] { ::malloc_trim(0); }) {}

Result<std::unique_ptr<RequestHandler>> RequestHandler::create(Dependencies uses,
                                                               control::Listener listener) {
    std::unique_ptr<RequestHandler> handler{new RequestHandler{std::move(uses)}};
    const Result<> serving = handler->use_server(
        control::Server::create(handler->uses_.loop, std::move(listener), handler->handlers()));
    if (!serving) return serving.error();
    return handler;
}

Result<std::unique_ptr<RequestHandler>> RequestHandler::restore(Dependencies uses, SavedRequests saved) {
    std::unique_ptr<RequestHandler> handler{new RequestHandler{std::move(uses)}};
    const Result<> serving = handler->use_server(
        control::Server::adopt(handler->uses_.loop, std::move(saved.server), handler->handlers()));
    if (!serving) return serving.error();
    handler->subscriptions().restore(std::move(saved.subscribers));
    handler->attachments().restore(std::move(saved.attached));
    handler->followed_spawns().restore(std::move(saved.followed));
    handler->unanswered_ = std::move(saved.unanswered);
    if (!handler->unanswered_.empty()) handler->progress_timer_.start(progress_interval);
    return handler;
}

control::Handlers RequestHandler::handlers() {
    const auto on_request = [this](control::ClientId client, protocol::Request request) {
        const Caller caller{client, request.wait, request.progress};
        const auto dispatch = [&](auto& body) {
            if constexpr (requires { body.names; }) remove_repeats(body.names);
            if constexpr (requires { body.owner; }) {
                if (!may_be_from_present_run(caller, body.owner)) return;
            }
            handle(caller, body);
        };
        std::visit(dispatch, request.body);
    };
    return {.request = on_request,
            .gone =
                [this](control::ClientId client) {
                    subscriptions_->remove(client);
                    attachments_->remove(client);
                    followed_spawns_->remove(client);
                },
            .has_room = [this] { followed_spawns_->send_more(); }};
}

Result<> RequestHandler::use_server(Result<std::unique_ptr<control::Server>> server) {
    if (!server) return server.error();
    server_ = std::move(*server);
    server_->begin_epoch(uses_.state.last_serial);
    subscriptions_.emplace(uses_.state, uses_.logs, *server_);
    attachments_.emplace(uses_.state, uses_.logs, uses_.workers, *server_);
    followed_spawns_.emplace(FollowedSpawns::Dependencies{uses_.loop, uses_.post, uses_.state, uses_.history,
                                                          uses_.logs, uses_.workers, *server_});
    socket_access_.emplace(SocketAccess::Dependencies{uses_.loop, uses_.logs, uses_.journal, uses_.state,
                                                      uses_.settings, uses_.tree.daemon, *server_});
    return {};
}

// An empty name is root. After a failure the caller has had its answer.
std::optional<engine::NodeId> RequestHandler::look_up(Caller caller, const std::string& name) {
    const Result<engine::NodeId> id = name.empty() ? engine::root_node : engine::look_up(uses_.state, name);
    if (id) return *id;
    server_->fail(caller.client, ErrorCode::no_such_name, id.error().message);
    return std::nullopt;
}

std::optional<std::vector<engine::NodeId>> RequestHandler::look_up(Caller caller,
                                                                   const request::Names& names) {
    std::vector<engine::NodeId> ids;
    for (const std::string& name : names) {
        const Result<engine::NodeId> id = engine::look_up(uses_.state, name);
        if (!id) {
            server_->fail(caller.client, ErrorCode::no_such_name, id.error().message);
            return std::nullopt;
        }
        ids.push_back(*id);
    }
    if (ids.empty()) ids.push_back(engine::root_node);
    return ids;
}

// Nothing of a run is left when the next begins, so a client that was part of an earlier one has hung up.
// The server's epochs are the serial numbers of runs. After false the caller has had its answer.
bool RequestHandler::may_be_from_present_run(Caller caller, const std::string& owner) {
    const engine::NodeId id = engine::find(uses_.state, owner);
    if (id == engine::no_node ||
        !server_->is_left_over_from_before(caller.client, uses_.state.nodes[id].serial)) {
        return true;
    }
    const std::string message = fmt::format(
        "a spawn for the owner {0} is dropped: its sender has gone, and had connected before this run of {0}",
        owner);
    uses_.logs.log(message);
    server_->fail(caller.client, ErrorCode::failed, message);
    return false;
}

// Each parse has a process, which lasts a minute on a hung file system. After false the caller has had its
// answer.
bool RequestHandler::has_room_to_parse(Caller caller) {
    if (parses_.size() < bounds::clients) return true;
    server_->fail(caller.client, ErrorCode::too_many_requests,
                  fmt::format("supd is still reading files for {} requests of add and exec; try again later",
                              parses_.size()));
    return false;
}

void RequestHandler::answer(Caller caller, const std::function<Result<std::string>()>& make_result) {
    const Result<> sent = catch_out_of_memory("answer", [&]() -> Result<> {
        const Result<std::string> result = make_result();
        if (!result) return result.error();
        server_->reply(caller.client, *result);
        // malloc would keep the pages of a large reply for good. The wait lets a run of requests share them.
        if (result->size() > 64 * bounds::kib) trim_timer_.start(100ms);
        return {};
    });
    if (!sent) server_->fail(caller.client, ErrorCode::failed, sent.error().message);
}

void RequestHandler::handle(Caller caller, const request::Ping&) {
    const std::string& file = uses_.settings.file;
    JsonWriter json;
    json.begin_object().field("pid", uses_.settings.keeper_pid).field("release", SUPD_VERSION);
    json.field("file", file.empty() ? std::nullopt : std::optional{file});
    json.field("daemon_pid", ::getpid())
        .field("recoveries", uses_.recoveries)
        .field("sequence", uses_.history.last_order)
        .field("socket", uses_.settings.socket)
        .field("log_format", uses_.settings.log_format.value_or(uses_.tree.daemon.log_format));
    const std::optional<spec::Output>& log_file = uses_.tree.daemon.log_file;
    json.field("log_file", log_file ? std::optional{log_file->path} : std::nullopt).end_object();
    server_->reply(caller.client, json.text());
}

void RequestHandler::handle(Caller caller, const request::Status& request) {
    const auto process_status_of = [&](engine::NodeId id) {
        const engine::Node& node = uses_.state.nodes[id];
        const bool has_socket = node.spec->is_supervisor_process() && node.pid != 0;
        std::string socket = has_socket ? protocol::child_socket(uses_.settings.keeper_pid, node.name) : "";
        if (has_socket && server_->is_reader(caller.client)) socket_access_->pass_on(socket);
        return report::ProcessStatus{uses_.workers.status_text(run_of(uses_.state, id)), std::move(socket)};
    };
    if (const auto id = look_up(caller, request.name)) {
        answer(caller, [&] {
            return report::status_json(uses_.state, *id, loop::now(), process_status_of, request.brief);
        });
    }
}

void RequestHandler::handle(Caller caller, const request::Health& request) {
    if (const auto ids = look_up(caller, request.names))
        answer(caller, [&] { return report::health_json(uses_.state, *ids); });
}

void RequestHandler::handle(Caller caller, const request::Why& request) {
    if (const auto id = look_up(caller, request.name)) {
        answer(caller, [&] { return report::why_json(uses_.state, uses_.history, *id, loop::now()); });
    }
}

void RequestHandler::handle(Caller caller, const request::Show& request) {
    const Result<NamedChild> child = find_named_child(uses_.state, request.name);
    if (!child) return server_->fail(caller.client, ErrorCode::no_such_name, child.error().message);
    const Variables variables = server_->is_reader(caller.client) ? Variables::hidden : Variables::shown;
    answer(caller, [&] { return show_json(uses_.state, *child, variables); });
}

void RequestHandler::handle(Caller caller, const request::Exec& request) {
    const Result<NamedChild> child = find_named_child(uses_.state, request.name);
    if (!child) return server_->fail(caller.client, ErrorCode::no_such_name, child.error().message);
    if (!has_room_to_parse(caller)) return;
    const auto described = [this, caller](const Result<std::string>& result) {
        answer(caller, [&] { return result; });
        parses_.erase(caller.client);
        uses_.parse_finished();
    };
    parses_.try_emplace(
        caller.client, uses_.loop, "read the worker's user and variables",
        [&] { return exec_json(uses_.state, *child, uses_.launcher); }, described);
}

void RequestHandler::handle(Caller caller, const request::Attach& request) {
    if (const auto id = look_up(caller, request.name)) attachments_->attach(caller.client, *id, request);
}

void RequestHandler::handle(Caller caller, const request::TerminalInput& request) {
    if (const auto id = look_up(caller, request.name)) attachments_->type(caller.client, *id, request);
}

void RequestHandler::handle(Caller caller, const request::Plan& request) {
    if (!look_up(caller, request.name)) return;
    answer(caller, [&] { return report::plan_json(uses_.state, loop::now(), request.action, request.name); });
}

void RequestHandler::handle(Caller caller, const request::Signal& request) {
    const auto ids = look_up(caller, request.names);
    if (!ids) return;
    answer(caller, [&]() -> Result<std::string> {
        const Result<int> signal = parse_signal(request.signal);
        if (!signal) return signal.error();
        const auto runs = runs_at_or_below(uses_.state, *ids);
        if (!runs) return runs.error();
        for (const engine::Run run : *runs) {
            if (const Result<> sent = uses_.workers.signal(run, *signal); !sent) return sent.error();
        }
        return std::string{"{}"};
    });
}

void RequestHandler::handle(Caller caller, const request::Wait& request) {
    if (const auto id = look_up(caller, request.name))
        subscriptions_->waits().wait(caller.client, *id, request.state);
}

void RequestHandler::handle(Caller caller, const request::Monitor& request) {
    const report::Event* end =
        request.from_sequence != 0 ? uses_.history.first_end(request.name, request.from_sequence) : nullptr;
    if (end != nullptr) return server_->reply(caller.client, down_json(*end));
    if (const auto id = look_up(caller, request.name)) subscriptions_->waits().monitor(caller.client, *id);
}

void RequestHandler::handle(Caller caller, const request::Logs& request) {
    request::Names names = request.names;
    if (!request.name.empty()) names.push_back(request.name);
    const auto ids = look_up(caller, names);
    if (!ids) return;
    const Result<> sent = catch_out_of_memory("answer", [&] {
        subscriptions_->logs(caller.client, *ids, request, uses_.history);
        return Result<>{};
    });
    if (!sent) server_->fail(caller.client, ErrorCode::failed, sent.error().message);
}

void RequestHandler::handle(Caller caller, const request::Events& request) {
    subscriptions_->events(caller.client, request, uses_.history);
}

void RequestHandler::handle(Caller caller, const request::Cancel& request) {
    server_->cancel(caller.client, request.target);
}

void RequestHandler::handle(Caller caller, const request::Spawn& request) {
    if (request.follow && !caller.waits_for_effect) {
        return server_->fail(caller.client, ErrorCode::bad_request,
                             R"("follow" waits for the instance's end; leave out "wait": false)");
    }
    const engine::RequestId id = expect_reply(caller);
    if (request.follow) followed_spawns_->add(id, caller.client);
    uses_.post(engine::Command{id, request});
}

void RequestHandler::handle(Caller caller, const request::Add& request) {
    if (!has_room_to_parse(caller)) return;
    const auto parse = [&] {
        return config::parse_worker(request.name, request.keys, request.folder, *uses_.tree.defaults,
                                    uses_.tree.default_keys, uses_.settings.dev);
    };
    const auto parsed = [this, caller, supervisor = request.supervisor](const Result<std::string>& answer) {
        Result<spec::ChildPtr> child = decode<spec::ChildPtr>(answer);
        parses_.erase(caller.client);
        uses_.parse_finished();
        if (!child) return server_->fail(caller.client, ErrorCode::bad_request, child.error().message);
        handle(caller, engine::AddChild{supervisor, std::move(*child)});
    };
    parses_.try_emplace(caller.client, uses_.loop, "read the worker's keys", encoding(parse), parsed);
}

void RequestHandler::handle(Caller caller, const request::Reload& request) {
    reload(caller, {.dry_run = request.dry_run});
}

void RequestHandler::handle(Caller caller, const request::RollingReload& request) {
    reload(caller, {.dry_run = request.dry_run, .rolling = true});
}

void RequestHandler::handle(Caller caller, const request::ReloadChildren& request) {
    reload(caller, {.dry_run = request.dry_run, .selection = spec::Selection{request.names}});
}

void RequestHandler::handle(Caller caller, const request::Drop& request) {
    if (look_up(caller, request.names)) reload(caller, {.selection = spec::Selection{request.names, true}});
}

void RequestHandler::handle(Caller caller, const request::RestartTree&) {
    reload(caller, {.restarts = true});
}

void RequestHandler::reload(Caller caller, Reloader::Request request) {
    request.on_read = [this, caller, dry_run = request.dry_run,
                       restarts = request.restarts](const Result<std::string>& result) {
        if (dry_run || !result) {
            answer(caller, [&] { return result; });
            return engine::no_request;
        }
        const engine::RequestId id = expect_reply(caller);
        if (!restarts) unanswered_.at(id).result = *result;
        return id;
    };
    uses_.reloader.request(std::move(request));
}

void RequestHandler::handle(Caller caller, const request::Upgrade&) {
    if (!caller.waits_for_effect) server_->reply(caller.client);
    uses_.upgrade(caller.waits_for_effect ? caller.client : 0, caller.wants_progress);
}

// The engine may put a shutdown off until COMMAND has exited, but it never refuses one.
void RequestHandler::handle(Caller caller, const request::Shutdown& request) {
    clients_at_shutdown_ = server_->client_pids();
    if (!caller.waits_for_effect) server_->reply(caller.client);
    uses_.post(engine::Command{caller.waits_for_effect ? expect_reply(caller) : engine::no_request, request});
}

void RequestHandler::handle(Caller caller, const request::InheritGroup& request) {
    const Result<> inherited = socket_access_->inherit(request);
    inherited ? server_->reply(caller.client)
              : server_->fail(caller.client, ErrorCode::failed, inherited.error().message);
}

void RequestHandler::handle(Caller caller, engine::CommandBody command) {
    uses_.post(engine::Command{expect_reply(caller), std::move(command)});
}

engine::RequestId RequestHandler::expect_reply(Caller caller) {
    const engine::RequestId id = uses_.state.last_request + 1;
    unanswered_[id] = {caller};
    if (caller.wants_progress && !progress_timer_.is_running()) progress_timer_.start(progress_interval);
    return id;
}

void RequestHandler::perform(const engine::Accepted& accepted) {
    const auto found = unanswered_.find(accepted.request);
    if (found == unanswered_.end()) return;
    if (followed_spawns_->begin(accepted)) {
        unanswered_.erase(found);
        return;
    }
    if (!accepted.name.empty())
        found->second.result = JsonWriter{}.begin_object().field("name", accepted.name).end_object().take();
    if (!found->second.caller.waits_for_effect) perform(engine::Reply{accepted.request});
}

void RequestHandler::perform(const engine::Reply& reply) {
    const auto entry = unanswered_.extract(reply.request);
    if (!entry) return;
    followed_spawns_->forget(reply.request);
    const control::ClientId client = entry.mapped().caller.client;
    using Outcome = engine::Reply::Outcome;
    if (reply.outcome == Outcome::done)
        return server_->reply(client, with_notices(entry.mapped().result, reply.notices));
    std::string message = reply.message;
    for (const std::string& notice : reply.notices) message += "\n" + notice;
    server_->fail(client, reply.outcome == Outcome::failed ? ErrorCode::failed : ErrorCode::no_such_name,
                  message);
}

void RequestHandler::send_progress() {
    for (const auto& [id, each] : unanswered_) {
        if (!each.caller.wants_progress) continue;
        server_->progress(each.caller.client,
                          "waiting for " + report::waiting_for(uses_.state, id, loop::now()));
        if (!progress_timer_.is_running()) progress_timer_.start(progress_interval);
    }
}

std::vector<pid_t> RequestHandler::recent_client_pids() const {
    std::vector<pid_t> pids = server_->client_pids();
    pids.insert(pids.end(), clients_at_shutdown_.begin(), clients_at_shutdown_.end());
    return pids;
}

void RequestHandler::close() {
    const Error ended = failure("supd ended before this was done");
    uses_.reloader.fail_all(ended);
    for (const auto& [client, parse] : std::exchange(parses_, {}))
        server_->fail(client, ErrorCode::failed, ended.message);
    for (const auto& [id, each] : unanswered_)
        server_->fail(each.caller.client, ErrorCode::failed, ended.message);
    subscriptions_->end_all();
    attachments_->end_all();
    followed_spawns_->end_all();
    server_->flush();
}

}  // namespace supd::daemon
