#include "supd/report/history.hpp"

#include <algorithm>

#include "supd/base/text.hpp"

namespace supd::report {

std::string event_json(WallTime time, const engine::Note& note) {
    std::string json =
        fmt::format(R"({{"time":"{}","event":"{}","name":{},"message":{},"cause":{})", format_wall_time(time),
                    name_of(note.kind), json_quote(note.name), json_quote(note.message), note.cause);
    if (note.pid != 0) json += fmt::format(R"(,"pid":{})", note.pid);
    if (!note.reason.empty()) json += R"(,"reason":)" + json_quote(note.reason);
    return json + "}";
}

std::vector<Happening> Story::in_order() const {
    std::vector<Happening> sorted = kept;
    std::ranges::sort(sorted, {}, &Happening::order);
    return sorted;
}

void History::record(WallTime time, const engine::Note& note) {
    if (note.routine) return;
    Story& story = stories[note.cause];
    Happening happening{++last_order, time, note};
    if (story.kept.size() < 2 * story_half) {
        story.kept.push_back(std::move(happening));
        ++happenings;
    } else {
        story.kept[story_half + story.told % story_half] = std::move(happening);
    }
    ++story.told;
    while (happenings > most_happenings && stories.size() > 1) {
        const auto oldest = std::next(stories.begin(), stories.begin()->first == note.cause ? 1 : 0);
        happenings -= oldest->second.kept.size();
        stories.erase(oldest);
    }
}

void History::record_output(const engine::Note& failure, std::vector<std::string> lines) {
    Story& story = stories[failure.cause];
    if (!story.culprit.empty() && story.culprit != failure.name) return;
    for (std::string& line : lines) {
        if (line.size() > output_line_bytes) line = line.substr(0, output_line_bytes) + "...";
    }
    story.culprit = failure.name;
    story.culprit_output = std::move(lines);
}

std::vector<Happening> History::last(size_t count) const {
    if (count == 0) return {};
    std::vector<Happening> all;
    for (const auto& [cause, story] : stories) all.insert(all.end(), story.kept.begin(), story.kept.end());
    std::ranges::sort(all, {}, &Happening::order);
    all.erase(all.begin(), all.end() - static_cast<ptrdiff_t>(std::min(count, all.size())));
    return all;
}

}  // namespace supd::report
