// What the C++ client reads: the replies on its connection, and a worker's messages.

#include "supd/client.hpp"

#include <set>

#include "promises.hpp"
#include "supd/base/files.hpp"
#include "supd/base/unique_fd.hpp"
#include "takers.hpp"

namespace supd::fuzz {
namespace {

// The input must fit in a pipe, as nothing reads while it is written.
constexpr size_t most_client_bytes = 4096;

// A client with three requests in flight, whose server has sent `lines` and has ended.
client::Client answered_client(std::string_view lines) {
    const sockaddr_un address{AF_UNIX, "socket"};
    ::unlink(address.sun_path);
    const UniqueFd server{::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)};
    promise(::bind(server.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 &&
                ::listen(server.get(), 1) == 0,
            "a socket can be made in the scratch directory");
    client::Client client{address.sun_path};
    for (const char* command : {"events", "logs", "restart"}) client.send(command);
    const UniqueFd connection{::accept(server.get(), nullptr, nullptr)};
    promise(write_all(connection.get(), lines), "the server can answer");
    return client;
}

// Returns whether all of its requests have succeeded.
bool check_receive(std::string_view lines) {
    client::Client client = answered_client(lines);
    std::set<client::Json> in_flight{1, 2, 3};
    bool has_failed = false;
    for (std::vector<client::Json> received; !(received = client.receive()).empty();) {
        for (const client::Json& line : received) {
            promise(in_flight.contains(line.at("request_id")), "each line is of a request in flight");
            if (!line.contains("ok")) continue;
            in_flight.erase(line["request_id"]);
            has_failed |= !line["ok"].get<bool>();
        }
    }
    promise(in_flight.empty(), "every request ends with a line that has `ok`");
    return !has_failed;
}

// Any other exception than the client's own is a broken promise.
void check_call(std::string_view lines) try {
    answered_client(lines).call("status");
} catch (const client::Error&) {
    return;
}

void check_messages(std::string_view lines) try {
    std::array<int, 2> ends{};
    promise(::pipe2(ends.data(), O_CLOEXEC) == 0, "there is a pipe");
    const UniqueFd reading{ends[0]};
    promise(write_all(UniqueFd{ends[1]}.get(), lines), "the messages can be written");
    ::setenv("SUPD_EVENTS_FD", std::to_string(reading.get()).c_str(), 1);
    const std::vector<client::Json> messages = client::Messages{}.receive();
    promise(std::ssize(messages) == std::ranges::count(lines, '\n'), "each line is a message");
} catch (const client::Error&) {
    return;
}

}  // namespace

// It counts as accepted if the requests 1, 2 and 3 succeed. Request 4 is that of `call`.
bool take_client(std::string_view input) {
    input = input.substr(0, most_client_bytes);
    check_messages(input);
    check_call(input);
    return check_receive(input);
}

}  // namespace supd::fuzz
