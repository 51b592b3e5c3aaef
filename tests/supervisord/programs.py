"""Random [program] and [eventlistener] sections, and how their actors behave."""

from dataclasses import dataclass, field

from sandbox import BIN

NAMES = (
    "web nginx php-fpm worker cron redis app_server queue.default Celery db root api2 sshd x11vnc "
    "a-program-with-quite-a-long-name-indeed mail@home 01-init"
).split()
ENVIRONMENT = {
    "PATH": f"{BIN}:/usr/bin:/bin",
    "HOME": "/root",
    "LANG": "C.UTF-8",
    "PORT": "8080",
    "OPTS": "--workers 4  --name 'my app'",
    "EMPTY": "",
    "APP_DIR": "/srv/app",
    "YES": "true",
    "NO": "false",
    "TWO": "2",
    "PRICE": "$5 ${HOME} 10%",
}
ARGUMENTS = r"""
--verbose | -c /etc/app.ini | --port=%(ENV_PORT)s | %(ENV_OPTS)s | "%(ENV_OPTS)s" | %(ENV_EMPTY)s
"%(ENV_EMPTY)s" | -g "daemon off;" | 'single quoted' | "it's" | a\ b | "say \"hi\"" | 'back\slash' | "a\b"
$HOME | ${PORT} | '${env:PORT}' | $$ | *.txt | ~ | > out.txt | 2>&1 | && | a;b | a#b | 100%% | ''
%(here)s/app.ini | %(program_name)s | %(group_name)s | --id=%(process_num)d | %(process_num)03d
%(numprocs)d | %(host_node_name)s | --opt="a b"c | "%(ENV_PRICE)s" | café | key=value | {a,b} | `id` | [x]
"""
VARIABLES = r"""
MODE=production | A="1" | B='two words' | LIST="a,b,c" | URL="http://localhost:80/?a=b&c=d" | DIR=/srv/app
HOME="/srv/app" | USER=app | PORT="1%(ENV_PORT)s" | HERE="%(here)s" | BLANK="" | D="$HOME"
PATH="/srv/app/bin:%(ENV_PATH)s" | HOST=db:5432 | Q="it's" | lower="é"
"""
# [supervisord] cannot have these. It expands its `environment` twice, so a percent sign is an error there.
OWN_VARIABLES = """
N="%(process_num)02d" | WHO=%(program_name)s | SUPERVISOR_ENABLED="yes" | P="50%%" | COST="%(ENV_PRICE)s"
"""
PROCESS_NAMES = (
    "%(program_name)s_%(process_num)02d",
    "%(program_name)s_%(process_num)02d",
    "%(program_name)s-%(process_num)s",
    "%(program_name)s%(process_num)d",
)
EVENTS = (
    "PROCESS_STATE",
    "PROCESS_STATE",
    "PROCESS_STATE,TICK_5",
    "PROCESS_STATE_STOPPED, PROCESS_STATE_EXITED, PROCESS_STATE_FATAL",
    "PROCESS_STATE_FATAL",
    "process_state_running,PROCESS_STATE_BACKOFF,TICK_60",
    "TICK_5",
)


def choices(table):
    return [item.strip() for line in table.strip().splitlines() for item in line.split(" | ")]


def boolean(rng, value):
    spellings = ("true", "True", "yes", "on", "1", "%(ENV_YES)s"), ("false", "FALSE", "no", "off", "0")
    words = spellings[0] if value else (*spellings[1], "%(ENV_NO)s")
    return words[0] if rng.random() < 0.6 else rng.choice(words)


def variables(rng, extra=""):
    items = rng.sample(choices(VARIABLES) + choices(extra), 4)
    return rng.choice((",", ",", ", ", ",\n")).join(items[: rng.randint(1, 4)]) + rng.choice(
        ("", "", "", ",")
    )


