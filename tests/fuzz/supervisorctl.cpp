// What supervisorctl reads: the address of a supd, the names of processes, and the reply to `status`.

#include <algorithm>

#include "../../supctl/supervisorctl/address.hpp"
#include "../../supctl/supervisorctl/processes.hpp"
#include "promises.hpp"
#include "supd/base/bounds.hpp"
#include "supd/base/text.hpp"
#include "takers.hpp"

namespace supd::fuzz {

namespace supervisorctl = supctl::supervisorctl;

// The value of -s on the first line, and then the file of -c. Finding an address connects to nothing.
bool take_address(std::string_view input) {
    const std::string url{take_until(input, '\n')};
    if (has_nul(url)) return false;
    write_file("first", input);
    const auto address = supervisorctl::find_address({"supervisorctl", "first", url});
    if (!address) return refused(address.error().message);
    promise(url.empty() || address->url == url, "-s overrides the file");
    promise(!address->may_discover, "with -c, no other supd is looked for");
    if (address->url.starts_with("unix://")) {
        promise(!address->is_remote && address->sockets.at(0) == address->url.substr(7),
                "the socket that is named is tried first", address->url);
        return true;
    }
    promise(address->url.starts_with("http://"), "an address has one of two schemes", address->url);
    if (address->url.ends_with(".invalid") && address->url.find_first_of("/:@[", 7) == std::string::npos)
        promise(address->is_remote, "another machine is not taken for this one", address->url);
    return true;
}

// A group's name on the first line, and then a process's.
bool take_names(std::string_view input) {
    const importer::ProcessName process{std::string{take_until(input, '\n')}, std::string{input}};
    const std::string supervisor = importer::encode_name(process.group);
    for (const bool is_unique : {false, true}) {
        const std::string worker = importer::worker_name(process, is_unique);
        promise(importer::process_of(worker, supervisor) == process, "a worker's name gives its process",
                worker);
        if (worker.size() > bounds::name_bytes) return false;
        promise(worker != "root" && !spec::name_problem(worker), "any process has a valid name", worker);
    }
    if (process.group.find(':') == std::string::npos) {
        promise(supervisorctl::Target{process.full()}.includes(process),
                "the name that is printed can be typed");
        promise(supervisorctl::Target{process.group + ":*"}.includes(process),
                "a group includes its process");
    }
    return true;
}

bool take_status(std::string_view input) {
    const Result<supctl::Tree> tree = supctl::parse_tree(input);
    if (!tree) return refused(tree.error().message);
    promise(!tree->empty() && tree->front().depth == 0, "a tree begins with its root");
    for (size_t index = 1; index < tree->size(); ++index) {
        const supctl::Node& node = (*tree)[index];
        promise(node.parent < index && node.depth == (*tree)[node.parent].depth + 1,
                "a node follows its parent");
    }
    const supervisorctl::Snapshot snapshot{*tree};
    promise(std::ssize(snapshot.groups) == std::ranges::count(*tree, 1, &supctl::Node::depth),
            "each child of root is a group");
    if (snapshot.find_group("root") != nullptr) return true;  // no supd has a second child of that name
    for (const supervisorctl::Process& process : snapshot.processes)
        promise(snapshot.find_group(process.name.group) != nullptr, "each process is in a group",
                process.name.group);
    return true;
}

}  // namespace supd::fuzz
