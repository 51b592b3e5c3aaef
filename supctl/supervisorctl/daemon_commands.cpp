// The commands about supd itself: reload, shutdown and version.

#include "commands.hpp"
#include "supd/import/followed_release.hpp"

namespace supctl::supervisorctl {
namespace {

// Neither command waits for the programs to stop, since one of them may be the caller.
Result<> confirm_and_send(Session& session, std::string_view question, request::Any body,
                          std::string_view success) {
    const Result<bool> is_wanted = session.confirm(question);
    if (!is_wanted) return is_wanted.error();
    if (!*is_wanted) return {};
    if (const Result<Snapshot> snapshot = session.look(); !snapshot) return snapshot.error();
    const Result<Json> accepted = session.ask({.body = std::move(body), .wait = false});
    if (!accepted) return accepted.error();
    Session::say(success);
    return {};
}

}  // namespace

Result<> run_reload(Session& session, const Words&) {
    Result<> done = confirm_and_send(session, "Really restart the remote supervisord process",
                                     request::RestartTree{}, "Restarted supervisord");
    if (done || done.error().code != ESHUTDOWN) return done;
    session.say("ERROR: already shutting down", Exit::failure);
    return {};
}

Result<> run_shutdown(Session& session, const Words&) {
    Result<> done = confirm_and_send(session, "Really shut the remote supervisord process down",
                                     request::Shutdown{}, "Shut down");
    const int code = done ? 0 : done.error().code;
    if (code == ESHUTDOWN) {
        Session::say("ERROR: already shutting down");
    } else if (code == ENOENT || code == ECONNREFUSED) {
        session.say(fmt::format("ERROR: {} {} (already shut down?)", session.url(),
                                code == ENOENT ? "no such file" : "refused connection"),
                    Exit::failure);
    } else {
        return done;
    }
    return {};
}

Result<> run_version(Session& session, const Words&) {
    if (const Result<Snapshot> snapshot = session.look(); !snapshot) return snapshot.error();
    Session::say(importer::followed_release);
    return {};
}

}  // namespace supctl::supervisorctl