@dataclass
class Traits:
    """What the oracle knows of a program. No edit changes it."""

    # "steady" stays up. "broken" exits at once. "slow" stays STARTING in its first run, and is broken
    # after that. "absent" never runs.
    nature: str = "steady"
    startsecs: int = 1
    persistent: bool = False  # it has so many retries that a BACKOFF lasts
    stop_signal: str = "TERM"
    kill_after: int = 0  # if not 0, it ignores its stop signal, and this is its stopwaitsecs
    last_act: str = "x0"  # the order with which it answers its stop signal
    has_child: bool = False
    stop_as_group: bool = False
    one_stream: bool = False  # it prints nothing on stderr
    shares_output: bool = False  # its output is mixed with others', so it prints only whole lines
    events: str = ""


@dataclass
class Program:
    name: str
    file: str = ""
    options: dict = field(default_factory=dict)
    traits: Traits = field(default_factory=Traits)

    @property
    def executable(self):
        return f"run-{self.name}"

    @property
    def header(self):
        return f"{'eventlistener' if self.traits.events else 'program'}:{self.name}"

    def process_names(self, group):
        count = int(self.options.get("numprocs", "1") % {"ENV_TWO": 2})
        first = int(self.options.get("numprocs_start", 0))
        pattern = self.options.get("process_name", self.name)
        known = {"program_name": self.name, "group_name": group}
        return [pattern % {**known, "process_num": number} for number in range(first, first + count)]


def command(rng, program):
    name = program.executable
    path = rng.choice((name, f"{BIN}/{name}", f"{BIN}/{name}", f"%(ENV_APP_DIR)s/bin/{name}"))
    if rng.random() < 0.12:
        return f"""{rng.choice(("sh", "/bin/sh"))} -c 'exec {path} "$PORT" $OPTS ${{UNSET:-none}}'"""
    arguments = rng.sample(choices(ARGUMENTS), rng.randint(0, 4))
    if "MODE=" in program.options.get("environment", ""):
        arguments.append("%(ENV_MODE)s")
    return path + "".join(rng.choice((" ", " ", " ", "  ", "\n")) + argument for argument in arguments)


def choose_start(rng, program, nature):
    """An actor that exits during its startsecs has at least 3 s to do so."""
    options, traits = program.options, program.traits
    traits.nature = nature
    if nature == "steady":
        traits.startsecs = rng.choice((0, 0, 0, 0, 1, 1, 1, 1, 3))
    else:
        traits.startsecs = {"broken": 30, "slow": 3600, "absent": rng.choice((0, 1, 10))}[nature]
    if traits.startsecs != 1 or rng.random() < 0.2:
        options["startsecs"] = str(traits.startsecs)
    if rng.random() < (0.4 if nature == "steady" else 0.93):
        options["startretries"] = rng.choice("001112")
    if rng.random() < 0.65:
        options["autorestart"] = rng.choice((boolean(rng, True), "true", boolean(rng, False), "unexpected"))
    if rng.random() < 0.3:
        options["exitcodes"] = rng.choice(("0", "0,2", "2", "1, 2", "0,1,143"))
    if traits.startsecs == 3 and rng.random() < 0.3:
        traits.persistent = True
        options.update(startretries="50", autorestart="true")


def choose_stop(rng, program):
    """An actor that obeys its stop signal has at least 10 s to do so."""
    options, traits = program.options, program.traits
    if rng.random() < 0.4:
        traits.stop_signal = rng.choice(("TERM", "INT", "QUIT", "QUIT", "HUP", "USR1", "USR2", "KILL"))
        name = traits.stop_signal
        options["stopsignal"] = rng.choice((name, name, name, name.lower(), f"SIG{name}"))
    traits.last_act = rng.choice(("x0", "x0", "x1", "x143", "k15"))
    if rng.random() < 0.05:
        traits.kill_after = 2
        options["stopwaitsecs"] = "2"
    elif rng.random() < 0.25:
        options["stopwaitsecs"] = rng.choice(("10", "30", "3600"))
    if rng.random() < 0.3:
        traits.stop_as_group = rng.random() < 0.8
        options["stopasgroup"] = boolean(rng, traits.stop_as_group)
    if rng.random() < 0.2:
        options["killasgroup"] = boolean(rng, True)
    # supd ends what a program leaves behind, so a child is given only to those that can take it with them.
    if traits.stop_signal != "KILL" and not traits.kill_after and not traits.events:
        traits.has_child = rng.random() < (0.8 if traits.stop_as_group else 0.15)


