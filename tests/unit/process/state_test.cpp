#include <arpa/inet.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <thread>

#include "supd/process/fd_store.hpp"
#include "supd/process/listen_sockets.hpp"
#include "supd/process/scratch_directories.hpp"
#include "support.hpp"

namespace supd::process {
namespace {

using Kind = spec::Listen::Kind;

spec::ExecContext listening_on(Kind kind, const std::string& address) {
    return {.listen = {{kind, address}}};
}

sockaddr_in free_port() {
    sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    const UniqueFd fd{::socket(AF_INET, SOCK_STREAM, 0)};
    REQUIRE(::bind(fd.get(), reinterpret_cast<sockaddr*>(&address), size) == 0);
    ::getsockname(fd.get(), reinterpret_cast<sockaddr*>(&address), &size);
    return address;
}

bool accepts(const sockaddr_in& address) {
    const UniqueFd fd{::socket(AF_INET, SOCK_STREAM, 0)};
    return ::connect(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
}

// 0 if there is no such file.
mode_t mode_of(const std::string& path) {
    struct stat status {};
    return ::lstat(path.c_str(), &status) == 0 ? status.st_mode : 0;
}

void ignore_change(const ResourceChange&) {}

struct Queues {
    // `start` is given the callback for the result.
    template <typename Start>
    Result<> wait_for(const Start& start) {
        Result<> result = failure("not done");
        start([&](Result<> outcome) { result = std::move(outcome); });
        settle();
        return result;
    }
    void settle() { REQUIRE(queues.wait_until(loop::now() + 20s)); }

    std::unique_ptr<loop::Loop> loop = std::move(*loop::Loop::create());
    loop::BlockingQueues queues{*loop};
};

struct Sockets : Queues {
    Result<> open_path(const spec::ExecContext& context) {
        const std::string key = ListenSockets::key_of(context.listen.at(0), "");
        return wait_for([&](auto done) { sockets.open_path(key, context, "", done); });
    }
    ListenSockets sockets{queues, ignore_change};
};

struct Store : Queues {
    FdStore store{*loop, ignore_change};
};

struct Scratch : Queues {
    explicit Scratch(const std::string& state_dir)
        : directories(queues, {DaemonId::for_socket("test"), state_dir}, ignore_change,
                      [this](const std::string&, const std::string& path) { kept = path; }) {}

    Result<std::string> acquire(const std::string& worker, const std::optional<Identity>& owner = {}) {
        const Result<> result = wait_for([&](auto done) { directories.acquire(worker, owner, done); });
        return result ? directories.path_of(worker) : result.error();
    }
    ScratchDirectories directories;
    std::string kept;
};

}  // namespace

TEST_CASE_FIXTURE(Sockets, "a TCP socket is bound once, shared, and listens until it is given up") {
    const sockaddr_in address = free_port();
    const std::string port = std::to_string(ntohs(address.sin_port));
    const spec::ExecContext web = listening_on(Kind::tcp, "127.0.0.1:" + port);
    const int fd = sockets.acquire(web, "", "web")->at(0).fd;
    CHECK(accepts(address));
    CHECK(sockets.acquire(listening_on(Kind::tcp, "localhost:" + port), "2", "web@2")->at(0).fd == fd);
    CHECK(error_of(Sockets{}.sockets.acquire(web, "", "web")) ==
          "cannot listen on tcp:127.0.0.1:" + port + ": Address already in use");

    ::shutdown(fd, SHUT_RDWR);
    CHECK(sockets.acquire(web, "", "web"));
    CHECK(accepts(address));
    sockets.close_all_except({});
    CHECK(!accepts(address));
}

TEST_CASE_FIXTURE(Sockets, "a unix socket has its mode, is made again if unlinked, and goes with supd") {
    const TemporaryDirectory directory;
    const std::string path = directory.path + "/web.sock";
    spec::ExecContext web = listening_on(Kind::unix_socket, path);
    web.listen_mode = 0660;
    CHECK(open_path(web));
    CHECK(mode_of(path) == (S_IFSOCK | 0660));
    CHECK(mentions(error_of(Sockets{}.open_path(web)), "another program listens there"));
    ::unlink(path.c_str());
    CHECK(open_path(web));
    CHECK(mode_of(path) == (S_IFSOCK | 0660));
    sockets.close_all_except({});
    settle();
    CHECK(mode_of(path) == 0);
}

TEST_CASE_FIXTURE(Sockets, "a unix socket replaces a dead one, but never another file") {
    const TemporaryDirectory directory;
    const auto refusal = [&](const std::string& path) {
        return error_of(open_path(listening_on(Kind::unix_socket, path)));
    };
    const std::string dead = directory.path + "/dead";
    REQUIRE(::mknod(dead.c_str(), S_IFSOCK | 0600, 0) == 0);
    CHECK(refusal(dead) == "no error");
    const std::string file = directory.write("file", "");
    CHECK(mentions(refusal(file), "something that is not a socket is there"));
    CHECK(S_ISREG(mode_of(file)));
    CHECK(mentions(refusal(directory.path + '/' + std::string(200, 'x')), "107 bytes at most"));
}

TEST_CASE_FIXTURE(Store, "the store keeps each descriptor once, by name, up to its capacity") {
    const Pipe pipe;
    const auto copy = [](const UniqueFd& fd) { return UniqueFd{::fcntl(fd.get(), F_DUPFD_CLOEXEC, 0)}; };
    CHECK(store.add("app", "in", copy(pipe.reader), 1));
    CHECK(store.add("app", "again", copy(pipe.reader), 1));
    CHECK(mentions(error_of(store.add("app", "out", copy(pipe.writer), 1)), "fd_store allows 1"));
    CHECK(store.add("app", "a:b", copy(pipe.writer), 2));
    CHECK(store.of("other").empty());
    CHECK(store.of("app").at(0).name == "in");
    store.remove("app", "in");
    REQUIRE(store.of("app").size() == 1);
    CHECK(store.of("app")[0].name == "stored");
    store.drop("app");
    CHECK(store.save().empty());
}

TEST_CASE_FIXTURE(
    Store, "a stored descriptor that has hung up makes room, unless it has more to give or is not polled") {
    std::array<Pipe, 4> pipes;
    CHECK(store.add("app", "dead", std::move(pipes[0].reader), 3));
    CHECK(store.add("app", "unread", std::move(pipes[1].reader), 3));
    CHECK(store.add("app", "unpolled", std::move(pipes[2].reader), 3, false));
    CHECK(::write(pipes[1].writer.get(), "x", 1) == 1);
    for (size_t index = 0; index < 3; ++index) pipes.at(index).writer.reset();
    CHECK(store.add("app", "new", std::move(pipes[3].reader), 3));
    std::vector<std::string> names;
    for (const NamedDescriptor& each : store.of("app")) names.push_back(each.name);
    CHECK(names == std::vector<std::string>{"unread", "unpolled", "new"});
}

TEST_CASE("a state directory outlives a worker, but neither an escalation nor supd") {
    const TemporaryDirectory state;
    const TemporaryDirectory outside;
    const std::string precious = outside.write("precious", "");
    Scratch scratch{state.path + "/made/on/demand"};
    const std::string directory = *scratch.acquire("app");
    CHECK(mode_of(directory) == (S_IFDIR | 0700));
    REQUIRE(::symlink(outside.path.c_str(), (directory + "/link").c_str()) == 0);
    CHECK(mode_of(*scratch.acquire("app") + "/link") != 0);

    scratch.directories.dispose("app", Disposal::set_aside);
    CHECK(mode_of(*scratch.acquire("app") + "/link") == 0);
    CHECK(mode_of(scratch.kept + "/link") != 0);
    CHECK(scratch.acquire(".."));
    scratch.directories.dispose("..", Disposal::drop);
    scratch.settle();
    CHECK(mode_of(directory) != 0);
    scratch.directories.remove_all();
    scratch.settle();
    CHECK(mode_of(directory) == 0);
    CHECK(mode_of(precious) != 0);
}

TEST_CASE("a state directory that its user could not reach is refused") {
    const TemporaryDirectory state;
    ::chmod(state.path.c_str(), 0700);
    CHECK(mentions(error_of(Scratch{state.path}.acquire("app", Identity{54321, 54321})),
                   "uid 54321 could not reach its state directory through " + state.path));
}

TEST_CASE("state directories and sockets get their modes whatever the umask") {
    const TemporaryDirectory state;
    spec::ExecContext web = listening_on(Kind::unix_socket, state.path + "/web.sock");
    web.listen_mode = 0666;
    const mode_t old_umask = ::umask(077);
    CHECK(Scratch{state.path + "/new"}.acquire("app"));
    CHECK(Sockets{}.open_path(web));
    CHECK(::umask(old_umask) == 077);
    CHECK(mode_of(state.path + "/new") == (S_IFDIR | 0711));
    CHECK(mode_of(state.path + "/web.sock") == (S_IFSOCK | 0666));
}

TEST_CASE("what an earlier supd with the same pid has left is not passed on") {
    const TemporaryDirectory state;
    const std::string left = *Scratch{state.path}.acquire("app") + "/left";
    REQUIRE(::mkdir(left.c_str(), 0700) == 0);
    CHECK(*Scratch{state.path}.acquire("app") + "/left" == left);
    CHECK(mode_of(left) == 0);
}

TEST_CASE("several threads can look up accounts at once") {
    std::atomic<int> wrong_answers;
    const auto look_up = [&](const char* name) {
        for (int count = 0; count < 300; ++count) {
            const Result<Account> account = find_account(name);
            if (!account || account->name != name) ++wrong_answers;
        }
    };
    std::thread other{look_up, "root"};
    look_up("nobody");
    other.join();
    CHECK(wrong_answers == 0);
}

}  // namespace supd::process
