#include <fcntl.h>
#include <grp.h>
#include <link.h>
#include <pwd.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "supd/base/text.hpp"
#include "supd/base/unique_fd.hpp"
#include "supd/base/words.hpp"
#include "supd/config/command.hpp"
#include "warnings.hpp"

namespace supd::config {
namespace {

constexpr std::string_view shells = " ash bash dash ksh sh zsh ";
constexpr std::string_view other_interpreters = " node perl php python python3 ruby ";

// The type and permissions, or 0 if there is no such file.
mode_t mode_of(const std::string& path) {
    struct stat status {};
    return ::stat(path.c_str(), &status) == 0 ? status.st_mode : 0;
}

bool is_executable(mode_t mode) { return S_ISREG(mode) && (mode & (S_IXUSR | S_IXGRP | S_IXOTH)) != 0; }

// Empty if the file cannot be read.
std::string head_of(const std::string& path) {
    const UniqueFd file{S_ISREG(mode_of(path)) ? ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)
                                               : -1};
    if (!file) return {};
    std::string head(4096, '\0');
    head.resize(static_cast<size_t>(std::max<ssize_t>(::read(file.get(), head.data(), head.size()), 0)));
    return head;
}

std::string_view first_line(std::string_view text) { return text.substr(0, text.find('\n')); }

template <typename Header>
Header header_at(std::string_view head, size_t offset) {
    Header header{};
    if (offset < head.size() && head.size() - offset >= sizeof header)
        std::memcpy(&header, head.data() + offset, sizeof header);
    return header;
}

// The dynamic loader that an ELF program names, or nothing.
std::string loader_of(std::string_view head) {
    const auto file = header_at<ElfW(Ehdr)>(head, 0);
    for (size_t index = 0; file.e_phentsize == sizeof(ElfW(Phdr)) && index < file.e_phnum; ++index) {
        const auto segment = header_at<ElfW(Phdr)>(head, file.e_phoff + index * file.e_phentsize);
        if (segment.p_type != PT_INTERP || segment.p_offset >= head.size()) continue;
        const size_t end = head.find('\0', segment.p_offset);
        if (end != std::string_view::npos)
            return std::string{head.substr(segment.p_offset, end - segment.p_offset)};
    }
    return {};
}

Error crlf_error(const std::string& script) {
    return failure("the script {} has CRLF line endings, so it cannot run; save it with LF", script);
}

Result<> check_account(const std::string& account) {
    const size_t colon = account.find(':');
    const std::string user = account.substr(0, colon);
    if (!user.empty() && !parse_number<uid_t>(user) && !::getpwnam(user.c_str()))
        return failure(R"(the user "{}" does not exist here; create it, or use a number)", user);
    const std::string group = colon == std::string::npos ? "" : account.substr(colon + 1);
    if (!group.empty() && !parse_number<gid_t>(group) && !::getgrnam(group.c_str()))
        return failure(R"(the group "{}" does not exist here; create it, or use a number)", group);
    return {};
}

// Looks for programs as a worker would.
class Programs {
public:
    Programs(std::string directory, std::optional<std::string> search_path)
        : directory_(std::move(directory)), search_path_(std::move(search_path)) {}

    Result<> check(const spec::Command& command, std::string_view instance) const {
        const std::string program = spec::for_instance(program_of(command), instance);
        if (spec::has_env_reference(program)) return {};  // the trial start fills it in
        const Result<std::string> path = find(program);
        if (!path) return path.error();
        if (Result<> sound = check_contents(*path); !sound) return sound;
        if (command.through_shell || command.argv.size() < 2 || spec::has_env_reference(command.argv[1]))
            return {};
        return check_script(command.argv[0].substr(command.argv[0].rfind('/') + 1),
                            spec::for_instance(command.argv[1], instance));
    }

private:
    // The path is empty if it cannot be known.
    Result<std::string> find(const std::string& program) const {
        if (program.find('/') != std::string::npos) {
            std::string path = path_from(directory_, program);
            const mode_t mode = mode_of(path);
            if (mode == 0 && errno == EACCES) return errno_error("cannot reach the program {}", path);
            if (mode == 0)
                return failure("the program {} does not exist; install it, or correct the path", path);
            if (!is_executable(mode))
                return failure("{} is not an executable file; chmod +x it, or correct the path", path);
            return path;
        }
        if (!search_path_) return std::string{};
        for (const std::string_view directory : split(*search_path_, ':')) {
            std::string path = path_from(path_from(directory_, directory), program);
            if (is_executable(mode_of(path))) return path;
        }
        return failure(R"(the program "{}" is not found on PATH ({}); {})", program, *search_path_,
                       program.find(' ') == std::string::npos
                           ? "install it, or give its path"
                           : "in an array, each word is a string of its own");
    }

