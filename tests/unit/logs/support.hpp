#pragma once

#include <doctest/doctest.h>
#include <fcntl.h>

#include <array>
#include <csignal>
#include <filesystem>

#include "supd/base/files.hpp"
#include "supd/base/text.hpp"
#include "supd/logs/logs.hpp"

namespace supd::logs {

struct Pipe {
    Pipe() {
        int ends[2];
        REQUIRE(::pipe2(ends, O_CLOEXEC) == 0);
        reader.reset(ends[0]);
        writer.reset(ends[1]);
        ::fcntl(ends[0], F_SETFL, O_NONBLOCK);
    }

    // All that has come through so far.
    const std::string& text() {
        std::array<char, 65536> buffer;
        for (ssize_t count = 0; (count = ::read(reader.get(), buffer.data(), buffer.size())) > 0;) {
            received.append(buffer.data(), static_cast<size_t>(count));
        }
        return received;
    }

    UniqueFd reader;
    UniqueFd writer;
    std::string received;
};

inline bool mentions(std::string_view text, std::string_view part) {
    return text.find(part) != std::string_view::npos;
}

// Lines of 100 bytes.
inline std::string numbered_lines(size_t count) {
    std::string lines;
    for (size_t number = 0; number < count; ++number) lines += fmt::format("{:099}\n", number);
    return lines;
}

// Logs in the raw format, with pipes for stdout and stderr, and a scratch directory.
struct Rig {
    Rig() {
        std::signal(SIGPIPE, SIG_IGN);
        REQUIRE(::mkdtemp(directory.data()) != nullptr);
        logs->configure(spec::LogFormat::raw, spec::LogOverflow::block);
    }
    ~Rig() { std::filesystem::remove_all(directory); }

    std::unique_ptr<Logs> new_logs(std::string name_prefix = "") {
        return std::make_unique<Logs>(*loop,
                                      Options{std::move(name_prefix), out.writer.get(), error.writer.get()});
    }

    OpenStream open(std::string_view name, const spec::Output& output = {}) {
        auto stream = logs->open(name, output);
        REQUIRE(stream);
        ::fcntl(stream->write_end.get(), F_SETFL, O_NONBLOCK);
        return std::move(*stream);
    }

    spec::Output file(std::string_view name, uint64_t max_size = 0, uint32_t keep = 0) const {
        return {spec::Output::Kind::file, fmt::format("{}/{}", directory, name), max_size, keep};
    }

    std::string content(std::string_view name) const {
        const auto text = read_file(file(name).path, SIZE_MAX / 2);
        return text ? *text : "absent";
    }

    void run_until(const std::function<bool()>& condition) const {
        const Time deadline = loop::now() + 20s;
        std::optional<loop::Deferred> check;
        check.emplace(*loop,
                      [&] { condition() || loop::now() > deadline ? loop->stop() : check->schedule(); });
        check->schedule();
        loop->run();
        REQUIRE(loop::now() <= deadline);
    }

    void await_content(std::string_view name, std::string_view text) const {
        run_until([&] { return content(name) == text; });
    }

    void run_turns(int turns) const {
        run_until([&] { return --turns <= 0; });
    }

    // As much of `text` as the pipe takes now.
    static void offer(const OpenStream& stream, std::string_view& text) {
        const ssize_t count = ::write(stream.write_end.get(), text.data(), text.size());
        if (count > 0) text.remove_prefix(static_cast<size_t>(count));
    }

    void write(const OpenStream& stream, std::string_view text) const {
        run_until([&] {
            offer(stream, text);
            return text.empty();
        });
    }

    std::string directory = std::filesystem::temp_directory_path() / "supd-logs-XXXXXX";
    std::unique_ptr<loop::Loop> loop = std::move(*loop::Loop::create());
    Pipe out;
    Pipe error;
    std::unique_ptr<Logs> logs = new_logs();
};

}  // namespace supd::logs
