#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "supd/base/enums.hpp"
#include "supd/base/fields.hpp"

// The sockets, stored descriptors and scratch directories as plain data, for a snapshot and a journal.
namespace supd::process {

struct SavedSocket {
    std::string key;
    int fd = -1;
    uint64_t inode = 0;  // of a unix socket's file
    SUPD_FIELDS(key, fd, inode);
    bool operator==(const SavedSocket&) const = default;
};

struct SavedDescriptor {
    std::string worker;
    std::string name;
    int fd = -1;
    bool polled = true;
    SUPD_FIELDS(worker, name, fd, polled);
    bool operator==(const SavedDescriptor&) const = default;
};

// What is to become of a worker's scratch directory. `drop` includes `set_aside`.
SUPD_ENUM(Disposal, set_aside, drop);

struct SavedDirectories {
    std::vector<std::string> roots;
    std::map<std::string, Disposal> disposals;  // by worker: asked for, and not known to be done
    SUPD_FIELDS(roots, disposals);
    bool operator==(const SavedDirectories&) const = default;
};

struct SavedResources {
    std::vector<SavedSocket> sockets;     // by key
    std::vector<SavedDescriptor> stored;  // by worker, and then oldest first
    SavedDirectories directories;
    SUPD_FIELDS(sockets, stored, directories);
    bool operator==(const SavedResources&) const = default;
};

struct SocketOpened {
    SavedSocket socket;
    SUPD_FIELDS(socket);
};
struct SocketClosed {
    std::string key;
    SUPD_FIELDS(key);
};
struct DescriptorStored {
    SavedDescriptor descriptor;
    SUPD_FIELDS(descriptor);
};
struct DescriptorRemoved {
    std::string worker;
    int fd = -1;
    SUPD_FIELDS(worker, fd);
};
struct ScratchRootAdded {
    std::string path;
    SUPD_FIELDS(path);
};
struct ScratchRootRemoved {
    std::string path;
    SUPD_FIELDS(path);
};
struct DisposalRequested {
    std::string worker;
    Disposal disposal = Disposal::set_aside;
    SUPD_FIELDS(worker, disposal);
};
struct DisposalFinished {
    std::string worker;
    SUPD_FIELDS(worker);
};

using ResourceChange =
    std::variant<SocketOpened, SocketClosed, DescriptorStored, DescriptorRemoved, ScratchRootAdded,
                 ScratchRootRemoved, DisposalRequested, DisposalFinished>;

// It is told of a descriptor after that is opened, and before it is closed. `save` already shows the change.
using OnResourceChange = std::function<void(const ResourceChange&)>;

// Call it by its qualified name, or the variant brings in std::apply.
void apply(SavedResources& saved, const ResourceChange& change);

}  // namespace supd::process
