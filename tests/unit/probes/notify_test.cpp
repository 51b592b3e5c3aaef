#include "supd/probes/notify.hpp"

#include <poll.h>

#include "supd/base/files.hpp"
#include "supd/probes/endpoint.hpp"
#include "supd/probes/ready_pipe.hpp"
#include "support.hpp"

namespace supd::probes {
namespace {

struct NotifyRig : LoopRig {
    NotifyRig() {
        const auto accepts = [this](uid_t uid, pid_t pid) { return uid == ::getuid() && pid == sender; };
        const auto deliver = [this](const NotifyMessage& message, std::vector<UniqueFd>& descriptors) {
            messages.push_back(message);
            stored = std::move(descriptors);
            if (message.stopping) socket.reset();
        };
        socket = std::move(*NotifySocket::create(*loop, accepts, deliver));
    }

    void send(std::string_view text) const {
        const UniqueFd sender{::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
        REQUIRE(send_notification(sender.get(), socket->address(), text));
    }

    // Sends the write end of a new pipe along, and returns its read end.
    UniqueFd send_with_pipe(std::string text) const {
        int ends[2];
        REQUIRE(::pipe(ends) == 0);
        const UniqueFd write_end{ends[1]};
        Endpoint endpoint = *unix_endpoint(socket->address());
        iovec part{text.data(), text.size()};
        alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))]{};
        const msghdr header{endpoint.address(), endpoint.size, &part, 1, control, sizeof control};
        cmsghdr* rights = CMSG_FIRSTHDR(&header);
        *rights = {CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
        std::memcpy(CMSG_DATA(rights), &ends[1], sizeof(int));
        REQUIRE(::sendmsg(UniqueFd{::socket(AF_UNIX, SOCK_DGRAM, 0)}.get(), &header, 0) > 0);
        return UniqueFd{ends[0]};
    }

    pid_t sender = ::getpid();
    std::vector<NotifyMessage> messages;
    std::vector<UniqueFd> stored;
    std::unique_ptr<NotifySocket> socket;
};

bool has_hung_up(const UniqueFd& read_end) {
    pollfd request{.fd = read_end.get()};
    return ::poll(&request, 1, 0) == 1;
}

TEST_CASE("a notify message is read as sd_notify(3) gives it") {
    using Message = NotifyMessage;
    const std::pair<std::string, Message> cases[] = {
        {"READY=1\nSTATUS=up=yes\nMAINPID=7\n", {.ready = true, .status = "up=yes", .main_pid = 7}},
        {"MAINPID=-1\nRELOADING=1", {}},
        {std::string{"READY=1"} + '\0', {.ready = true}},
        {"STOPPING=1\nSTATUS=", {.stopping = true, .status = ""}},
        {"WATCHDOG=1\nWATCHDOG_USEC=5000", {.watchdog = true, .watchdog_interval = 5ms}},
        {"WATCHDOG=trigger\nWATCHDOG_USEC=0", {.watchdog_trigger = true, .watchdog_interval = forever}},
        {"EXTEND_TIMEOUT_USEC=18446744073709551615", {.extend_timeout = forever}},
        {"FDSTORE=1\nFDNAME=db\nFDPOLL=0", {.fd_store = true, .fd_name = "db", .fd_poll = false}},
        {"FDSTORE=1\nFDNAME=a:b", {.fd_store = true}},
        {"FDSTOREREMOVE=1\nFDNAME=db", {.fd_store_remove = true, .fd_name = "db"}},
        {"BARRIER=1\n", {.barrier = true}},
        {"BARRIER=1\nREADY=1", {}},
        {"READY=10\nNOTREADY=1\nFDSTOREREMOVE=1\nEXTEND_TIMEOUT_USEC=-1", {}},
        {"READY=1\n" + std::string(notify_message_bytes, 'x'), {}},
    };
    for (const auto& each : cases)
        CHECK_MESSAGE((parse_notify_message(each.first) == each.second), each.first);
}

TEST_CASE_FIXTURE(NotifyRig, "a notification arrives only from an accepted sender") {
    send("READY=1");
    run_until([&] { return messages.size() == 1; });
    sender = 0;
    const UniqueFd refused = send_with_pipe("FDSTORE=1");
    socket->drain();
    CHECK(messages.size() == 1);
    CHECK(has_hung_up(refused));
}

TEST_CASE_FIXTURE(NotifyRig, "a barrier is answered after what came before it") {
    send("READY=1");
    const UniqueFd barrier = send_with_pipe("BARRIER=1");
    CHECK(!has_hung_up(barrier));
    run_until([&] { return has_hung_up(barrier); });
    REQUIRE(messages.size() == 1);
    CHECK(messages[0].ready);
}

TEST_CASE_FIXTURE(NotifyRig, "descriptors are handed over only with FDSTORE") {
    const UniqueFd stray = send_with_pipe("READY=1");
    const UniqueFd kept = send_with_pipe("FDSTORE=1");
    socket->drain();
    CHECK(has_hung_up(stray));
    CHECK(!has_hung_up(kept));
    CHECK(stored.size() == 1);
}

TEST_CASE_FIXTURE(NotifyRig, "a delivery may destroy the socket") {
    send("STOPPING=1");
    send("READY=1");
    run_until([&] { return !socket; });
    CHECK(messages.size() == 1);
}

TEST_CASE("a NOTIFY_SOCKET of another form is refused") {
    CHECK(send_notification(-1, "relative", "READY=1").error().message ==
          R"(NOTIFY_SOCKET is "relative"; it must start with "/" or "@")");
}

TEST_CASE_FIXTURE(LoopRig, "a ready pipe tells of the first newline, and not of its end") {
    int told = 0;
    const auto pipe = std::move(*ReadyPipe::create(*loop, [&] { ++told; }));
    UniqueFd write_end = pipe->take_write_end();
    REQUIRE(write_all(write_end.get(), "nearly"));
    pipe->drain();
    CHECK(told == 0);
    REQUIRE(write_all(write_end.get(), "\n"));
    run_until([&] { return told == 1; });
    REQUIRE(write_all(write_end.get(), "again\n"));
    write_end.reset();
    pipe->drain();
    CHECK(told == 1);
}

}  // namespace
}  // namespace supd::probes
