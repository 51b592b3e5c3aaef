// The part of Streams that chooses how a worker's lines are laid out for their destination.

#include "supd/base/bounds.hpp"
#include "supd/logs/streams.hpp"

namespace supd::logs {
namespace {

// An echo is only a copy, so it is dropped beyond this backlog, and never holds up its worker.
constexpr size_t echo_queue_bytes = bounds::mib;

}  // namespace

void Streams::format_lines(const Stream& stream, WallTime time, std::string_view lines) {
    const WorkerLines read{time, stream.name, lines, stream.origin, stream.pass_through};
    if (!stream.verbatim) append_formatted(output_, *stream.destination, read);
    if (!stream.echo || stream.destination == &destinations_.out()) return;
    std::string echoed;
    append_formatted(echoed, destinations_.out(), read);
    destinations_.write(destinations_.out(), echoed, echo_queue_bytes);
}

void Streams::append_formatted(std::string& out, Destination& destination, const WorkerLines& lines) {
    const Formatter& formatter = destinations_.formatter;
    LinePrinter* terminal = destinations_.terminal_of(destination);
    if (destinations_.is_pretty(destination)) {
        destinations_.append_pretty(out, destination, lines);
    } else if (terminal != nullptr) {
        formatter.append_displayed(out, *terminal, lines.time, lines.name, lines.text,
                                   lines.is_from_child_supd);
    } else if (lines.is_from_child_supd) {
        out += lines.text;
    } else if (destination.is_journald) {
        formatter.append_for_journald(out, lines.time, lines.name, lines.text, lines.stream);
    } else {
        formatter.append(out, lines.time, lines.name, lines.text, lines.stream);
    }
}

}  // namespace supd::logs
