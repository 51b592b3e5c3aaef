// Takes the paths of files on a socket, and has a process of its own count the words of each.

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <fstream>
#include <supd/client.hpp>

namespace {

using namespace std::chrono_literals;
using supd::client::Json;

class Jobs {
public:
    // supd has stopped the jobs of the last server, so those without a result start again.
    Jobs() {
        if (std::ifstream saved{state_ / "jobs.json"}) saved >> jobs_;
        for (size_t number = 0; number < jobs_.size(); ++number) start(number);
    }

    std::string answer(const std::string& line) {
        if (!line.empty()) {
            jobs_.push_back({{"path", line}, {"tries", 0}});
            start(jobs_.size() - 1);
            return "job " + std::to_string(jobs_.size() - 1) + "\n";
        }
        std::string list;
        for (const auto& [number, job] : jobs_.items())
            list += number + " " + job.value("path", "") + ": " + job.value("result", "running") + "\n";
        return list;
    }

    void job_ended(const Json& message) {
        const std::string name = message["name"];  // job@NUMBER-TRY
        Json& job = jobs_.at(std::stoul(name.substr(name.find('@') + 1)));
        if (!job.contains("result")) {
            std::string result = "lost: " + message.value("reason", "");
            if (message.value("exit_code", -1) == 0) std::getline(std::ifstream{state_ / name}, result);
            job["result"] = result;
            save();
        }
        std::filesystem::remove(state_ / name);
    }

private:
    // The rename makes sure that a crash never leaves half a file.
    void save() const {
        std::ofstream file{state_ / "jobs.new"};
        file.exceptions(std::ios::badbit | std::ios::failbit);
        file << jobs_.dump(-1, ' ', false, Json::error_handler_t::replace) << std::flush;
        std::filesystem::rename(state_ / "jobs.new", state_ / "jobs.json");
    }

    void start(size_t number) {
        Json& job = jobs_[number];
        while (!job.contains("result")) {
            job["tries"] = job.value("tries", 0) + 1;
            save();
            const std::string instance = std::to_string(number) + "-" + job["tries"].dump();
            const Json spawn{
                {"pool", "jobs"},
                {"id", instance},
                {"args", {job["path"]}},
                {"env", {"RESULT_FILE=" + state_.string() + "/job@" + instance}},
                // So its end is a message, and it never outlives this process.
                {"owner", std::getenv("SUPD_NAME")},
            };
            try {
                client_.call("spawn", spawn);
                return;
            } catch (const supd::client::Error& error) {
                // supd has crashed, and may have started the job. To count twice does no harm.
                if (error.code == "cut_off") continue;
                job["result"] = std::string{"refused: "} + error.what();
                save();
            }
        }
    }

    supd::client::Client client_;
    std::filesystem::path state_ = std::getenv("SUPD_STATE_DIR");
    Json jobs_ = Json::array();
};

void serve(Jobs& jobs, int connection) {
    const timeval patience{5, 0};
    for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO})
        setsockopt(connection, SOL_SOCKET, option, &patience, sizeof patience);
    std::string line;
    for (char letter = 0; line.size() < 4096 && read(connection, &letter, 1) == 1 && letter != '\n';)
        line += letter;
    const std::string answer = jobs.answer(line);
    send(connection, answer.data(), answer.size(), MSG_NOSIGNAL);
    close(connection);
}

}  // namespace

int main() {
    constexpr int listener = 3;
    supd::client::Messages messages;
    Jobs jobs;
    supd::client::notify("READY=1");
    while (true) {
        std::array<pollfd, 2> watched{{{listener, POLLIN, 0}, {messages.fileno(), POLLIN, 0}}};
        poll(watched.data(), watched.size(), -1);
        for (const Json& message : messages.receive(0s)) jobs.job_ended(message);
        if (watched[0].revents == 0) continue;
        if (const int connection = accept(listener, nullptr, nullptr); connection >= 0)
            serve(jobs, connection);
    }
}
