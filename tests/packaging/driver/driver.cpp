// Calls the C++ client for a test. It reads [FUNCTION, ARGUMENT...] on each line, and prints what that
// returns or throws. driver.py does the same with the Python client.

#include <iostream>
#include <supd/client.hpp>

namespace {

using namespace supd::client;

Timeout timeout_of(const Json& seconds) {
    if (seconds.is_null()) return {};
    return std::chrono::milliseconds{static_cast<int64_t>(seconds.get<double>() * 1000)};
}

Json use_client(Client& client, Json& words) {
    if (words[0] == "call") return client.call(words[1], words[2], timeout_of(words[3]));
    if (words[0] == "send") return client.send(words[1], words[2]);
    if (words[0] == "receive") return client.receive(timeout_of(words[1]));
    if (words[0] == "cancel") {
        client.cancel(words[1].get<uint64_t>());
        return nullptr;
    }
    if (words[0] == "stream") {
        Json items = Json::array();
        client.stream(words[1], words[2], [&](const Json& item) {
            items.push_back(item);
            return items.size() != words[3];
        });
        return items;
    }
    pollfd watched{client.fileno(), POLLIN, 0};
    return poll(&watched, 1, static_cast<int>(words[1].get<double>() * 1000)) > 0;
}

}  // namespace

int main() {
    std::optional<Client> client;
    for (std::string line; std::getline(std::cin, line);) {
        Json words = Json::parse(line);
        Json answer{{"value", nullptr}};
        try {
            if (words[0] == "connect") {
                client.emplace(words[1].get<std::string>());
            } else if (words[0] == "socket_of") {
                answer["value"] = socket_of(words[1].get<std::string>());
            } else if (words[0] == "notify") {
                answer["value"] = notify(words[1]);
            } else if (words[0] == "messages") {
                static Messages messages;
                answer["value"] = messages.receive(timeout_of(words[1]));
            } else if (client) {
                answer["value"] = use_client(*client, words);
            }
        } catch (const Error& error) {
            answer = {{"code", error.code}, {"message", error.what()}};
        }
        std::cout << answer << '\n' << std::flush;
    }
}