    Result<> check_contents(const std::string& path) const {
        const std::string head = head_of(path);
        if (head.starts_with(ELFMAG)) {
            const std::string loader = loader_of(head);
            if (loader.empty() || mode_of(loader) != 0) return {};
            return failure(
                "{} needs the dynamic loader {}, which does not exist; use a build for this system", path,
                loader);
        }
        const std::string_view line = first_line(head);
        if (line.ends_with('\r') && head.find('\0') == std::string::npos) return crlf_error(path);
        if (line.starts_with("\xEF\xBB\xBF#!"))
            return failure("a byte order mark hides the #! line of {}; save it without one", path);
        if (!line.starts_with("#!")) return {};
        const std::string_view words = trim(line.substr(2));
        const std::string interpreter{words.substr(0, words.find_first_of(" \t"))};
        const std::string argument{trim(words.substr(interpreter.size()))};
        const bool searches =
            interpreter.ends_with("/env") && !argument.empty() && !argument.starts_with('-');
        if (searches && argument.find(' ') != std::string::npos)
            return failure("the #! line of {} gives env several words as one; write env -S", path);
        Result<std::string> found = interpreter.empty() ? path : find(path_from(".", interpreter));
        if (found && searches) found = find(argument);
        if (found) return {};
        return failure("{} needs the interpreter on its #! line, and {}", path, found.error().message);
    }

    // As in `sh run.sh` or `python3 app.py`.
    Result<> check_script(const std::string& interpreter, const std::string& argument) const {
        const bool is_shell = is_listed(interpreter, shells);
        const std::string extension = argument.substr(std::min(argument.rfind('.'), argument.size()));
        if ((!is_shell && !is_listed(interpreter, other_interpreters)) || argument.starts_with('-'))
            return {};
        const std::string path = path_from(directory_, argument);
        if (is_shell && first_line(head_of(path)).ends_with('\r')) return crlf_error(path);
        if (mode_of(path) != 0 || !is_listed(extension, " .cjs .js .mjs .php .pl .py .rb .sh ")) return {};
        return failure("the script {} does not exist; correct the path, or set directory", path);
    }

    std::string directory_;
    std::optional<std::string> search_path_;
};

}  // namespace

std::vector<Problem> missing_on_this_machine(const spec::Child& worker, std::string_view instance,
                                             const std::optional<std::string>& search_path) {
    const spec::ExecContext& exec = worker.worker->exec_context;
    std::vector<Problem> problems;
    const auto report = [&](std::string_view key, const Result<>& outcome) {
        if (!outcome) problems.push_back({key, outcome.error().message});
    };
    report("user", check_account(spec::for_instance(exec.user, instance)));
    report("listen_owner", check_account(spec::for_instance(exec.listen_owner, instance)));
    report("output", check_account(spec::for_instance(exec.output.owner, instance)));
    if (exec.error_output)
        report("stderr", check_account(spec::for_instance(exec.error_output->owner, instance)));
    const std::string directory = spec::for_instance(exec.directory, instance);
    if (!directory.empty() && !S_ISDIR(mode_of(directory)) &&
        !spec::is_in_directories(exec, exec.directory)) {
        report(
            "directory",
            failure("the directory {} does not exist; create it before {} starts, or list it in directories",
                    directory, worker.name));
        return problems;
    }
    const Programs programs{directory, search_path};
    for (const auto& [key, command] : spec::commands_of(worker))
        report(key, programs.check(*command, instance));
    return problems;
}

std::vector<Problem> missing_on_this_machine(const spec::Daemon& daemon, const std::string& search_path) {
    std::vector<Problem> problems;
    if (const Result<> group = check_account(":" + daemon.read_group); !group)
        problems.push_back({"read_group", group.error().message});
    if (const Result<> owner = check_account(daemon.socket_owner); !owner)
        problems.push_back({"socket_owner", owner.error().message});
    if (S_ISDIR(mode_of(daemon.history_file))) {
        problems.push_back(
            {"history_file",
             fmt::format("the history_file {} is a directory; name a file in it", daemon.history_file)});
    }
    if (daemon.on_failure.argv.empty()) return problems;
    if (const Result<> program = Programs{"", search_path}.check(daemon.on_failure, ""); !program)
        problems.push_back({"on_failure", program.error().message});
    return problems;
}

bool may_command_supd(const std::string& user) {
    const std::string name = user.substr(0, user.find(':'));
    if (name.empty()) return true;
    std::optional<uid_t> uid = parse_number<uid_t>(name);
    if (const passwd* entry = uid ? nullptr : ::getpwnam(name.c_str())) uid = entry->pw_uid;
    return uid == uid_t{0} || uid == ::geteuid();
}

}  // namespace supd::config
