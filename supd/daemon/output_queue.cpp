#include "output_queue.hpp"

#include "supd/base/bounds.hpp"
#include "supd/base/json_writer.hpp"
#include "supd/logs/format.hpp"
#include "supd/protocol/hex.hpp"

namespace supd::daemon {

void OutputQueue::push(Piece piece) {
    size += piece.bytes.size();
    if (!piece.bytes.empty()) pieces.push_back(std::move(piece));
}

void OutputQueue::add(const logs::Chunk& chunk, Time now) {
    const Piece empty{chunk.time, std::string{chunk.name}, chunk.stream == logs::StandardStream::error, "",
                      now};
    Piece& line = unfinished.try_emplace(chunk.id, empty).first->second;
    const size_t whole = chunk.bytes.rfind('\n') + 1;
    line.time = chunk.time;
    line.bytes += chunk.bytes.substr(0, whole);
    if (whole > 0) push(std::exchange(line, empty));
    line.bytes += chunk.bytes.substr(whole);
    if (chunk.bytes.empty() || line.bytes.empty() || line.bytes.size() >= bounds::line_bytes)
        push(std::move(unfinished.extract(chunk.id).mapped()));
}

void OutputQueue::release_unfinished(Time begun_by, const std::set<logs::StreamId>& spared) {
    for (auto line = unfinished.begin(); line != unfinished.end();) {
        const auto each = line++;
        if (each->second.since <= begun_by && !spared.contains(each->first))
            push(std::move(unfinished.extract(each).mapped()));
    }
}

std::string OutputQueue::take_item() {
    constexpr std::string_view replacement_character = "\xEF\xBF\xBD";
    const Piece& piece = pieces.front();
    const std::string_view rest = std::string_view{piece.bytes}.substr(std::min(taken, piece.bytes.size()));
    const std::string_view line = rest.substr(0, rest.find('\n'));
    const bool has_newline = line.size() < rest.size();

    JsonWriter json;
    json.begin_object().field("time", format_wall_time(piece.time)).field("name", piece.name);
    json.field("message", line).field("stream", stream_name(logs::standard_stream(piece.is_stderr)));
    if (json.text().find(replacement_character) != std::string::npos)
        json.field("bytes", protocol::to_hex(line));
    if (!has_newline) json.field("no_newline", true);

    const size_t count = line.size() + (has_newline ? 1 : 0);
    size -= count;
    taken += count;
    if (count == rest.size()) {
        pieces.pop_front();
        taken = 0;
    }
    return json.end_object().take();
}

}  // namespace supd::daemon
