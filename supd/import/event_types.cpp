#include "supd/import/event_types.hpp"

#include <algorithm>
#include <cctype>

#include "supd/base/text.hpp"

namespace supd::importer {
namespace {

constexpr std::string_view event_types[] = {"EVENT",
                                            "PROCESS_STATE",
                                            "PROCESS_STATE_STOPPED",
                                            "PROCESS_STATE_EXITED",
                                            "PROCESS_STATE_STARTING",
                                            "PROCESS_STATE_STOPPING",
                                            "PROCESS_STATE_BACKOFF",
                                            "PROCESS_STATE_FATAL",
                                            "PROCESS_STATE_RUNNING",
                                            "PROCESS_STATE_UNKNOWN",
                                            "PROCESS_COMMUNICATION",
                                            "PROCESS_COMMUNICATION_STDOUT",
                                            "PROCESS_COMMUNICATION_STDERR",
                                            "PROCESS_LOG",
                                            "PROCESS_LOG_STDOUT",
                                            "PROCESS_LOG_STDERR",
                                            "REMOTE_COMMUNICATION",
                                            "SUPERVISOR_STATE_CHANGE",
                                            "SUPERVISOR_STATE_CHANGE_RUNNING",
                                            "SUPERVISOR_STATE_CHANGE_STOPPING",
                                            "TICK",
                                            "TICK_5",
                                            "TICK_60",
                                            "TICK_3600",
                                            "PROCESS_GROUP",
                                            "PROCESS_GROUP_ADDED",
                                            "PROCESS_GROUP_REMOVED"};

}  // namespace

Result<std::vector<std::string>> parse_event_types(std::string_view list) {
    if (trim(list).empty()) return failure("it names no type of event; add one, such as PROCESS_STATE");
    const std::vector<std::string> known{std::begin(event_types), std::end(event_types)};
    std::vector<std::string> types;
    for (const std::string_view word : split(list, ',')) {
        std::string type{trim(word)};
        for (char& letter : type)
            letter = static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
        if (std::ranges::count(known, type) == 0) {
            const std::string suggestion = did_you_mean(type, known);
            return failure(
                R"("{}" is not a type of event{})", printable(type),
                suggestion.empty() ? "; use names such as PROCESS_STATE, with commas between" : suggestion);
        }
        if (std::ranges::count(types, type) == 0) types.push_back(std::move(type));
    }
    return types;
}

bool includes_event_type(std::string_view wanted, std::string_view type) {
    return wanted == "EVENT" || wanted == type || (type.starts_with(wanted) && type[wanted.size()] == '_');
}

bool is_ever_sent(std::string_view type) {
    return !type.starts_with("PROCESS_LOG") && type.find("COMMUNICATION") == std::string_view::npos;
}

}  // namespace supd::importer
