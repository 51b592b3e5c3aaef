"""A random set of supervisord's files, the edits that it can undergo, and its text."""

import random

from programs import ENVIRONMENT, NAMES, boolean, command, random_program, variables
from sandbox import UIDS

NATURES = ["steady"] * 15 + ["broken", "broken", "absent", "absent", "slow"]
FACTORY = "supervisor.rpcinterface:make_main_rpcinterface"


def section_text(rng, header, options):
    separator = rng.choice(("=", "=", "=", " = ", ": "))
    lines = [f"[{header}]" + rng.choice(("", "", "", " ; a remark", "  "))]
    for key, value in rng.sample(sorted(options.items()), len(options)):
        if rng.random() < 0.08:
            lines.append(rng.choice(("; a remark", "# user=nobody", ";command=/bin/false", "")))
        if rng.random() < 0.02:
            lines.append(f"{key}{separator}overridden")
        value = value.replace("\n", rng.choice(("\n    ", "\n\t", "\n  ; a remark\n  ")))
        remark = rng.choice(("  ; (default 1)", " # it's so")) if rng.random() < 0.1 else ""
        lines.append(f"{key.upper() if rng.random() < 0.02 else key}{separator}{value}{remark}")
    return "\n".join(lines) + "\n\n"


def daemon_variables(rng):
    """supervisord remembers these when it reads the file again, so none refers to itself or is removed."""
    return variables(rng).replace("%(ENV_PATH)s", ENVIRONMENT["PATH"]).replace("ENV_PORT", "ENV_TWO")


