#include <arpa/inet.h>

#include <array>
#include <deque>

#include "supd/base/files.hpp"
#include "supd/base/unique_fd.hpp"
#include "supd/probes/endpoint.hpp"
#include "supd/probes/health.hpp"
#include "supd/probes/readiness.hpp"
#include "supd/probes/socket_probe.hpp"
#include "support.hpp"

namespace supd::probes {
namespace {

using Kind = spec::Probe::Kind;

std::string answer_of(const Result<>& outcome) { return outcome ? "ok" : outcome.error().message; }

// Holds a loopback port, which refuses connections until `listen`.
struct Port {
    Port() {
        sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
        socklen_t size = sizeof address;
        REQUIRE(::bind(socket.get(), reinterpret_cast<sockaddr*>(&address), size) == 0);
        ::getsockname(socket.get(), reinterpret_cast<sockaddr*>(&address), &size);
        number = std::to_string(ntohs(address.sin_port));
    }

    void listen() const { REQUIRE(::listen(socket.get(), 64) == 0); }

    UniqueFd socket{::socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0)};
    std::string number;
};

struct ProbeRig : LoopRig {
    std::string ask(const ProbeTarget& target, Duration timeout = 10s,
                    const loop::Callback& meanwhile = {}) const {
        std::string answer;
        const Attempt attempt{*loop, target, timeout,
                              [&](const Result<>& outcome) { answer = answer_of(outcome); }};
        CHECK(answer.empty());
        run_until([&] {
            if (meanwhile) meanwhile();
            return !answer.empty();
        });
        return answer;
    }

    std::string ask_server_that_says(std::string_view response) {
        port.listen();
        UniqueFd client;
        return ask({{Kind::http, "http://127.0.0.1:" + port.number + "/up?x=1"}}, 10s, [&] {
            if (!client) client.reset(::accept4(port.socket.get(), nullptr, nullptr, SOCK_NONBLOCK));
            std::array<char, 1024> buffer{};
            if (::read(client.get(), buffer.data(), buffer.size() - 1) <= 0) return;
            request = buffer.data();
            REQUIRE(write_all(client.get(), response));
            if (!response.ends_with("unfinished")) client.reset();
        });
    }

    // A command probe whose runs the test answers.
    RunCommand pretend_command() {
        struct Run : PendingOperation {
            explicit Run(int& count) : running(++count) {}
            ~Run() override { --running; }
            int& running;
        };
        return
            [this](const spec::Command&, ResultCallback done) -> Result<std::unique_ptr<PendingOperation>> {
                runs.push_back(std::move(done));
                return std::unique_ptr<PendingOperation>{std::make_unique<Run>(running)};
            };
    }

    void answer_next_run(Result<> outcome) {
        run_until([&] { return !runs.empty(); });
        const ResultCallback done = std::move(runs.front());
        runs.pop_front();
        done(std::move(outcome));
    }

