#include "event_listener.hpp"

namespace supd::importer {

std::vector<std::string> import_listener(SectionReader& reader, Table& /*worker*/,
                                         const ProcessName& /*process*/, const GlobalSettings& /*globals*/,
                                         std::vector<std::string> command) {
    reader.warn_left_out("events", "the listener runs, but gets no events");
    return command;
}

}  // namespace supd::importer