class Configuration:
    def __init__(self, rng):
        self.rng = rng
        self.style = rng.random()
        self.unused_names = rng.sample(NAMES, len(NAMES))
        self.folder = rng.choice(("/etc/supervisor", "/srv/app"))
        self.path = f"{self.folder}/supervisord.conf"
        self.user = rng.choice([""] * 7 + ["root"] * 4 + ["app"])
        self.users = ("app", "1000") if self.user == "app" else (*UIDS, "33")
        self.sections = {}
        self.choose_daemon()
        self.choose_servers()
        self.includes = rng.random() < 0.45
        if self.includes:
            patterns = ("conf.d/*.conf", f"{self.folder}/conf.d/*.conf", "%(here)s/conf.d/*.conf none/*.ini")
            self.sections["include"] = {"files": rng.choice(patterns)}
        self.traits = {}
        self.programs = []
        self.groups = {}
        # The first program always starts with the daemon, so its start shows that a reload has happened.
        self.add_program("steady").options.pop("autostart", None)
        for _ in range(rng.randint(0, 4)):
            self.add_program(rng.choice(NATURES))
        for name in rng.sample(("services", "workers", self.programs[0].name), rng.choice((0, 0, 1, 1, 2))):
            self.add_group(name)
        if rng.random() < 0.35:
            self.add_program("steady", listener=True)

    def choose_daemon(self):
        rng = self.rng
        options = self.sections["supervisord"] = {"user": self.user} if self.user else {}
        self.flags = []
        self.foreground = rng.random() < 0.7
        if self.foreground and rng.random() < 0.4:
            self.flags.append(rng.choice(("-n", "--nodaemon")))
        elif self.foreground or rng.random() < 0.5:
            options["nodaemon"] = boolean(rng, self.foreground)
        self.pid_file = rng.choice(("/srv/app/supervisord.pid", "/var/run/supervisord.pid", "/tmp/super.pid"))
        if self.pid_file != "/srv/app/supervisord.pid":
            if rng.random() < 0.2:
                self.flags += rng.choice((["-j", self.pid_file], [f"--pidfile={self.pid_file}"]))
            else:
                options["pidfile"] = self.pid_file
        for key, chance, values in (
            (
                "logfile",
                0.6,
                ("/var/log/supervisor/supervisord.log", "%(here)s/supervisord.log", "/dev/null"),
            ),
            ("loglevel", 0.3, ("info", "warn", "error")),
            ("childlogdir", 0.3, ("/var/log/supervisor",)),
            ("umask", 0.2, ("022", "077", "002")),
            ("minfds", 0.2, ("1024", "2048")),
            ("minprocs", 0.1, ("200",)),
            ("identifier", 0.1, ("main",)),
            ("environment", 0.25, (daemon_variables(rng),)),
        ):
            if rng.random() < chance:
                options[key] = rng.choice(values)
        if options.get("logfile") == "/dev/null":
            options["logfile_maxbytes"] = "0"
        # After the change of directory, a reload would look elsewhere for what has a relative path.
        if "pidfile" in options and "logfile" in options and rng.random() < 0.3:
            options["directory"] = "/tmp"
        ways = [["-c", self.path], ["-c", self.path], [f"--configuration={self.path}"]]
        if "directory" not in options:
            ways += [[], ["-c", "supervisord.conf"] if self.folder == "/srv/app" else []]
        self.flags += rng.choice(ways)
        self.ctl_flags = rng.choice(([], [], ["-c", self.path]))

    def choose_servers(self):
        rng = self.rng
        self.socket = rng.choice(
            ("/var/run/supervisor.sock", "/tmp/supervisor.sock", f"{self.folder}/s.sock")
        )
        written = self.socket.replace(self.folder, "%(here)s")
        server = self.sections["unix_http_server"] = {"file": written}
        client = self.sections["supervisorctl"] = {"serverurl": f"unix://{written}"}
        self.sections["rpcinterface:supervisor"] = {"supervisor.rpcinterface_factory": FACTORY}
        if rng.random() < 0.4:
            server["chmod"] = rng.choice(("0700", "0770", "0766"))
        if rng.random() < 0.1 and self.user != "app":
            server["chown"] = rng.choice(("app", "app:www-data"))
        if rng.random() < 0.1:
            for options in (server, client):
                options.update(username="dummy", password="dummy")
        if rng.random() < 0.1:
            self.sections["inet_http_server"] = {"port": "127.0.0.1:9001"}
        if rng.random() < 0.1:
            self.ctl_flags = [*self.ctl_flags, "-s", f"unix://{self.socket}"]

    def add_program(self, nature, listener=False):
        program = random_program(self.rng, self.unused_names.pop(), self.users, nature, listener)
        if self.includes and self.rng.random() < 0.75:
            program.file = f"conf.d/{self.rng.choice((program.name, 'all'))}.conf"
        self.programs.append(program)
        self.traits[program.executable] = program.traits
        return program

    def add_group(self, name):
        free = [p.name for p in self.programs if self.group_of(p) is None and not p.traits.events]
        members = self.rng.sample(free, min(len(free), self.rng.randint(1, 3)))
        # A name that ceases to be unique, or becomes so, makes supd rename its worker at an update.
        clashes = name not in members and any(program.name == name for program in self.programs)
        if members and name not in self.groups and not clashes:
            self.groups[name] = members, self.rng.choice(("", "", "5", "10", "999"))

    def group_of(self, program):
        return next((name for name, (members, _) in self.groups.items() if program.name in members), None)

    def processes(self):
        """The names of each group's processes."""
        names = {}
        for program in self.programs:
            group = self.group_of(program) or program.name
            names.setdefault(group, []).extend(program.process_names(group))
        return names

    def processes_with_shared_logs(self):
        sharing = [p for p in self.programs if any("shared" in value for value in p.options.values())]
        return {name for p in sharing for name in p.process_names(self.group_of(p) or p.name)}

    def edit(self):
        """Returns whether it has moved programs between groups."""
        rng = self.rng
        program = rng.choice(self.programs)
        options = program.options
        kind = rng.choice(
            ("add", "add", "remove", "command", "command", "option", "option", "group", "other")
        )
        if kind == "add" and self.unused_names:
            self.add_program(rng.choice(NATURES))
        elif kind == "remove" and program is not self.programs[0]:
            self.programs.remove(program)
            if group := self.group_of(program):
                self.groups[group][0].remove(program.name)
                if not self.groups[group][0]:
                    del self.groups[group]
        elif kind == "command" and program.traits.nature != "absent":
            options["command"] = command(rng, program)
        elif kind == "option" and "numprocs" in options:
            options["numprocs"] = rng.choice("123")
        elif kind == "option" and not program.traits.events:
            key, value = rng.choice(
                (("priority", "7"), ("umask", "007"), ("exitcodes", "0"), ("autorestart", "true"))
            )
            options[key] = value
            if key == "priority":  # alone, it would not make supd restart the group
                options["command"] += " --sooner"
        elif kind == "group" and self.groups:
            name = rng.choice(list(self.groups))
            members, _ = self.groups.pop(name)
            if name in members:  # the group goes on, perhaps with nothing new but its priority
                next(p for p in self.programs if p.name == name).options["command"] += " --alone"
            return True
        elif kind == "group":
            self.add_group("extra")
            return True
        elif rng.random() < 0.4:
            daemon = self.sections["supervisord"]
            kept = daemon.get("environment", "").rstrip(",")
            daemon["environment"] = f"{kept},{daemon_variables(rng)}".lstrip(",")
        else:
            self.style = rng.random()
        return False

    def files(self):
        sections = [("", header, options) for header, options in self.sections.items()]
        sections += [(program.file, program.header, program.options) for program in self.programs]
        for name, (members, priority) in self.groups.items():
            options = {"programs": (", " if self.style < 0.3 else ",").join(members)}
            sections.append(("", f"group:{name}", options | ({"priority": priority} if priority else {})))
        texts = {}
        for file, header, options in sections:
            path = f"{self.folder}/{file}" if file else self.path
            rng = random.Random(f"{self.style} {header}")
            texts[path] = texts.get(path, "") + section_text(rng, header, options)
        newline = "\r\n" if self.style > 0.95 else "\n"
        return {path: text.replace("\n", newline) for path, text in texts.items()}
