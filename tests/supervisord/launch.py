"""Starts `supervisord` and `supervisorctl`: Debian's, by a fork of this process, or supd's, through links."""

import os
import signal
import sys
import traceback

# The last four are imported late by the others, and are named here so that no fork has to load them.
from supervisor import options, supervisorctl, supervisord
from supervisor import dispatchers, http, rpcinterface, web  # noqa: F401

from sandbox import BIN, TOOLS

MAINS = {"supervisord": supervisord.main, "supervisorctl": supervisorctl.main}


def launch_reference(words, environment, stdout, stderr):
    pid = os.fork()
    if pid:
        return pid
    status = 1
    try:
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(stdout, 1)
        os.dup2(stderr, 2)
        os.closerange(3, 1024)
        os.environ.clear()
        os.environ.update(environment)
        sys.argv = [f"{BIN}/{words[0]}", *words[1:]]
        options.Options.progname = sys.argv[0]
        options.tempfile.tempdir = None
        MAINS[words[0]]()
        status = 0
    except SystemExit as request:
        status = request.code or 0
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)


def launch_supd(words, environment, stdout, stderr):
    link = f"{BIN}/{words[0]}"
    if not os.path.islink(link):
        os.symlink(f"{TOOLS}/{'supd' if words[0] == 'supervisord' else 'supctl'}", link)
    streams = [
        (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
        (os.POSIX_SPAWN_DUP2, stdout, 1),
        (os.POSIX_SPAWN_DUP2, stderr, 2),
    ]
    ignored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
    return os.posix_spawn(
        link, [link, *words[1:]], environment, file_actions=streams, setsigdef=ignored_by_python
    )
