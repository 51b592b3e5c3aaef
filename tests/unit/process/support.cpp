#include "support.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <array>
#include <filesystem>
#include <thread>

#include "supd/base/files.hpp"

namespace supd::process {

Pipe::Pipe() {
    std::array<int, 2> ends{};
    REQUIRE(::pipe2(ends.data(), O_CLOEXEC) == 0);
    reader.reset(ends[0]);
    writer.reset(ends[1]);
}

std::string Pipe::read_line() const {
    std::string line;
    for (char c = 0; ::read(reader.get(), &c, 1) == 1 && c != '\n';) line += c;
    return line;
}

TemporaryDirectory::TemporaryDirectory() : path("/tmp/supd-test-XXXXXX") {
    REQUIRE(::mkdtemp(path.data()) != nullptr);
    ::chmod(path.c_str(), 0755);
}

TemporaryDirectory::~TemporaryDirectory() { std::filesystem::remove_all(path); }

std::string TemporaryDirectory::write(const std::string& name, std::string_view text, mode_t mode) const {
    std::string file = path + '/' + name;
    const UniqueFd fd{::open(file.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, mode)};
    REQUIRE(write_all(fd.get(), text));
    return file;
}

Launch shell(const std::string& script) { return {.argv = {"sh", "-c", script}}; }

Result<pid_t> spawn(Spawner& spawner, Launch launch) {
    const Result<Child> child = spawner.start(std::move(launch));
    if (!child) return child.error();
    while (!child->outcome()) std::this_thread::yield();
    if (const Result<> outcome = *child->outcome(); !outcome) {
        ::waitpid(child->pid(), nullptr, 0);
        return outcome.error();
    }
    return child->pid();
}

std::string output_of(Spawner& spawner, Launch launch) {
    Pipe output;
    launch.descriptors.push_back({STDOUT_FILENO, output.writer.get()});
    const Result<pid_t> pid = spawn(spawner, launch);
    if (!pid) return pid.error().message;
    output.writer.reset();
    std::string text;
    for (char c = 0; ::read(output.reader.get(), &c, 1) == 1;) text += c;
    ::waitpid(*pid, nullptr, 0);
    return text;
}

bool is_running(pid_t pid) {
    const Result<std::string> stat = read_file(fmt::format("/proc/{}/stat", pid), 4096);
    return stat ? !mentions(*stat, ") Z ") : ::kill(pid, 0) == 0;
}

doctest::skip skip_unless(bool can_run) { return doctest::skip(!can_run && ::getenv("CI") == nullptr); }

bool passes_after(const char* filter, const std::function<bool()>& prepare) {
    const UniqueFd self{::open("/proc/self/exe", O_RDONLY | O_CLOEXEC)};
    const pid_t pid = ::fork();
    if (pid == 0) {
        const std::array<const char*, 4> argv{"test_process", "--minimal", filter, nullptr};
        if (prepare()) ::fexecve(self.get(), const_cast<char* const*>(argv.data()), environ);
        std::perror(filter);
        ::_exit(1);
    }
    int status = -1;
    return ::waitpid(pid, &status, 0) == pid && status == 0;
}

}  // namespace supd::process