def choose_logs(rng, program):
    """A file that several pipes write to has "shared" in its name, and is never rotated."""
    options = program.options
    own = (
        "%(program_name)s-%(process_num)d" if "numprocs" in options else rng.choice(("%(program_name)s", ""))
    )
    own = own or program.name
    for stream in ("stderr",) if program.traits.events else ("stdout", "stderr"):
        key = f"{stream}_logfile"
        kind = rng.choice(("default", "default", "file", "file", "file", "small", "device", "shared", "word"))
        program.traits.shares_output |= kind in ("device", "shared")
        if kind in ("file", "small"):
            folder = rng.choice(("/var/log/app", "/var/log/app", "%(here)s", "%(ENV_APP_DIR)s"))
            options[key] = f"{folder}/{own}.{stream}.log"
        if kind == "file" and rng.random() < 0.4:
            options[f"{key}_maxbytes"] = rng.choice(("0", "1MB", "10mb", "500KB"))
        elif kind == "small":
            options[f"{key}_maxbytes"] = rng.choice(("100", "1KB"))
            options[f"{key}_backups"] = rng.choice("0125")
        elif kind == "device":
            number = 1 if stream == "stdout" else 2
            options[key] = rng.choice((f"/dev/{stream}", "/dev/stdout", f"/dev/fd/{number}", "/dev/null"))
            options[f"{key}_maxbytes"] = "0"
        elif kind == "shared":
            options[key] = rng.choice(("/var/log/app/shared.log", f"/var/log/app/{program.name}-shared.log"))
        elif kind == "word":
            options[key] = rng.choice(("NONE", "AUTO", "none"))
    if not program.traits.events and rng.random() < 0.35:
        options["redirect_stderr"] = boolean(rng, True)
        # Two writes may be read as one or as two, which would move the point of a rotation.
        program.traits.one_stream = "stdout_logfile_backups" in options


def random_program(rng, name, users, nature="steady", listener=False):
    program = Program(name)
    options = program.options
    if listener:
        program.traits.events = options["events"] = rng.choice(EVENTS)
        options["buffer_size"] = "1000"  # which events a full buffer loses is a race
        options["stdout_logfile"] = "NONE"  # it would hold an answer for each tick
    elif rng.random() < 0.25:
        options["numprocs"] = rng.choice(("1", "2", "2", "3", "%(ENV_TWO)s"))
        options["process_name"] = rng.choice(PROCESS_NAMES)
        if rng.random() < 0.3:
            options["numprocs_start"] = rng.choice(("1", "9"))
    elif rng.random() < 0.15:
        options["process_name"] = rng.choice(("%(program_name)s", f"{name}-main", "%(group_name)s_" + name))
    if rng.random() < 0.4:
        options["environment"] = variables(rng, OWN_VARIABLES)
        if "@" in name:  # supervisord takes this character only between quotes
            options["environment"] = options["environment"].replace(
                "=%(program_name)s", '="%(program_name)s"'
            )
    options["command"] = command(rng, program)
    choose_start(rng, program, nature)
    choose_stop(rng, program)
    choose_logs(rng, program)
    if rng.random() < 0.5 and not listener:
        options["priority"] = rng.choice(("1", "5", "10", "10", "100", "999", "1000"))
    if rng.random() < 0.45:
        options["autostart"] = boolean(rng, nature == "slow" or listener or rng.random() < 0.55)
    if rng.random() < 0.3:
        options["user"] = rng.choice(users)
    if rng.random() < 0.35:
        options["directory"] = rng.choice(
            ("/srv/app", "/srv/app/my data", "%(here)s", "%(ENV_APP_DIR)s/", "/")
        )
    if rng.random() < 0.15:
        options["umask"] = rng.choice(("002", "077", "0027", "22"))
    if nature == "absent" and program.traits.startsecs == 10:
        options["directory"] = "/srv/absent"
    elif nature == "absent":
        options["command"] = rng.choice(("/usr/bin/absent -x", "absent", "/etc/passwd", "/srv/app"))
    return program
