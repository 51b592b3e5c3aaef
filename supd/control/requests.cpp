// The server's requests, from the line that opens one to its reply.

#include <algorithm>

#include "access.hpp"
#include "connection.hpp"
#include "supd/base/json_writer.hpp"
#include "supd/base/memory.hpp"
#include "supd/base/text.hpp"

namespace supd::control {
namespace {

using protocol::ErrorCode;

struct Refusal {
    ErrorCode code;
    std::string message;
};

bool is_endless_stream(const request::Any& body) {
    if (const auto* logs = std::get_if<request::Logs>(&body)) return logs->follow;
    return std::holds_alternative<request::Events>(body) || std::holds_alternative<request::Attach>(body);
}

std::optional<Refusal> check_access(const Connection& client, const request::Any& body,
                                    const SavedListener& listener) {
    if (!client.is_reader || protocol::only_reads(body)) return std::nullopt;
    const bool may_operate = access_of(client.fd(), listener) == Access::operate;
    if (may_operate && protocol::only_operates(body)) return std::nullopt;
    return Refusal{
        ErrorCode::denied,
        fmt::format("{} is not allowed to use {}; that takes root{}",
                    may_operate ? "this user" : "a member of read_group", protocol::command_of(body),
                    ::geteuid() == 0 ? "" : fmt::format(", or supd's own user (uid {})", ::geteuid()))};
}

std::optional<Refusal> check_request(const Connection& client, const Result<protocol::Request>& request,
                                     const OpenRequest& open, const SavedListener& listener) {
    if (!request) {
        const bool other_version = request.error().code == EPROTONOSUPPORT;
        return Refusal{other_version ? ErrorCode::unsupported_version : ErrorCode::bad_request,
                       request.error().message};
    }
    if (auto denied = check_access(client, request->body, listener)) return denied;
    if (!open.request_id) return std::nullopt;
    if (client.find(open.request_id) != nullptr || client.answers.has_history(open.request_id)) {
        return Refusal{ErrorCode::bad_request,
                       fmt::format("the request_id {} is that of a request which is still open on this "
                                   "connection; give each one an id of its own",
                                   printable(open.request_id.json))};
    }
    // A `cancel` is what makes room.
    if (std::holds_alternative<request::Cancel>(request->body)) return std::nullopt;
    if (const Result<> room = client.check_room(open); !room)
        return Refusal{ErrorCode::too_many_requests, room.error().message};
    return std::nullopt;
}

}  // namespace

void Server::handle(Connection& client, std::string_view line) {
    if (trim(line).empty()) return;
    auto request = catch_out_of_memory("read the request", [&] { return protocol::parse_request(line); });
    const bool is_out_of_memory = !request && request.error().code == ENOMEM;
    OpenRequest open{.request_id = request            ? request->id
                                   : is_out_of_memory ? request::Id{}
                                                      : protocol::read_request_id(line),
                     .bytes = line.size(),
                     .is_stream = request && is_endless_stream(request->body)};
    const ClientId id = open.id = open.request_id ? ++last_id_ : client.id;
    if (open.request_id) client.has_used_ids = true;
    if (const auto refusal = check_request(client, request, open, listener_.state()))
        return client.answers.queue_reply(open, protocol::failure_line(refusal->code, refusal->message));
    client.open(std::move(open));
    connections_by_request_[id] = &client;
    handlers_.request(id, std::move(*request));
}

Connection* Server::connection_of(ClientId id) const {
    const auto found = connections_by_request_.find(id);
    return found == connections_by_request_.end() ? nullptr : found->second;
}

bool Server::is_reader(ClientId id) const {
    const Connection* client = connection_of(id);
    return client != nullptr && client->is_reader;
}

void Server::finish(ClientId id, std::string line) {
    Connection* client = connection_of(id);
    if (client == nullptr) return;
    connections_by_request_.erase(id);
    const OpenRequest request = client->close(id);
    if (client->answers.unsent_replies() > most_unread_reply_bytes) {
        client->has_too_many_unread_replies = true;
    } else {
        client->answers.queue_reply(request, std::move(line));
        client->answers.send();
    }
    schedule(*client);
}

void Server::reply(ClientId id, std::string_view json) { finish(id, protocol::reply_line(json)); }

void Server::fail(ClientId id, ErrorCode code, std::string_view message) {
    finish(id, protocol::failure_line(code, message));
}

void Server::cancel(ClientId id, const request::Id& target) {
    Connection* client = connection_of(id);
    if (client == nullptr) return;
    client->answers.end_history(target);
    const OpenRequest* found = client->find(target);
    const bool is_open = found != nullptr && found->id != id;
    if (is_open) {
        const ClientId cancelled = found->id;
        fail(cancelled, ErrorCode::cancelled, "the client has cancelled this request");
        if (handlers_.gone) handlers_.gone(cancelled);
    }
    reply(id, JsonWriter{}.begin_object().field("cancelled", is_open).end_object().text());
}

void Server::progress(ClientId id, std::string_view message) {
    if (Connection* client = connection_of(id)) {
        client->answers.queue_progress(client->requests().at(id), message);
        schedule(*client);
    }
}

void Server::item(ClientId id, std::string_view json) {
    if (Connection* client = connection_of(id)) {
        client->answers.queue_item(client->requests().at(id), json);
        schedule(*client);
    }
}

bool Server::has_room(ClientId id) {
    Connection* client = connection_of(id);
    if (client == nullptr || client->answers.has_room()) return true;
    client->is_room_awaited = true;
    return false;
}

void Server::missed(ClientId id, uint64_t count) {
    if (Connection* client = connection_of(id)) {
        client->answers.queue_missed(client->requests().at(id), count);
        schedule(*client);
    }
}

void Server::past_items(ClientId id, std::unique_ptr<PastItems> items) {
    Connection* client = connection_of(id);
    if (client == nullptr || items->left() == 0) return;
    limit_past_items();
    client->answers.queue_past_items(client->requests().at(id), std::move(items));
    schedule(*client);
}

void Server::limit_past_items() {
    std::vector<Connection*> holders;
    for (const auto& [id, client] : clients_) {
        if (client->answers.histories() > 0 && !client->is_reader) holders.push_back(client.get());
    }
    std::ranges::sort(holders, std::greater{}, &Connection::last_active);
    size_t bytes = 0;
    for (Connection* holder : holders) {
        bytes += holder->answers.history_memory();
        if (bytes <= bounds::past_items_bytes) continue;
        holder->answers.end_histories();
        schedule(*holder);
    }
}

}  // namespace supd::control
