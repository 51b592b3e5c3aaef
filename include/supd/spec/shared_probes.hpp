#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "supd/spec/tree.hpp"

// Probes that something other than the worker can answer.
namespace supd::spec {

// Whether a tcp, unix or http probe goes to this `listen` socket.
bool connects_to(const Probe& probe, const Listen& socket);

struct SharedProbe {
    std::string_view key;  // "ready" or "health"
    std::string warning;
};

// For a worker in a pool: a probe that any of its instances can answer for the others.
std::optional<SharedProbe> shared_probe_of(const Child& worker);

}  // namespace supd::spec
