#include "supd/base/time.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "supd/base/text.hpp"

namespace supd {
namespace {

struct Unit {
    std::string_view name;
    Duration length;
};

constexpr std::array<Unit, 5> units{{{"d", 24h}, {"h", 1h}, {"m", 1min}, {"s", 1s}, {"ms", 1ms}}};
constexpr Duration longest_duration = 3650 * 24h;

std::string_view take_while(std::string_view& text, std::string_view allowed) {
    const std::string_view taken = text.substr(0, text.find_first_not_of(allowed));
    text = trim(text.substr(taken.size()));
    return taken;
}

std::optional<double> parse_decimal(std::string_view text) {
    double number = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
    return number;
}

}  // namespace

Result<Duration> parse_duration(std::string_view text) {
    const std::string lowered = keyword_form(text);
    const auto malformed = [&] {
        return failure(
            R"("{}" is not a duration; write one like "250ms", "5s" or "1m30s" (units: ms, s, m, h, d))",
            printable(text));
    };
    if (lowered.empty()) return malformed();
    double total = 0;
    for (std::string_view rest = lowered; !rest.empty();) {
        const std::string_view digits = take_while(rest, "0123456789.");
        const std::optional<double> amount = parse_decimal(digits);
        if (!amount) return malformed();
        if (digits == lowered) {
            if (*amount == 0) return Duration::zero();
            return failure(R"({0} has no unit; write "{0}ms" for milliseconds or "{0}s" for seconds)",
                           digits);
        }
        const auto* unit =
            std::ranges::find(units, take_while(rest, "abcdefghijklmnopqrstuvwxyz"), &Unit::name);
        if (unit == units.end()) return malformed();
        total += *amount * static_cast<double>(unit->length.count());
    }
    if (total > static_cast<double>(longest_duration.count())) {
        return failure(R"("{}" is too long; the longest duration is "3650d")", printable(text));
    }
    return Duration{std::llround(total)};
}

std::string format_duration(Duration duration) {
    if (duration == forever) return "infinity";
    if (duration <= Duration::zero()) return "0s";
    if (duration < 1s)
        return fmt::format("{}ms", std::chrono::ceil<std::chrono::milliseconds>(duration).count());
    if (duration < 1min) {
        const auto tenths = duration / 100ms;
        return tenths % 10 == 0 ? fmt::format("{}s", tenths / 10)
                                : fmt::format("{}.{}s", tenths / 10, tenths % 10);
    }
    const auto* large =
        std::ranges::find_if(units, [&](const Unit& unit) { return unit.length <= duration; });
    const Unit& small = large[1];
    std::string text = fmt::format("{}{}", duration / large->length, large->name);
    if (const auto rest = duration % large->length / small.length)
        text += fmt::format("{}{}", rest, small.name);
    return text;
}

std::string format_wall_time(std::chrono::system_clock::time_point time) {
    const auto day = std::chrono::floor<std::chrono::days>(time);
    const std::chrono::year_month_day date{day};
    const std::chrono::hh_mm_ss clock{std::chrono::floor<std::chrono::milliseconds>(time - day)};
    return fmt::format("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}.{:03}Z", int{date.year()}, unsigned{date.month()},
                       unsigned{date.day()}, clock.hours().count(), clock.minutes().count(),
                       clock.seconds().count(), clock.subseconds().count());
}

}  // namespace supd
