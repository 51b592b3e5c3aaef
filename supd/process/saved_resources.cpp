#include "supd/process/saved_resources.hpp"

#include <algorithm>

#include "supd/base/overloaded.hpp"

namespace supd::process {

void apply(SavedResources& saved, const ResourceChange& change) {
    auto& sockets = saved.sockets;
    auto& stored = saved.stored;
    auto& directories = saved.directories;
    const auto socket_position = [&](const std::string& key) {
        return std::lower_bound(sockets.begin(), sockets.end(), key,
                                [](const SavedSocket& each, const std::string& b) { return each.key < b; });
    };
    const auto stored_by = [&](const std::string& worker) {
        return std::equal_range(stored.begin(), stored.end(), SavedDescriptor{worker},
                                [](const auto& a, const auto& b) { return a.worker < b.worker; });
    };
    const Overloaded replay{
        [&](const SocketOpened& each) { sockets.insert(socket_position(each.socket.key), each.socket); },
        [&](const SocketClosed& each) {
            const auto found = socket_position(each.key);
            if (found != sockets.end() && found->key == each.key) sockets.erase(found);
        },
        [&](const DescriptorStored& each) {
            stored.insert(stored_by(each.descriptor.worker).second, each.descriptor);
        },
        [&](const DescriptorRemoved& each) {
            const auto [first, last] = stored_by(each.worker);
            const auto found = std::ranges::find(first, last, each.fd, &SavedDescriptor::fd);
            if (found != last) stored.erase(found);
        },
        [&](const ScratchRootAdded& each) { directories.roots.push_back(each.path); },
        [&](const ScratchRootRemoved& each) { std::erase(directories.roots, each.path); },
        [&](const DisposalRequested& each) { directories.disposals[each.worker] = each.disposal; },
        [&](const DisposalFinished& each) { directories.disposals.erase(each.worker); }};
    std::visit(replay, change);
}

}  // namespace supd::process
