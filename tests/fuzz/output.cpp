// Workers' output: its escape sequences, its division into lines, and the filter for repeated failures.

#include <algorithm>
#include <set>

#include "promises.hpp"
#include "supd/base/escapes.hpp"
#include "supd/base/terminal_modes.hpp"
#include "supd/base/text.hpp"
#include "supd/logs/destinations.hpp"
#include "supd/logs/line_buffer.hpp"
#include "takers.hpp"

namespace supd::fuzz {
namespace {

void check_displayed(std::string_view line) {
    const std::string plain = displayed(line);
    promise(printable(plain) == plain, "a displayed line is safe for a terminal", plain);
    const std::string coloured = displayed(line, Colour::kept);
    bool is_colour_on = false;
    const std::string_view incomplete = visit_sequences(coloured, [&](std::string_view sequence) {
        promise(sequence.starts_with("\033[") &&
                    sequence.find_first_not_of("0123456789;:", 2) == sequence.size() - 1 &&
                    sequence.ends_with('m'),
                "only colours are kept", sequence);
        is_colour_on = sequence != "\033[0m";
    });
    promise(incomplete.empty() && !is_colour_on, "colours end with the line", coloured);
    std::string rest = coloured;
    std::string without_colours;
    move_plain_text(rest, without_colours);
    promise(without_colours == plain, "colours change no text", coloured);
    promise(plain.starts_with(displayed(line, Colour::dropped, 5)), "a line is cut at its end");
    promise(shortened_line(line, 8).size() <= 8, "a shortened line fits");
}

void check_pieces(std::string_view output, size_t piece_bytes) {
    std::string whole_rest{output};
    std::string whole_plain;
    move_plain_text(whole_rest, whole_plain);
    TerminalModes whole_modes;
    whole_modes.feed(output);

    constexpr size_t line_bytes = 16;
    std::string rest;
    std::string plain;
    std::string lines;
    TerminalModes modes;
    logs::LineBuffer buffer;
    logs::TextSearch search{whole_plain.substr(whole_plain.size() / 2, 6)};
    bool is_found = false;
    const auto add_lines = [&](std::string_view more) { lines += more; };
    for (size_t at = 0; at < output.size(); at += piece_bytes) {
        const std::string_view piece = output.substr(at, piece_bytes);
        move_plain_text(rest += piece, plain);
        modes.feed(piece);
        buffer.add(piece, line_bytes, add_lines);
        is_found |= search.feed(piece);
    }
    buffer.flush_partial(add_lines);
    promise(plain == whole_plain && rest == whole_rest, "text is the same however it is read", plain);
    promise(modes.bits() == whole_modes.bits(), "modes are the same however the output is read");
    promise(is_found || output.empty(), "a text is found however the output is read");
    for (const std::string_view line : split(lines, '\n')) promise(line.size() <= line_bytes, "a line fits");
    std::string joined{output};
    std::erase(joined, '\n');
    std::erase(lines, '\n');
    promise(lines == joined, "no byte is lost between lines");

    TerminalModes other;
    other.feed(modes.sequences_to_enter());
    promise(other.bits() == modes.bits(), "a terminal can be put in a program's modes");
    other.feed(modes.sequences_to_leave());
    promise(other.bits() == 0, "a terminal can be put back");
}

// Gives the lines of one worker to the filter. What is hidden depends on the clock, but these promises do
// not.
class FilteredWorker {
public:
    explicit FilteredWorker(loop::Loop& loop)
        : filter_(loop, {[this](logs::Destination&, const logs::WorkerLines& lines) { shown(lines); },
                         [](logs::WallTime, std::string_view, const logs::Topic&) {}}) {}

    // False if `letter` stands for nothing.
    bool play(char letter, const std::string& text) {
        const auto log = [&](logs::RunStep step) { filter_.log({step, text, text, {.child = name}}); };
        switch (letter) {
        case 'b': filter_.begin_run(name); break;
        case '1': write(text + '\n', logs::StandardStream::out); break;
        case '2': write(text + '\n', logs::StandardStream::error); break;
        case '>': write(text + '>', logs::StandardStream::out); break;
        case 'a': log(logs::RunStep::request); break;
        case 'p': log(logs::RunStep::progress); break;
        case 'f': log(logs::RunStep::failure); break;
        case 'r': log(logs::RunStep::retry); break;
        case 's': log(logs::RunStep::stop); break;
        case 'e': log(logs::RunStep::end); break;
        default: return false;
        }
        return true;
    }

    void finish() {
        filter_.release_all();
        skip_to(written_.size());
    }

private:
    static constexpr std::string_view name = "a";

    // A line's time is its number.
    void write(const std::string& text, logs::StandardStream stream) {
        const logs::WorkerLines lines{logs::WallTime{1s * written_.size()}, name, text, stream};
        written_.push_back(text);
        if (!filter_.hold(destination_, lines)) shown(lines);
    }

    void shown(const logs::WorkerLines& lines) {
        const auto number = static_cast<size_t>(lines.time.time_since_epoch() / 1s);
        promise(number >= next_ && lines.text == written_.at(number), "lines are shown once, and in order");
        skip_to(number);
        seen_.insert(logs::without_varying_parts(written_[next_++]));
    }

    void skip_to(size_t number) {
        for (; next_ < number; ++next_) {
            promise(seen_.contains(logs::without_varying_parts(written_[next_])),
                    "only a line that has been seen is hidden", written_[next_]);
        }
    }

    logs::Destination destination_;
    std::vector<std::string> written_;
    std::set<std::string> seen_;
    size_t next_ = 0;
    logs::RepeatFilter filter_;
};

}  // namespace

bool take_escapes(std::string_view input) {
    // A longer sequence that has not ended is given up, at a point that depends on the reads.
    input = input.substr(0, 4000);
    check_displayed(input);
    check_pieces(input, 1 + input.size() % 7);
    return true;
}

// Each line is a letter, as `FilteredWorker::play` takes it, and a text.
bool take_repeats(std::string_view input) {
    const Result<std::unique_ptr<loop::Loop>> loop = loop::Loop::create();
    promise(loop, "there is a loop");
    FilteredWorker worker{**loop};
    for (const std::string_view line : split(input, '\n')) {
        if (line.empty() || !worker.play(line[0], std::string{line.substr(1)})) return false;
        const auto words_of = [](std::string text) {
            std::erase_if(
                text, [](char each) { return each != '\0' && std::strchr("0123456789:.,xabcdef", each); });
            return text;
        };
        promise(words_of(logs::without_varying_parts(line)) == words_of(std::string{line}),
                "only numbers count as varying", line);
    }
    worker.finish();
    return true;
}

}  // namespace supd::fuzz
