#pragma once

#include <deque>
#include <map>
#include <set>
#include <string>

#include "supd/base/time.hpp"
#include "supd/logs/line.hpp"

namespace supd::daemon {

// The output of a followed instance that its client has not been sent yet. It is kept as bytes, since the
// item of a short line is many times as large.
struct OutputQueue {
    struct Piece {
        logs::WallTime time;
        std::string name;
        bool is_stderr = false;
        std::string bytes;
        Time since{};
        SUPD_FIELDS(time, name, is_stderr, bytes, since);
    };

    std::map<logs::StreamId, Piece> unfinished;  // lines that wait for their newline
    std::deque<Piece> pieces;
    size_t taken = 0;  // of the first piece
    size_t size = 0;   // of what is left of the pieces
    SUPD_FIELDS(unfinished, pieces, taken, size);

    void add(const logs::Chunk& chunk, Time now);
    // Stops waiting for the newline of the lines that were begun by then, except in the `spared` streams.
    void release_unfinished(Time begun_by, const std::set<logs::StreamId>& spared = {});
    // The first line, as JSON. There must be a piece.
    std::string take_item();

private:
    void push(Piece piece);
};

}  // namespace supd::daemon