    Port port;
    std::string request;
    std::deque<ResultCallback> runs;
    int running = 0;
};

TEST_CASE_FIXTURE(ProbeRig, "a tcp probe succeeds once the port listens") {
    CHECK(ask({{Kind::tcp, "127.0.0.1:" + port.number}}) == "connection refused");
    port.listen();
    CHECK(ask({{Kind::tcp, "127.0.0.1:" + port.number}}) == "ok");
    CHECK(ask({{Kind::tcp, std::string{"127.0.0.1:"} + spec::instance_placeholder}, port.number}) == "ok");
}

TEST_CASE_FIXTURE(ProbeRig, "an address that is not plainly numeric goes through the resolver") {
    port.listen();
    const ProbeTarget target{{Kind::tcp, "127.1:" + port.number}};
    CHECK(needs_lookup(target));
    CHECK(!needs_lookup({{Kind::http, "http://localhost/"}}));
    CHECK(ask(target) == "ok");
}

TEST_CASE_FIXTURE(ProbeRig, "a unix probe takes a socket of any type") {
    const std::string name = fmt::format("/tmp/supd-probe-test-{}", ::getpid());
    const Endpoint endpoint = *unix_endpoint(name);
    CHECK(ask({{Kind::unix_socket, name}}) == "no such socket");
    for (const int type : {SOCK_STREAM, SOCK_SEQPACKET, SOCK_DGRAM}) {
        UniqueFd socket{::socket(AF_UNIX, type, 0)};
        REQUIRE(::bind(socket.get(), endpoint.address(), endpoint.size) == 0);
        ::listen(socket.get(), 1);
        CHECK(ask({{Kind::unix_socket, name}}) == "ok");
        socket.reset();
        CHECK(ask({{Kind::unix_socket, name}}) == "connection refused");
        ::unlink(name.c_str());
    }
}

TEST_CASE_FIXTURE(ProbeRig, "an http probe goes by the status") {
    CHECK(ask_server_that_says("HTTP/1.1 200 OK\r\n\r\n") == "ok");
    CHECK(request.starts_with("GET /up?x=1 HTTP/1.1\r\nHost: 127.0.0.1:" + port.number + "\r\n"));
    CHECK(ask_server_that_says("HTTP/1.0 399\n") == "ok");
    CHECK(ask_server_that_says("HTTP/1.1 200 OK\r\n\r\nunfinished") == "ok");
    CHECK(ask_server_that_says("HTTP/1.1 400 Bad Request\r\n\r\n") == "HTTP 400");
    CHECK(ask_server_that_says("HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 503 Wait\r\n\r\n") == "HTTP 503");
    CHECK(ask_server_that_says("-ERR unknown command\r\n") == "the answer is not HTTP");
    CHECK(ask_server_that_says("HTTP/1.1 20") == "connection closed without an HTTP status");
}

TEST_CASE_FIXTURE(ProbeRig, "a probe that hangs is cancelled at its timeout") {
    port.listen();
    CHECK(ask({{Kind::http, "http://127.0.0.1:" + port.number}}, 20ms) == "no answer within 20ms");
    CHECK(ask({{Kind::command}, "", pretend_command()}, 20ms) == "no answer within 20ms");
    CHECK(running == 0);
}

TEST_CASE_FIXTURE(ProbeRig, "readiness is polled until it holds, and told once") {
    int told = 0;
    const ReadinessPoller poller{*loop, {{Kind::tcp, "127.0.0.1:" + port.number}}, [&] { ++told; }};
    run_until([&] { return poller.last_error() == "connection refused"; });
    CHECK(told == 0);
    port.listen();
    run_until([&] { return told > 0; });
    run_for(20ms);
    CHECK(told == 1);
}

TEST_CASE_FIXTURE(ProbeRig, "a readiness probe that hangs does not keep a later try from succeeding") {
    std::optional<ReadinessPoller> poller;
    poller.emplace(*loop, ProbeTarget{{Kind::command}, "", pretend_command()}, [&] { poller.reset(); });
    run_until([&] { return runs.size() == 2; });
    runs.pop_front();
    answer_next_run({});
    CHECK(!poller);
    CHECK(running == 0);
}

TEST_CASE_FIXTURE(ProbeRig, "health fails only after so many failures in a row") {
    std::string verdict;
    const HealthChecker checker{
        *loop, {{Kind::command}, 1ms, 10s, 2}, "", pretend_command(), [&](const std::string& answer) {
            verdict = answer;
        }};
    answer_next_run(failure("first"));
    answer_next_run({});
    answer_next_run(failure("second"));
    answer_next_run(Error{"supd is out of descriptors", EMFILE});
    CHECK(verdict.empty());
    answer_next_run(failure("third"));
    CHECK(verdict == "third");
    run_for(20ms);
    CHECK(runs.empty());
}

}  // namespace
}  // namespace supd::probes
