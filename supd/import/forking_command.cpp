#include "forking_command.hpp"

#include <algorithm>

#include "supd/base/text.hpp"
#include "supd/base/words.hpp"

namespace supd::importer {
namespace {

constexpr std::string_view shells = " ash bash dash sh zsh ";
constexpr std::string_view service_starters =
    " apache2ctl apachectl forever invoke-rc.d pg_ctl pg_ctlcluster pm2 postfix rc-service service ";
constexpr std::string_view forking_options =
    " --background --daemon --daemonize --detach --fork -daemon -detached -dmS ";

struct ForkingDaemon {
    std::string_view program;
    std::string_view foreground_letters;  // any of these in a short option keeps it from forking
};

constexpr ForkingDaemon forking_daemons[] = {
    {"cron", "fn"}, {"crond", "fn"}, {"rsyslogd", "n"}, {"sshd", "Ddi"}};

bool asks_for_foreground(const std::string& word) {
    const std::string form = keyword_form(word);
    return form.find("foreground") != std::string::npos ||
           is_listed(form, " __no_daemon __nodaemon __no_detach __nodetach __no_fork __nofork false no ");
}

// The command that a script ends with decides whether the shell stays.
bool script_forks(std::string_view script) {
    script = trim(script);
    if (script.ends_with(';')) script.remove_suffix(1);
    if (script.ends_with('&')) return true;
    for (const std::string_view separator : {";", "&&", "& ", "\n"}) {
        const size_t last = script.rfind(separator);
        if (last != std::string_view::npos) script.remove_prefix(last + separator.size());
    }
    const Result<Words> last = split_words(script);
    return last && looks_like_forking(last->words);
}

}  // namespace

bool looks_like_forking(const std::vector<std::string>& words) {
    const auto start = std::ranges::find_if_not(
        words, [](const std::string& word) { return is_listed(word, " exec nohup sudo /usr/bin/env env "); });
    if (start == words.end()) return false;
    const std::string program = start->substr(start->rfind('/') + 1);
    const auto has = [&](const auto& matches) { return std::any_of(start + 1, words.end(), matches); };
    if (is_listed(program, shells)) {
        const auto option = std::find_if(start, words.end() - 1, [](const std::string& word) {
            return word.starts_with('-') && word.ends_with('c');
        });
        return option != words.end() - 1 && script_forks(option[1]);
    }
    if (program == "pidproxy" || has(asks_for_foreground)) return false;
    if (start->starts_with("/etc/init.d/") || is_listed(program, service_starters))
        return has([](const std::string& word) { return is_listed(word, " restart start "); });
    for (const ForkingDaemon& daemon : forking_daemons) {
        if (program != daemon.program) continue;
        return !has([&](const std::string& word) {
            return word.starts_with('-') &&
                   word.find_first_of(daemon.foreground_letters) != std::string::npos;
        });
    }
    return has([](const std::string& word) { return is_listed(word, forking_options); });
}

}  // namespace supd::importer
