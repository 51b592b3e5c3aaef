// The part of Streams for the workers that have a terminal in place of a pipe.

#include <termios.h>

#include "supd/base/text.hpp"
#include "supd/logs/streams.hpp"

namespace supd::logs {
namespace {

constexpr Duration time_between_hints = 5s;

// Line editors and colour libraries ask where the cursor is, and wait for seconds or for ever. One that waits
// has turned the echo off.
void answer_cursor_query(int master, std::string_view output) {
    constexpr std::string_view answer = "\033[1;1R";
    termios settings{};
    if (output.find("\033[6n") != std::string_view::npos && ::tcgetattr(master, &settings) == 0 &&
        (settings.c_lflag & ECHO) == 0)
        std::ignore = ::write(master, answer.data(), answer.size());
}

}  // namespace

Result<OpenStream> Streams::open_terminal(std::string_view name, const spec::Output& output) {
    Result<PseudoTerminal> terminal = open_worker_terminal();
    if (!terminal) return terminal.error();
    const int fd = terminal->master.get();
    Stream stream = stream_for(name, output, StandardStream::out);
    stream.pass_through = output.kind == spec::Output::Kind::inherit;
    stream.ensure_read_state().terminal = std::make_unique<WorkerTerminal>();
    stream.terminal()->discards_output = output.kind == spec::Output::Kind::null;
    if (auto adopted = adopt(std::move(terminal->master), std::move(stream)); !adopted)
        return adopted.error();
    return OpenStream{id_of(fd), std::move(terminal->slave)};
}

int Streams::terminal_master(StreamId id) {
    const Stream* stream = find(id);
    return stream != nullptr && stream->terminal() != nullptr ? fd_of(id) : -1;
}

void Streams::follow_terminal(StreamId id, Logs::TerminalFollower follower) {
    if (terminal_master(id) >= 0) find(id)->terminal()->follower = std::move(follower);
}

std::string Streams::redraw_terminal(StreamId id, Replay recent) {
    if (terminal_master(id) < 0) return {};
    const Stream& stream = *find(id);
    std::string text;
    while (recent.left() > 0) text.append(recent.take().message).push_back('\n');
    text += shortened_line(complete_part(stream.read_state->buffer.partial), RecentOutput::long_line_bytes);
    // The start of a full-screen display may be older than these lines.
    bool is_inside =
        text.find(leave_alternate_screen) < text.find(enter_alternate_screen) ||
        (stream.terminal()->modes.is_full_screen() && text.find(enter_alternate_screen) == std::string::npos);
    text = outside_full_screen(text, is_inside);

    // As `displayed`, since a terminal would answer an old query, and the worker would take that for keys.
    std::string drawn;
    for (std::string_view rest = text; !rest.empty();) {
        const bool is_whole = rest.find('\n') != std::string_view::npos;
        drawn.append(displayed(take_line(rest), Colour::kept)).append(is_whole ? "\r\n" : "");
    }
    return drawn + stream.terminal()->modes.sequences_to_enter();
}

std::string_view Streams::take_terminal_output(int fd, std::span<char> bytes) {
    const Stream& stream = by_fd_[fd];
    WorkerTerminal& terminal = *stream.terminal();
    const std::string_view output{bytes.data(), bytes.size()};
    terminal.follower ? terminal.follower(output) : answer_cursor_query(fd, output);

    const TerminalModes before{terminal.modes.bits()};
    terminal.modes.feed(output);
    if (terminal.modes.lasting_bits() != before.lasting_bits() && modes_changed_)
        modes_changed_(stream.serial, terminal.modes.lasting_bits());
    if (terminal.modes.is_full_screen() && !before.is_full_screen())
        hint_at_attach(stream, "has a full-screen display; to see it");

    std::string& partial = stream.read_state->buffer.partial;
    if (output.starts_with('\n') && partial.ends_with('\r')) partial.pop_back();
    return remove_cr_before_lf(bytes);
}

void Streams::forward_terminal_lines(const Stream& stream, WallTime time, std::string_view lines) {
    WorkerTerminal& terminal = *stream.terminal();
    if (terminal.discards_output) return;
    const std::string for_people = terminal.without_blank_runs(lines);
    std::string shown = outside_full_screen(for_people, terminal.lines_are_in_full_screen);
    LinePrinter* printer = destinations_.terminal_of(*stream.destination);
    if (stream.pass_through) {
        if (printer != nullptr) printer->end_line(output_);
        output_ += lines;
    } else if (printer == nullptr && !destinations_.is_pretty(*stream.destination)) {
        format_lines(stream, time, lines);
    } else if (!shown.empty()) {
        format_lines(stream, time, shown.ends_with('\n') ? shown : shown += '\n');
    }
    if (!for_people.empty()) observer_(stream.name, time, for_people, stream.origin);
}

// Returns what supd's own terminal is to show of the line.
std::string Streams::note_unfinished_terminal_line(const Stream& stream, std::string_view line) {
    bool is_inside = stream.terminal()->lines_are_in_full_screen;
    std::string shown = outside_full_screen(line, is_inside);
    if (is_inside) return {};
    if (looks_like_prompt(shown))
        hint_at_attach(stream,
                       fmt::format(R"(waits at the prompt "{}"; to answer it)", trim(displayed(shown))));
    return shown;
}

void Streams::hint_at_attach(const Stream& stream, std::string_view reason) {
    WorkerTerminal& terminal = *stream.terminal();
    if (terminal.follower || loop::now() < terminal.next_hint) return;
    terminal.next_hint = loop::now() + time_between_hints;
    destinations_.log(fmt::format("{} {}, run: supctl attach {}{}", stream.name, reason,
                                  destinations_.formatter.name_prefix, stream.name),
                      {.level = Level::info, .child = stream.name});
}

}  // namespace supd::logs
