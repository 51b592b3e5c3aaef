#include "log_items.hpp"

#include "supd/logs/format.hpp"

namespace supd::daemon {
namespace {

class PastLines : public control::PastItems {
public:
    PastLines(logs::Replay lines, std::vector<LogItem> others, size_t count)
        : lines_(std::move(lines)), others_(std::move(others)) {
        for (const LogItem& item : others_) others_bytes_ += sizeof item + item.json.size();
        while (PastLines::left() > count) PastLines::take_json();
    }

    size_t left() const override { return lines_.left() + others_.size() - others_taken_; }
    size_t memory_used() const override { return lines_.memory_used() + others_bytes_; }
    std::string take_json() override {
        const bool other_is_next = others_taken_ < others_.size() &&
                                   (lines_.left() == 0 || others_[others_taken_].time < lines_.next_time());
        return other_is_next ? std::move(others_[others_taken_++].json) : log_item(lines_.take());
    }

private:
    logs::Replay lines_;
    std::vector<LogItem> others_;
    size_t others_taken_ = 0;
    size_t others_bytes_ = 0;
};

logs::Level level_of(const report::Event& event) {
    using enum report::EventKind;
    switch (event.kind) {
    case ended: return event.failure ? logs::Level::error : logs::Level::info;
    case crash_loop:
    case giving_up:
    case unwinding:
    case left_down:
    case unkillable: return logs::Level::error;
    case killing:
    case sweeping:
    case retrying:
    case skipped:
    case restarting: return logs::Level::warning;
    default: return logs::Level::info;
    }
}

JsonWriter begin_item(logs::WallTime time, std::string_view name, std::string_view message) {
    JsonWriter json;
    json.begin_object().field("time", format_wall_time(time)).field("name", name).field("message", message);
    return json;
}

}  // namespace

logs::Topic topic_of(const report::Event& event) {
    return {level_of(event), name_of(event.kind), event.name};
}

std::string log_item(const logs::Line& line) {
    JsonWriter json = begin_item(line.time, line.name, line.message);
    json.field("stream", logs::stream_name(line.stream));
    if (line.is_unfinished) json.field("unfinished", true);
    return json.end_object().take();
}

std::string log_item(report::WallTime time, const report::Event& event) {
    JsonWriter json = begin_item(time, "supd", event.message);
    logs::write_topic(json, topic_of(event));
    return json.end_object().take();
}

std::string log_item(const logs::Notice& notice) {
    JsonWriter json = begin_item(notice.time, "supd", notice.text);
    logs::write_topic(json, {notice.level, notice.event, notice.child});
    return json.end_object().take();
}

std::unique_ptr<control::PastItems> past_log_items(logs::Replay lines, std::vector<LogItem> others,
                                                   size_t count) {
    return std::make_unique<PastLines>(std::move(lines), std::move(others), count);
}

}  // namespace supd::daemon
