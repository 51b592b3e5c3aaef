#pragma once

#include "supd/process/scratch_directories.hpp"

namespace supd::process {

// The file-system work of ScratchDirectories. Every call may block, so each request gets a copy to change.
//
// A root holds the workers' directories, those set aside, and trash: what has been renamed to be deleted.
class ScratchRoots {
public:
    ScratchRoots(ScratchLocation location, std::vector<std::string> known_roots)
        : roots(std::move(known_roots)), location_(std::move(location)) {}

    Result<std::string> acquire(const std::string& worker, const std::optional<Identity>& owner);
    std::optional<std::string> set_aside(const std::string& worker);  // the new path, if it had a directory
    void drop(const std::string& worker);

    struct Found {
        std::map<std::string, std::string> paths;  // by worker; empty if it has only one that was set aside
        bool is_complete = true;                   // not if a root is empty or unreadable
    };
    Found scan();  // also finds the trash

    static std::string current_directory(const std::string& root, const std::string& worker);

    std::vector<std::string> roots;
    std::vector<std::string> trash;  // for the caller to delete

private:
    Result<std::string> root_for(const std::optional<Identity>& owner);
    Result<std::string> root_below(const std::string& parent, const std::optional<Identity>& owner);
    void move_to_trash(const std::string& path, const std::string& root);

    ScratchLocation location_;
};

}  // namespace supd::process
