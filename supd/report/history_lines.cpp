#include "supd/report/history_lines.hpp"

#include <algorithm>
#include <ctime>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <utility>

#include "supd/base/signals.hpp"
#include "supd/base/text.hpp"

namespace supd::report {
namespace {

using Json = nlohmann::json;

constexpr std::string_view header = R"({"supd_history":1})";
constexpr size_t longest_history_line = bounds::mib;

std::string_view key_of(std::string_view field) { return field == "kind" ? "event" : field; }

// Leaves the object open.
JsonWriter begin_line(std::string_view type, WallTime time, const Event& event) {
    JsonWriter json;
    json.begin_object().field("type", type).field("time", format_wall_time(time));
    for_each_field_pair(event, Event{}, [&](std::string_view field, const auto& value, const auto& unset) {
        if (field != "signal" && (value != unset || field == "kind")) json.field(key_of(field), value);
    });
    if (event.signal != 0) json.field("signal", signal_name(event.signal));
    return json;
}

std::string end_line(JsonWriter& json) { return json.end_object().take() + '\n'; }

// nlohmann-json would cast any number to the type, even one that does not fit.
template <typename Number>
Number whole_number(const Json& json) {
    const auto number = json.get_ref<const Json::number_unsigned_t&>();
    if (!std::in_range<Number>(number)) throw std::out_of_range{"a number is too large"};
    return static_cast<Number>(number);
}

// Throws if the member has the wrong type.
template <typename Value>
void read_member(const Json& object, std::string_view key, Value& value) {
    const auto member = object.find(std::string{key});
    if (member == object.end()) return;
    if constexpr (NamedEnum<Value>) {
        value = parse_enum<Value>(member->get<std::string>()).value();
    } else if constexpr (requires { value.emplace(); }) {
        read_member(object, key, value.emplace());
    } else if constexpr (std::integral<Value> && !std::same_as<Value, bool>) {
        value = whole_number<Value>(*member);
    } else {
        member->get_to(value);
    }
}

// The reverse of format_wall_time.
std::optional<WallTime> parse_wall_time(const std::string& text) {
    std::tm parts{};
    const char* fraction = ::strptime(text.c_str(), "%Y-%m-%dT%H:%M:%S.", &parts);
    if (fraction == nullptr || parts.tm_year < 70 || parts.tm_year > 300) return std::nullopt;
    const auto milliseconds = parse_number<uint32_t>(std::string_view{fraction}.substr(0, 3));
    if (!milliseconds) return std::nullopt;
    return WallTime{std::chrono::seconds{::timegm(&parts)} + std::chrono::milliseconds{*milliseconds}};
}

class Reader {
public:
    History history;

    void read(const Json& line) {
        const auto type = line.at("type").get<std::string>();
        if (type == "forget") return history.forget_crash(line.at("name").get<std::string>());
        if (type == "left_out") {
            return history.add_left_out(renumbered(whole_number<engine::Cause>(line.at("cause"))),
                                        whole_number<uint32_t>(line.at("count")));
        }
        const std::optional<WallTime> time = parse_wall_time(line.at("time").get<std::string>());
        if (!time) return;
        Crash crash{.time = *time};
        Event& event = crash.end;
        for_each_field(event, [&](std::string_view field, auto& value) {
            if (field != "signal") read_member(line, key_of(field), value);
        });
        if (line.contains("signal")) {
            const Result<int> signal = parse_signal(line.at("signal").get<std::string>());
            if (signal) event.signal = static_cast<uint8_t>(*signal);
        }
        event.cause = renumbered(event.cause);
        if (type == "event") history.record(*time, Time{}, event);
        if (type != "crash") return;
        read_member(line, "output", crash.output);
        read_member(line, "advice", crash.advice);
        history.record_crash(std::move(crash));
    }

private:
    engine::Cause renumbered(engine::Cause cause) {
        const auto next = static_cast<engine::Cause>(History::first_earlier_cause + causes_.size());
        return causes_.try_emplace(cause, next).first->second;
    }

    std::map<engine::Cause, engine::Cause> causes_;
};

}  // namespace

std::string event_line(WallTime time, const Event& event) {
    JsonWriter json = begin_line("event", time, event);
    return end_line(json);
}

std::string crash_line(const Crash& crash) {
    JsonWriter json = begin_line("crash", crash.time, crash.end);
    if (!crash.advice.empty()) json.field("advice", crash.advice);
    return end_line(json.field("output", crash.output));
}

std::string forget_line(std::string_view worker) {
    return end_line(JsonWriter{}.begin_object().field("type", "forget").field("name", worker));
}

std::string history_text(const History& history) {
    std::map<uint64_t, std::pair<const HistoryEntry*, const Incident*>> entries;
    const auto add = [&](const Incident& incident) {
        for (const HistoryEntry& entry : incident.kept) entries[entry.order] = {&entry, &incident};
    };
    std::map<uint64_t, const Crash*> crashes;
    for (const auto& [name, last] : history.crashes) {
        crashes[last.order] = &last.crash;
        add(last.incident);
    }
    for (const auto& [cause, incident] : history.incidents) add(incident);

    // Each crash goes beside its events, so that the reader has it before it has to drop those.
    std::string text = fmt::format("{}\n", header);
    auto crash = crashes.begin();
    std::map<engine::Cause, size_t> written;
    for (const auto& [order, each] : entries) {
        const auto& [entry, incident] = each;
        for (; crash != crashes.end() && crash->second->time < entry->time; ++crash)
            text += crash_line(*crash->second);
        text += event_line(entry->time, entry->event);
        const size_t kept = incident->kept.size();
        if (++written[entry->event.cause] != kept || incident->total <= kept) continue;
        JsonWriter json;
        json.begin_object().field("type", "left_out").field("cause", entry->event.cause);
        text += end_line(json.field("count", incident->total - kept));
    }
    for (; crash != crashes.end(); ++crash) text += crash_line(*crash->second);
    return text;
}

Result<> check_history_start(std::string_view start) {
    // A power failure can leave zeros where the text should be.
    start = start.substr(0, start.find_last_not_of('\0') + 1);
    if (header.starts_with(start.substr(0, header.size()))) return {};
    if (start.starts_with(header.substr(0, header.find(':'))))
        return failure("it has the format of another release of supd");
    return failure("it is not a history of supd's");
}

History parse_history(std::string_view text) {
    Reader reader;
    for (size_t end = 0; (end = text.find('\n')) != std::string_view::npos; text.remove_prefix(end + 1)) {
        if (end > longest_history_line) continue;
        const Json line = Json::parse(text.substr(0, end), nullptr, false);
        if (!line.contains("type")) continue;
        try {
            reader.read(line);
        } catch (const Json::exception&) {
            continue;  // a damaged line
        } catch (const std::out_of_range&) {
            continue;  // a damaged number
        } catch (const std::bad_optional_access&) {
            continue;  // an event of a later release
        }
    }
    return std::move(reader.history);
}

}  // namespace supd::report
