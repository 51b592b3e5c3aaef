#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "supd/base/capabilities.hpp"
#include "supd/base/fields.hpp"
#include "supd/base/result.hpp"
#include "supd/base/unique_fd.hpp"
#include "supd/spec/worker.hpp"

namespace supd::process {

struct WritablePath {
    std::string path;
    bool may_be_missing = false;  // as one that supd makes itself may be, when a probe or a check runs

    SUPD_FIELDS(path, may_be_missing);
};

// What a process gives up, for itself and all its descendants.
struct Confinement {
    std::optional<Capabilities> capabilities;
    bool no_new_privileges = false;
    std::optional<std::vector<WritablePath>> writable;

    SUPD_FIELDS(capabilities, no_new_privileges, writable);
    bool is_empty() const { return !capabilities && !no_new_privileges && !writable; }
};

// `writable` gets the worker's `directories` and log files too. Makes no system call.
Result<Confinement> confinement_of(const spec::ExecContext& exec_context, std::string_view instance);

// A Landlock ruleset, which forbids every change to files that none of its rules allows.
struct Ruleset {
    UniqueFd fd;
    uint64_t file_rights = 0;  // what a rule for a single file allows, as far as this kernel knows
};

// Allows the `writable` paths and the usual devices. It is null if there is no `writable`. It may block.
Result<std::shared_ptr<const Ruleset>> make_ruleset(const Confinement& confinement);

}  // namespace supd::process
