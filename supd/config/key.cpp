#include "key.hpp"

namespace supd::config {
namespace {

// What other supervisors call a key.
constexpr std::pair<std::string_view, std::string_view> foreign_names[] = {
    {"cmd", "command"},        {"exec", "command"},          {"run", "command"},
    {"args", "command"},       {"environment", "env"},       {"cwd", "directory"},
    {"workdir", "directory"},  {"working_dir", "directory"}, {"autorestart", "restart"},
    {"numprocs", "instances"}, {"replicas", "instances"},    {"max_restarts", "intensity"},
    {"max_seconds", "period"}, {"stop_timeout", "shutdown"}, {"healthcheck", "health"},
    {"stdout", "output"},      {"program", "worker"},        {"service", "worker"},
};

}  // namespace

void refuse_unknown_key(const Value& member, std::string_view table, const std::vector<std::string>& known) {
    std::string advice = did_you_mean(member.name(), known);
    for (const auto& [theirs, ours] : foreign_names) {
        if (theirs == member.name() && std::find(known.begin(), known.end(), ours) != known.end()) {
            advice = did_you_mean(ours, known);
        }
    }
    if (member.name() == "include") advice = "; move it to the top of the file, above the first table";
    if (member.name() == "depends_on")
        advice = "; a supervisor starts its children in order, so list what is needed first";
    if (advice.empty()) advice = "; its keys are " + list_in_words(known, "and", known.size());
    member.refuse_key(fmt::format(R"(unknown key "{}" in {}{})", member.name(), table, advice));
}

}  // namespace supd::config
