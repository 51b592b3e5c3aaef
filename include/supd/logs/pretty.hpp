#pragma once

#include "supd/base/pretty_heads.hpp"
#include "supd/logs/line.hpp"
#include "supd/logs/sink.hpp"
#include "supd/spec/tree.hpp"

namespace supd::logs {

// The pretty format, for stdout and stderr. The text is for `sink`, and the caller writes it there.
class PrettyFormatter {
public:
    void expect_names(const spec::Child& root);

    void append(std::string& out, Sink& sink, const WorkerLines& lines);
    void append_own(std::string& out, Sink& sink, WallTime time, std::string_view message,
                    const Topic& topic);

private:
    PrettyHeads heads_;
};

}  // namespace supd::logs
