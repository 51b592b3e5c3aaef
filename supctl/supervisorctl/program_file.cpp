#include "program_file.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "supd/base/text.hpp"
#include "supd/process/exec_description.hpp"
#include "supd/snapshot/archive.hpp"

namespace supctl::supervisorctl {
namespace {

// The files that `program` may stand for. Empty if that is not known.
std::vector<std::string> candidates_for(const Session& session, const Process& process,
                                        const std::string& program) {
    if (program.starts_with('/')) return {program};
    const Result<Json> reply = session.ask({request::Exec{process.node.name}});
    supd::process::ExecDescription worker;
    if (!reply || !snapshot::load((*reply)["description"].text(), worker)) return {};
    const std::filesystem::path directory =
        std::filesystem::path{worker.default_directory} / worker.directory;
    if (program.find('/') != std::string::npos) return {directory / program};
    std::vector<std::string> paths;
    for (const std::string_view variable : worker.env) {
        if (!variable.starts_with("PATH=")) continue;
        for (const std::string_view each : split(variable.substr(variable.find('=') + 1), ':'))
            paths.push_back(directory / each / program);
    }
    return paths;
}

std::optional<ProgramProblem> problem_with(const std::string& path, const struct stat& file,
                                           std::string_view shown_path) {
    const std::string name = python_quoted(shown_path);
    if (S_ISDIR(file.st_mode))
        return ProgramProblem{Fault::not_executable, fmt::format("command at {} is a directory", name)};
    if ((file.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH)) == 0)
        return ProgramProblem{Fault::not_executable, fmt::format("command at {} is not executable", name)};
    if (::access(path.c_str(), X_OK) < 0)
        return ProgramProblem{Fault::not_executable, "no permission to run command " + name};
    return std::nullopt;
}

ProgramProblem missing_program(std::string_view program) {
    if (program == importer::unusable_program)
        return {Fault::not_executable, "can't parse command: it is empty, or a quote is not closed"};
    return {Fault::no_such_file, "can't find command " + python_quoted(program)};
}

}  // namespace

// The errno alone would not do: a missing directory or interpreter gives ENOENT too.
std::optional<ProgramProblem> missing_program_in(std::string_view reason) {
    constexpr std::string_view opening = "could not be run: cannot run ";
    const size_t end = reason.find(fmt::format(": {}", std::strerror(ENOENT)));
    if (!reason.starts_with(opening) || end == std::string_view::npos ||
        reason.find("; it exists") != std::string_view::npos)
        return std::nullopt;
    return missing_program(reason.substr(opening.size(), end - opening.size()));
}

std::optional<ProgramProblem> ProgramFinder::check(const Process& process, const Settings& settings) {
    const std::string program = settings["command.0"];
    const bool may_be_made_first = settings.has("before_start");
    if (program.empty() || program.find("${") != std::string::npos || may_be_made_first ||
        !session_.local_pid())
        return std::nullopt;
    const bool has_path_from_file = settings.has("env_file") || settings.has("env.PATH.file");
    std::vector<std::string>& paths = candidates_[{program, settings["directory"], settings["env.PATH"],
                                                   has_path_from_file ? process.node.name : ""}];
    if (paths.empty()) paths = candidates_for(session_, process, program);
    if (paths.empty()) return std::nullopt;
    std::optional<ProgramProblem> first;
    for (const std::string& path : paths) {
        struct stat file {};
        if (::stat(path.c_str(), &file) < 0) continue;
        auto problem = problem_with(path, file, program.find('/') == std::string::npos ? path : program);
        if (!problem) return std::nullopt;
        if (!first) first = std::move(problem);
    }
    return first.value_or(missing_program(program));
}

}  // namespace supctl::supervisorctl
