#include "sharing.hpp"

#include <malloc.h>

#include <algorithm>

namespace supd::config {
namespace {

template <typename... Parts>
void mix(size_t& hash, const Parts&... parts) {
    ((hash = hash * 1'000'003 + std::hash<Parts>{}(parts)), ...);
}

// Workers that differ only in what this leaves out take turns in one place, which costs memory and no more.
size_t hash_of(const spec::Worker& worker) {
    const spec::ExecContext& exec = worker.exec_context;
    size_t hash = 0;
    mix(hash, exec.env_file, exec.directory, exec.inherit_env, exec.stdin_open, exec.user, exec.umask,
        exec.nice, exec.output.kind, exec.output.path, exec.error_output.has_value(), exec.watchdog.count(),
        exec.limits.size(), exec.fd_store, exec.scratch_state, exec.tree_file);
    mix(hash, worker.success.size(), worker.stop_signal, worker.ready.kind, worker.ready.fd,
        worker.ready.log_text, worker.ready.probe.target, worker.start_timeout.count(), worker.start_retries,
        worker.health.has_value(), worker.trap_exit, worker.on_down.signal);
    for (const auto& [name, value] : exec.env) mix(hash, name, value);
    for (const spec::Listen& socket : exec.listen) mix(hash, socket.address);
    for (const auto* words : {&worker.stop_command.argv, &worker.ready.probe.command.argv, &worker.links,
                              &worker.monitors, &worker.on_down.command.argv}) {
        mix(hash, words->size());
        for (const std::string& word : *words) mix(hash, word);
    }
    return hash;
}

// A tree in a few large blocks, so that all its small ones can be freed before any new one is made.
class PackedTree {
public:
    void pack(const spec::Child& child) {
        pack_word(child.name);
        for (const std::string& word : child.command.argv) pack_word(word);
        Packed& packed = children_.emplace_back(Packed{child, child.command.argv.size()});
        std::string{}.swap(packed.child.name);
        std::vector<std::string>{}.swap(packed.child.command.argv);
        if (!child.supervisor) return;
        auto supervisor = std::make_shared<spec::Supervisor>(*child.supervisor);
        std::fill(supervisor->children.begin(), supervisor->children.end(), nullptr);
        packed.child.supervisor = std::move(supervisor);
        for (const spec::ChildPtr& each : child.supervisor->children) pack(*each);
    }

    spec::ChildPtr unpack() {
        const Packed& packed = children_[next_child_++];
        auto child = std::make_shared<spec::Child>(packed.child);
        child->name = unpack_word();
        child->command.argv.resize(packed.words);
        for (std::string& word : child->command.argv) word = unpack_word();
        if (child->worker) {
            auto& copy = worker_copies_[child->worker.get()];
            if (!copy) copy = std::make_shared<spec::Worker>(*child->worker);
            child->worker = copy;
        } else {
            auto supervisor = std::make_shared<spec::Supervisor>(*child->supervisor);
            for (spec::ChildPtr& each : supervisor->children) each = unpack();
            child->supervisor = std::move(supervisor);
        }
        return child;
    }

private:
    struct Packed {
        spec::Child child;  // without its name, its words or its children
        size_t words = 0;
    };

    void pack_word(const std::string& word) {
        text_ += word;
        word_ends_.push_back(text_.size());
    }

    std::string unpack_word() {
        const size_t start = word_ends_[next_word_++];
        return text_.substr(start, word_ends_[next_word_] - start);
    }

    std::vector<Packed> children_;
    std::string text_;
    std::vector<size_t> word_ends_{0};
    size_t next_child_ = 0;
    size_t next_word_ = 0;
    std::unordered_map<const spec::Worker*, std::shared_ptr<const spec::Worker>> worker_copies_;
};

}  // namespace

std::shared_ptr<const spec::Worker> SharedWorkers::share(spec::Worker worker) {
    auto& known = by_hash_[hash_of(worker)];
    if (!known || *known != worker) known = std::make_shared<spec::Worker>(std::move(worker));
    return known;
}

void repack(spec::Tree& tree) {
    {
        PackedTree packed;
        packed.pack(*tree.root);
        tree.root.reset();
        ::malloc_trim(0);  // also merges the freed pieces
        tree.root = packed.unpack();
    }
    ::malloc_trim(0);
}

}  // namespace supd::config
