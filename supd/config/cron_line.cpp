#include "cron_line.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <string>
#include <vector>

#include "supd/base/text.hpp"

namespace supd::config {
namespace {

struct CronField {
    std::string_view name;
    uint64_t spec::CronTimes::*bits;
    unsigned least;
    unsigned most;
    std::string_view words;  // for the values from `least` on
};

constexpr unsigned second_sunday = 7;

constexpr std::array<CronField, 5> cron_fields{
    {{"minute", &spec::CronTimes::minutes, 0, 59},
     {"hour", &spec::CronTimes::hours, 0, 23},
     {"day of the month", &spec::CronTimes::days, 1, 31},
     {"month", &spec::CronTimes::months, 1, 12,
      "january february march april may june july august september october november december"},
     {"day of the week", &spec::CronTimes::weekdays, 0, second_sunday,
      "sunday monday tuesday wednesday thursday friday saturday"}}};

constexpr std::array<std::pair<std::string_view, std::string_view>, 7> cron_words{
    {{"@hourly", "0 * * * *"},
     {"@daily", "0 0 * * *"},
     {"@midnight", "0 0 * * *"},
     {"@weekly", "0 0 * * 0"},
     {"@monthly", "0 0 1 * *"},
     {"@yearly", "0 0 1 1 *"},
     {"@annually", "0 0 1 1 *"}}};

constexpr std::string_view interval_advice = R"(for an interval, write schedule = { every = "90m" })";

Result<unsigned> parse_cron_value(const CronField& field, std::string_view text) {
    if (const auto number = parse_number<unsigned>(text);
        number && *number >= field.least && *number <= field.most)
        return *number;
    const std::string word = keyword_form(text);
    const std::vector<std::string_view> words = split(field.words, ' ');
    const auto found = std::ranges::find_if(
        words, [&](std::string_view each) { return word.size() >= 3 && each.starts_with(word); });
    if (found != words.end()) return field.least + static_cast<unsigned>(found - words.begin());
    return failure(
        R"("{}" is not a valid {}; write a number from {} to {}{}, or "*" for any)", text, field.name,
        field.least, field.most,
        field.words.empty() ? "" : fmt::format(R"(, a name such as "{}")", field.words.substr(0, 3)));
}

// "*", "5" or "5-10", each with "/STEP" or not.
Result<uint64_t> parse_cron_range(const CronField& field, std::string_view text) {
    const size_t slash = text.find('/');
    const bool has_step = slash != std::string_view::npos;
    const unsigned step = has_step ? parse_number<unsigned>(text.substr(slash + 1)).value_or(0) : 1;
    if (const unsigned values = field.most - field.least + 1; step == 0 || step > values) {
        return failure(R"(the step in "{}" must be from 1 to {}, as it counts within the {} field; {})", text,
                       values, field.name, interval_advice);
    }
    const std::string_view range = text.substr(0, slash);
    const size_t dash = range.find('-');
    Result<unsigned> first = range == "*" ? field.least : parse_cron_value(field, range.substr(0, dash));
    if (!first) return first.error();
    Result<unsigned> last = range == "*" || has_step ? field.most : *first;
    if (dash != std::string_view::npos) last = parse_cron_value(field, range.substr(dash + 1));
    if (!last) return last.error();
    if (field.most == second_sunday && *last == 0 && *first > 0) last = second_sunday;
    if (*first > *last) {
        return failure(R"(the range "{}" runs backwards; write it as two, "{}-{},{}-{}")", range, *first,
                       field.most, field.least, *last);
    }
    uint64_t bits = 0;
    for (unsigned value = *first; value <= *last; value += step) bits |= uint64_t{1} << value;
    return bits;
}

Result<spec::CronTimes> parse_cron_word(const std::string& word) {
    std::vector<std::string> known;
    for (const auto& [name, line] : cron_words) {
        if (name == word) return parse_cron_line(line);
        known.emplace_back(name);
    }
    if (word == "@reboot")
        return failure(R"(to run it once when supd starts, write ready = "exit" in place of the schedule)");
    return failure(R"("{}" is not one of {}; {})", word, list_in_words(known, "or"), interval_advice);
}

}  // namespace

Result<spec::CronTimes> parse_cron_line(std::string_view line) {
    std::string spaced{line};
    std::ranges::replace_if(
        spaced, [](unsigned char letter) { return std::isspace(letter) != 0; }, ' ');
    std::vector<std::string_view> texts = split(spaced, ' ');
    std::erase(texts, "");
    if (!texts.empty() && texts.front().starts_with('@')) return parse_cron_word(keyword_form(line));
    if (texts.size() != cron_fields.size()) {
        return failure(
            R"("{}" has {}, and a cron line has five: minute, hour, day of the month, month and day of the week, as in "30 2 * * *"; {})",
            line, count_of(texts.size(), "field"), interval_advice);
    }
    spec::CronTimes times{.either_day = !texts[2].starts_with('*') && !texts[4].starts_with('*'),
                          .is_fixed = !texts[0].starts_with('*') && !texts[1].starts_with('*')};
    for (size_t index = 0; index < texts.size(); ++index) {
        for (const std::string_view range : split(texts[index], ',')) {
            const Result<uint64_t> bits = parse_cron_range(cron_fields.at(index), range);
            if (!bits) return bits.error();
            times.*cron_fields.at(index).bits |= *bits;
        }
    }
    times.weekdays = (times.weekdays | times.weekdays >> second_sunday) & ~(uint64_t{1} << second_sunday);
    if (!spec::next_cron_time({.times = times}, {}))
        return failure(R"("{}" never comes, as those months have no such day; change one of the two)", line);
    return times;
}

}  // namespace supd::config
